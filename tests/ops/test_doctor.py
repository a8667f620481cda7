import json

import pytest

from fakes.chat import FakeLlama, FakeOllama
from fakes.claude import CHEAP, KEY, STRICT, FakeCloud, verdict
from fakes.langfuse import Langfuse, turn
from fakes.server import Response, dead_url

FREE = {"id": "free", "input": "hello", "must_include": "hello"}
JUDGED = {"id": "judged", "input": "my order", "rubric": "The reply names the order."}


@pytest.fixture
def doctor(project, agent):
    """Each check's `status: detail`, on a project with one case of each kind."""
    project.cases(FREE, JUDGED)
    project.commit()
    echo = agent.handle
    agent.handle = lambda request: echo(request) if request.method == "POST" else Response(405)

    def examine(*flags, code):
        found = json.loads(project("doctor", "--json", *flags, code=code).stdout)
        return {each["check"]: f"{each['status']}: {each['detail']}" for each in found}

    return examine


def methods(server):
    return {request.method for request in server.requests}


def test_a_sound_project_costs_nothing_and_changes_nothing(project, doctor, agent, claude, serve):
    serve(Langfuse(turn("a" * 32))).use()
    found = doctor(code=0)
    sound = ["config", "cases", "leaks", "git", "history", "langfuse", "agent", "judge cheap", "judge strict"]
    assert [name for name, said in found.items() if said.startswith("ok")] == sound
    assert (methods(agent), methods(claude)) == ({"HEAD"}, {"GET", "POST"}) and not claude.asked
    assert not project.git("status", "--porcelain", "--ignored")
    assert project("doctor", code=0).stdout.endswith("0 faults, 0 warnings\n")


def test_it_goes_on_after_each_fault_and_says_how_to_mend_it(project, doctor, claude, monkeypatch):
    project.config('[nightly]\nexport = true\n[notify]\nwebhook = "${WEBHOOK}"\n[checks]\na = "b:c"')
    project.write("evals/cases.jsonl", "{")
    project.write("evals/results.db", "not a database" * 100)
    monkeypatch.setenv("AGENT_URL", dead_url())
    monkeypatch.setenv("ANTHROPIC_API_KEY", f"{KEY}-wrong")
    found = doctor(code=2)
    for name, remedy in {
        "cases": "cases.jsonl:1",
        "checks": "b",
        "history": "results.db",
        "langfuse": "LANGFUSE_BASE_URL",
        "agent": "refused",
        "judge cheap": "Check ANTHROPIC_API_KEY",
        "webhook": "WEBHOOK",
    }.items():
        assert found[name].startswith("fail") and remedy in found[name]
    assert found["git"].startswith("warn") and KEY not in str(found)


def test_with_a_broken_config_no_service_is_tried_on_default_settings(project, doctor, agent, claude):
    project.config("[agent]\ntimout = 3")
    found = doctor(code=2)
    assert "Did you mean 'timeout'" in found["config"] and found["history"].startswith("ok")
    assert found["judge cheap"] == "skip: needs a valid config" and not (agent.requests or claude.requests)


def test_a_case_is_sent_only_when_asked_and_is_not_recorded(project, doctor, agent, claude):
    assert "answered judged" in doctor("--ask", "judged", code=0)["agent"]
    assert [request.json for request in agent.requests] == [{"input": "my order"}] and not claude.asked
    agent.reply = lambda body: {"output": "x"}
    assert "without tool_calls" in doctor("--ask", code=0)["agent"]
    agent.reply = lambda body: Response(500)
    assert "500" in doctor("--ask", code=3)["agent"]
    assert not (project.root / "evals/results.db").exists()


def test_a_judge_that_is_due_to_retire_is_a_warning(doctor, claude):
    claude.retiring[STRICT] = "2099-03-04T00:00:00Z"
    found = doctor(code=0)
    assert found["judge strict"].startswith(f"warn: {STRICT} is due to retire on 2099-03-04")
    assert found["judge cheap"].startswith("ok")


