import json
import signal
import threading

import pytest

from fakes.chat import FakeLlama
from fakes.claude import CHEAP, STRICT, verdict
from fakes.langfuse import Langfuse, turn
from fakes.server import Response, dead_url
from tracegold.cli.options import find_project
from tracegold.grading import batch
from tracegold.history import db, runs
from tracegold.ops import nightly, notify
from tracegold.util import files

FREE = {"id": "free", "input": "hello", "must_include": "hello"}
JUDGED = {"id": "judged", "input": "my order", "rubric": "The reply names the order."}
NOTIFY = '[notify]\nwebhook = "${WEBHOOK}"\nheartbeat = "${HEARTBEAT}"\n'
SECRET = "T0KEN-in-the-path"
CUSTOMER = "Maria Gonzalez"


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(batch, "FIRST_POLL", 0.01)


@pytest.fixture
def slack(project, serve, monkeypatch):
    """Both addresses. `texts()` takes the messages since it was last called."""
    server = serve(lambda request: server.reply(request))
    server.reply, server.read = lambda request: "ok", 0
    server.pings = lambda: sum("/ping/" in request.path for request in server.requests)

    def texts():
        fresh, server.read = server.requests[server.read :], len(server.requests)
        return [request.json["text"] for request in fresh if request.method == "POST"]

    server.texts = texts
    monkeypatch.setenv("WEBHOOK", f"{server.url}/hook/{SECRET}")
    monkeypatch.setenv("HEARTBEAT", f"{server.url}/ping/{SECRET}")
    project.config(NOTIFY)
    project.cases(FREE)
    return server


def statuses(project):
    return project.sql("SELECT case_id, status FROM results ORDER BY rowid")


def test_a_whole_night(project, agent, claude, slack, serve):
    serve(Langfuse(turn("a" * 32))).use()
    project.config(f"{NOTIFY}[nightly]\nexport = true")
    project.cases(FREE, JUDGED)
    said = project("nightly", code=0)
    assert statuses(project) == [("free", "pass"), ("judged", "pass")]
    assert len(claude.batches) == 1 and not claude.live
    assert "judged" in (project.root / files.REPORT).read_text()
    assert "export: exported 1 trace" in said.stdout and "nightly: complete" in said.stdout.splitlines()[-1]
    assert (slack.texts(), slack.pings()) == ([], 1)


def test_a_message_on_each_change_and_none_on_a_night_like_the_last(project, agent, slack):
    def night(reply, code):
        agent.reply = lambda body: reply
        project("nightly", code=code)
        return "\n".join(slack.texts())

    good, bad, down = {"output": "hello"}, {"output": CUSTOMER, "model": CUSTOMER}, Response(500, CUSTOMER)
    assert night(good, 0) == ""
    failed = night(bad | {"git_sha": CUSTOMER}, 1)
    assert "1 new failure" in failed and "0/1 pass\nworse: 1 case broke\nFAIL free [0 of" in failed
    assert night(bad, 1) == ""
    outage = night(down, 3)
    assert "incomplete night" in outage and "1 error" in outage and "recovered" not in outage
    back = night(bad, 1)
    assert "recovered from an incomplete night" in back and "Still failing: free" in back and "new" not in back
    assert "Passing again: free" in night(good, 0)
    assert night(good, 0) == ""
    assert "Maria" not in failed + outage + back and slack.pings() == 7


def test_ids_are_inert_and_few_and_known_failures_are_no_news(project, agent, slack):
    ids = ["<!channel> & <http://x|y>", "@here `a` *b* [c](d)", *(f"case-{n:02}" for n in range(10))]
    failing = [FREE | {"id": name, "must_include": "absent"} for name in ids]
    project.cases(*failing, failing[0] | {"id": "0-known", "known_failing": "not built yet"})
    project("nightly", code=1)
    (text,) = slack.texts()
    assert "12 new failures" in text and "case-07 [0 of 1]\nand 2 more" in text and "&lt;!channel&gt; &amp;" in text
    assert not any(markup in text for markup in ("<", ">", "@here", "](", "://", "`a`", "0-known"))


def test_a_lost_message_shows_in_the_exit_code_and_is_sent_again(project, agent, slack):
    project.cases(FREE | {"must_include": "absent"})
    slack.reply = lambda request: Response(404, f"no such {request.path}")
    said = project("nightly", code=1).output
    assert "webhook: failed: not delivered (HTTP 404)" in said and "heartbeat: failed" in said and SECRET not in said
    slack.texts()
    replies = iter([Response(429, "", {"retry-after": "0"}), "ok", "ok"])
    slack.reply = lambda request: next(replies)
    project("nightly", code=1)
    assert "FAIL free" in slack.texts()[1]


@pytest.mark.parametrize(("address", "code"), [("{dead}/", 3), ("slack.example/", 2), ("http://[", 2)])
def test_an_unusable_address_is_never_printed(project, agent, slack, monkeypatch, address, code):
    monkeypatch.setattr(notify, "TRIES", 1)
    monkeypatch.setenv("HEARTBEAT", address.format(dead=dead_url()) + SECRET)
    said = project("nightly", code=code).output
    assert "heartbeat: failed" in said and SECRET not in said


def test_a_night_with_the_agent_down_is_recorded_as_errors(project, slack, monkeypatch):
    monkeypatch.setenv("AGENT_URL", dead_url())
    project("nightly", code=3)
    assert statuses(project) == [("free", "error")]
    assert "incomplete night" in slack.texts()[0] and slack.pings() == 1


def test_failing_steps_do_not_block_the_rest(project, agent, slack):
    project.config(f'{NOTIFY}[nightly]\nupdate = "echo $WEBHOOK; read answer"\nexport = true')
    (project.root / files.REPORT).mkdir()
    said = project("nightly", code=2)
    assert statuses(project) == [("free", "pass")] and slack.pings() == 1
    assert "update: failed: the command ended with code 1" in said.stderr and SECRET not in said.output
    assert "the update step failed; the export step failed; the report step failed" in slack.texts()[0]


def test_an_update_that_hangs_is_stopped(project, agent, slack, monkeypatch):
    monkeypatch.setattr(nightly, "UPDATE_SECONDS", 0.05)
    project.config('[nightly]\nupdate = "sleep 60"')
    assert "did not end within" in project("nightly", code=3).stderr
    assert statuses(project) == [("free", "pass")]


def test_a_pull_brings_new_cases_and_config_and_mends_a_broken_one(project, agent, slack, tmp_path, monkeypatch):
    update = '[nightly]\nupdate = "git pull --ff-only"\n'
    project.config(f"{NOTIFY}{update}")
    project.commit()
    project.git("clone", "-q", ".", tmp_path / "vps")
    monkeypatch.chdir(tmp_path / "vps")
    project.config("[notify]\nwebhok = 1")
    project.commit()
    for _ in range(2):
        project("nightly", code=2)
        assert "the config step failed" in slack.texts()[0]
    assert SECRET not in (tmp_path / "vps/.tracegold/last-good-config.json").read_text()
    project.config(f'cases = ["*/*.jsonl"]\n{NOTIFY}{update}')
    project.write("more/cases.jsonl", '{"id": "new", "input": "a", "must_include": "a"}')
    sha = project.commit()
    said = project("nightly", code=0).stdout
    assert f"sha {sha:.7}" in said and "2/2 pass" in said and "recovered" in slack.texts()[0]


def night_in_its_own_process(project):
    """A night in this process would leave its `.env` in os.environ, where the next one would find it."""
    night = project.spawn("nightly")
    said, complained = night.communicate()
    assert "update: done" in said, complained
    return night.returncode


@pytest.fixture
def update_replaces(project, agent, slack, monkeypatch):
    """Move the webhook to `.env`. Gives a function that makes the next update overwrite a file."""
    project.write(".env", f"WEBHOOK={slack.url}/hook/{SECRET}\n")
    monkeypatch.delenv("WEBHOOK")

    def replace(name, content):
        project.config(f'{NOTIFY}[nightly]\nupdate = "cp pulled {name}"\n')
        (project.root / "pulled").write_bytes(content)

    return replace


@pytest.mark.parametrize(
    ("name", "content"), [(".env", b"A=\xff\xfe\xfd"), (".env", b"\"A\"=b\n'C=D'=e"), (files.CONFIG, b"[notify")]
)
def test_a_night_whose_update_breaks_a_file_notifies_and_the_next_pulls_the_fix(
    project, slack, update_replaces, name, content
):
    update_replaces(name, content)
    working = (project.root / name).read_bytes()
    assert night_in_its_own_process(project) == 2
    (text,) = slack.texts()
    assert "the config step failed" in text
    (project.root / "pulled").write_bytes(working)
    assert night_in_its_own_process(project) == 0
    (text,) = slack.texts()
    assert "recovered" in text and statuses(project) == [("free", "pass")]