@pytest.mark.parametrize(
    ("reply", "code", "message"),
    [
        ({"id": CHEAP, "lifecycle": "retired", "retires_at": "2020-01-01T00:00:00Z"}, 2, "is retired"),
        ({"id": CHEAP, "lifecycle": "deprecated", "retires_at": "2020-01-01T00:00:00Z"}, 0, "which is past"),
        ({"id": CHEAP, "lifecycle": "deprecated", "retires_at": None}, 0, "is deprecated"),
        ({"id": CHEAP}, 0, "lifecycle not stated"),
        (Response(404, {"error": f"model: {CHEAP}"}), 2, "knows no model"),
        (Response(404, {}), 0, "was not tried"),
        ({"id": CHEAP, "capabilities": {"thinking": {"types": {"disabled": {"supported": False}}}}}, 2, "thinking off"),
        ({"id": CHEAP, "capabilities": {"structured_outputs": {"supported": False}}}, 2, "no structured output"),
        (Response(400, {}), 3, "HTTP 400"),
        ("<html>", 3, "not from the Models API"),
    ],
)
def test_what_the_models_api_may_say(doctor, claude, reply, code, message):
    claude.handle = lambda request: reply
    assert message in doctor(code=code)["judge cheap"]


def test_a_key_is_needed_only_for_rubric_cases(project, doctor):
    assert "Set ANTHROPIC_API_KEY" in doctor(code=2)["judge cheap"]
    project.cases(FREE)
    assert doctor(code=0)["judge cheap"].startswith("skip")


def test_a_local_judge_is_looked_at_and_not_asked(project, doctor, serve):
    llama = serve(FakeLlama())
    project.config(f'[judge]\ncheap = {{ model = "smollm2", base_url = "{llama.url}/v1" }}')
    assert doctor(code=0)["judge cheap"].startswith("ok") and methods(llama) == {"GET"}


def test_a_local_judge_is_asked_for_a_verdict_with_ask(project, doctor, serve):
    ollama = serve(FakeOllama("It passes.", "cut off", json.dumps(verdict())))
    project.config(f'[judge]\ncheap = {{ model = "smollm2-360m", base_url = "{ollama.base_url}" }}')
    assert "gave no verdict: the reply is not the JSON" in doctor("--ask", code=2)["judge cheap"]
    ollama.thinking = 1500
    assert doctor("--ask", code=0)["judge cheap"].endswith("gave a verdict")


def test_without_a_models_api_the_request_itself_is_tried_for_free(project, doctor, serve, monkeypatch):
    cloud = serve(FakeCloud()).use(monkeypatch)
    cloud.unstructured = [cloud.prefix + STRICT]
    project.config(f'[judge]\ncheap = "{cloud.prefix}{CHEAP}"\nstrict = "{cloud.prefix}{STRICT}"\nsecond_opinion = "x"')
    found = doctor(code=2)
    assert found["judge cheap"].startswith("ok") and "output_config.format" in found["judge strict"]
    assert "knows no model x" in found["judge second_opinion"] and not cloud.asked


def test_a_key_that_needs_a_workspace(doctor, claude):
    claude.workspace = "wrkspc_1"
    assert "Set ANTHROPIC_WORKSPACE_ID" in doctor(code=3)["judge cheap"]


def test_customer_data_in_git_is_a_fault(project, doctor):
    project.cases(FREE | {"input": "hello from maria.gonzalez@gmail.com"})
    project.write(".env", "A=b")
    project.commit()
    found = doctor(code=1)
    assert "cases.jsonl:1" in found["leaks"] and "git rm --cached .env" in found["git"] and "maria" not in str(found)


def test_a_pull_is_tried_without_pulling(project, doctor, claude, tmp_path):
    project.config('[nightly]\nupdate = "git pull --ff-only && touch updated"')
    assert "no upstream" in doctor(code=2)["update"]
    project.git("init", "-q", "--bare", remote := tmp_path / "remote.git")
    project.git("remote", "add", "origin", remote)
    project.git("push", "-q", "-u", "origin", "main")
    assert doctor(code=0)["update"].startswith("ok") and not (project.root / "updated").exists()
    remote.rename(tmp_path / "gone")
    assert "cannot read the remote" in doctor(code=3)["update"]


def test_notices_go_out_only_when_asked(project, doctor, claude, serve):
    slack = serve(lambda request: "ok")
    project.config(f'[notify]\nwebhook = "{slack.url}/T0KEN"\nheartbeat = "{slack.url}/T0KEN/ping"')
    assert "T0KEN" not in str(doctor(code=0)) and not slack.requests
    assert doctor("--notify", code=0)["webhook"] == "ok: delivered" and methods(slack) == {"POST", "GET"}


def test_a_check_that_crashes_does_not_stop_the_rest(doctor, claude, monkeypatch):
    monkeypatch.setattr("tracegold.cases.leaks.leaks", lambda *_: 1 / 0)
    found = doctor(code=3)
    assert "unexpected ZeroDivisionError" in found["leaks"] and found["agent"].startswith("ok")