@pytest.mark.parametrize(("dotenv", "path"), [("WEBHOOK={url}/moved", "/moved"), ("", f"/hook/{SECRET}")])
def test_an_update_can_move_the_webhook_but_not_take_it_away(project, agent, slack, update_replaces, dotenv, path):
    update_replaces(".env", dotenv.format(url=slack.url).encode())
    agent.reply = lambda body: {"output": "no"}
    assert night_in_its_own_process(project) == 1
    assert [request.path for request in slack.requests if request.method == "POST"] == [path]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (files.CASES, '{"id": "Maria'),
        (files.CASES, '{"id": "a", "input": "a", "rubric": "Needs a judge, which has no key."}'),
        (files.RESULTS, "not a database" * 100),
        (".tracegold", "a file where the folder belongs"),
    ],
)
def test_a_night_that_cannot_start_is_noticed(project, agent, slack, name, content):
    project.write(name, content)
    assert project("nightly").exit_code == 2
    (text,) = slack.texts()
    assert "incomplete night" in text and "Maria" not in text
    assert not agent.requests and not slack.pings()


def test_a_pending_batch_stays_pending_until_a_night_collects_it(project, agent, claude, slack):
    project.cases(JUDGED)
    claude.hold, claude.decide = True, lambda params: verdict("fail")
    project("nightly", "--wait", "0", code=3)
    assert "has a batch pending" in slack.texts()[0]
    project.cases(FREE)
    project("nightly", "--wait", "0", code=3)
    assert statuses(project) == [("free", "pass")] and len(claude.batches) == 1
    claude.hold = False
    project("nightly", code=1)
    assert statuses(project)[1:] == [("judged", "fail"), ("free", "pass")]
    assert [params["model"] for params in claude.asked] == [CHEAP, STRICT] and len(agent.requests) == 3


def test_a_night_stopped_at_the_spend_cap_is_closed_by_the_next_without_a_request(project, agent, claude, slack):
    project.cases(JUDGED)
    project("nightly", "--max-cost", "0", code=3)
    assert "stopped early" in slack.texts()[0] and not statuses(project)
    project.cases(FREE)
    project("nightly", code=0)
    assert statuses(project) == [("judged", "error"), ("free", "pass")] and not claude.asked


def test_a_local_judge_grades_live(project, agent, slack, serve):
    llama = serve(FakeLlama(json.dumps(verdict())))
    project.config(f'[judge]\ncheap = {{ model = "smollm2", base_url = "{llama.url}/v1" }}')
    project.cases(JUDGED)
    project("nightly", code=0)
    assert statuses(project) == [("judged", "pass")] and len(llama.asked) == 1


def stopped_night(project, agent, number):
    """Signal a night while the agent has its second case."""
    project.config(f"{NOTIFY}[agent]\nconcurrency = 1")
    project.cases(FREE, FREE | {"id": "second", "input": "hang"})
    hanging, echo = threading.Event(), agent.reply
    agent.reply = lambda body: echo(body) if body["input"] != "hang" else (hanging.set(), agent.closed.wait())
    with project.spawn("nightly") as night:
        assert hanging.wait(60)
        assert "already running" in project("nightly", code=3).stderr
        night.send_signal(number)
        said = night.communicate(timeout=60)
    return night.returncode, "".join(said)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
def test_a_stopped_night_does_no_more_and_the_next_closes_it(project, agent, slack, number, code):
    assert stopped_night(project, agent, number)[0] == code
    assert not slack.requests and not (project.root / files.REPORT).exists() and not statuses(project)
    project.cases(FREE | {"id": "tonight"})
    project("nightly", code=0)
    assert statuses(project) == [("free", "pass"), ("second", "error"), ("tonight", "pass")]
    assert len(agent.requests) == 3 and "was cut short" in slack.texts()[0]


def test_sigterm_during_the_update_starts_no_run(project, agent, slack):
    project.config(f'{NOTIFY}[nightly]\nupdate = "kill -TERM $PPID; sleep 60"')
    with project.spawn("nightly") as night:
        assert "interrupted" in night.communicate(timeout=60)[1]
    assert night.returncode == 3 and not agent.requests and not slack.requests


def test_runs_that_are_somebody_elses_are_left_alone(project, agent, slack):
    project("run", "--no-grade", code=0)
    with db.connect(find_project()) as history, runs.start(history, [], runs.Options(nightly=True)):
        night = project.spawn("nightly")
        said = night.communicate(timeout=60)[0]
    assert night.returncode == 0
    assert "stays open" in said and "left alone" in said and not slack.texts()
    assert project.sql("SELECT count(*) FROM runs WHERE closed_at IS NULL") == [(2,)]


def test_the_monthly_strict_comparison_and_the_review_reminder(project, agent, claude, slack):
    project.cases(JUDGED)
    said = project("nightly", code=0).stdout
    assert "strict comparison" not in said and "review" not in said
    project.sql("UPDATE runs SET ran_at = '2020-01-01T00:00:00.000Z'")
    claude.hold, claude.decide = True, lambda params: verdict("fail")
    said = project("nightly", "--wait", "0", code=3).output
    assert "The next night goes on with it" in said and "review is overdue" in said
    claude.hold = False
    assert "they differ on 1 of 1" in project("nightly", code=0).stdout
    told = slack.texts()[-1]
    assert "the strict judge disagrees" in told and "1 of 1 verdict: judged. See: tracegold grade" in told
    said = project("nightly", code=1).stdout  # The cheap judge's cached pass does not undo the strict one's fail.
    assert "strict comparison" not in said and f"FAIL judged  judge({STRICT})" in said
    assert [params["model"] for params in claude.asked] == [CHEAP, STRICT] and not claude.live
    assert statuses(project) == [("judged", "pass")] * 3 + [("judged", "fail")]


def test_with_no_webhook_a_strict_judge_that_disagrees_reaches_the_exit_code(project, agent, claude):
    project.cases(JUDGED)
    project("nightly", code=0)
    project.sql("UPDATE runs SET ran_at = '2020-01-01T00:00:00.000Z'")
    claude.decide = lambda params: verdict("fail")
    assert "the strict judge disagrees" in project("nightly", code=1).stderr
    assert "the strict judge disagrees" not in project("nightly", code=1).stderr


def test_a_removed_case_is_told_once_and_a_renamed_one_is_not(project, agent, slack):
    other = {"id": "other", "input": "bye", "must_include": "bye"}
    project.cases(FREE, other)
    project("nightly", code=0)
    project.cases(FREE | {"id": "renamed"})
    project("run", code=0)  # A person's run in between does not use the news up.
    project("nightly", code=0)
    (text,) = slack.texts()
    assert "1 case removed" in text and text.endswith("No longer in the set (2 before, 1 now): other")
    project("nightly", code=0)
    assert not slack.texts()


def test_with_no_webhook_a_removed_case_reaches_the_exit_code_once(project, agent):
    project.cases(FREE, FREE | {"id": "twin"})
    project("run", code=0)
    project.cases(FREE)
    assert "1 case removed" in project("nightly", code=1).stderr
    project("nightly", code=0)


def test_a_glob_that_matches_nothing_stops_a_run_and_is_told(project, agent, slack):
    project.config(f'cases = ["evals/cases.jsonl", "evals/*.yaml"]\n{NOTIFY}')
    path = project.write("evals/more.yaml", "{id: more, input: a, must_include: a}")
    project("nightly", code=0)
    path.rename(path.with_suffix(".yml"))
    said = project("run", code=2).stderr
    assert "evals/*.yaml: no such file" in said and "under `cases`" in said
    project("nightly", code=2)
    assert "the run step failed" in slack.texts()[0]


def test_news_that_could_not_be_delivered_is_told_even_once_it_is_over(project, agent, slack):
    project.cases(FREE, FREE | {"id": "twin"})
    project("nightly", code=0)
    project.cases(FREE | {"must_include": "absent"})
    slack.reply = lambda request: Response(404)
    project("nightly", code=1)
    slack.texts()
    project.cases(FREE)
    slack.reply = lambda request: "ok"
    project("nightly", code=0)
    (text,) = slack.texts()
    assert "FAIL free" in text and "Passing again: free" in text and "1 case removed" in text
    project("nightly", code=0)
    assert not slack.texts()


def test_a_known_failing_case_that_fails_another_check_is_news(project, agent, slack):
    project.cases(FREE | {"must_include": "$18", "must_not_include": "sorry", "known_failing": "omits the amount"})
    project("nightly", code=0)
    assert not slack.texts()
    agent.reply = lambda body: {"output": "sorry"}
    project("nightly", code=1)
    assert "FAIL free" in slack.texts()[0]
