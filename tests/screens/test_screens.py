"""One session for each command. `conftest.py` compares what it showed with the file of its name in `expected/`."""

import json
import re

from fakes.server import Response

NO_ANSWER = Response(500, "the index is down")


def test_help(session):
    """Each command's own help is held to `docs/commands.md`."""
    session("--help")
    session("judge --help")
    session("run --help")
    session("rnu")
    session("run --repeat 0")


def test_init(session, project):
    project.git("rm", "-rq", ".")
    session("init")
    session.file("tracegold.toml")
    session("init")
    session("lint")
    session("history")


def test_doctor(session, project, agent, monkeypatch):
    session.masks[r"SQLite [\d.]+"] = "SQLite N"
    session("doctor")
    session.unseen("run")
    session("doctor --ask refund")
    session("doctor --json")
    agent.replies["open"] = NO_ANSWER
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-wrong-0123456789")
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-wrong-secret")
    session("doctor --ask")
    project.config("[agent]\ntimeot = 3")
    session("doctor")


def test_install(session):
    session("install hook")
    session("install hook --no-judge")
    session("install hook --remove")
    session("install systemd --user --output ../units --at 04:30 --env-file ../keys.env")
    session.file("../units/tracegold-nightly.timer")
    session("install systemd --user --output ../units --at noon")


def test_export(session, project, langfuse, monkeypatch):
    session("export --environment production")
    session("export --environment production")
    session("export --since 2027-01-03 --score thumbs=false")
    project.write("../rows.jsonl", "\n".join(map(json.dumps, langfuse.rows)))
    session("export --from ../rows.jsonl")
    session("export --since yesteryear")
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-wrong-secret")
    session("export")


def test_traces(session):
    session("traces")
    session.unseen("export")
    for options in ["", "--all --limit 2", "--search kettle", "--coverage", "--json", "aaaa", "aaaa --json", "ffff"]:
        session(f"traces {options}")


def test_redact(session, project):
    line = json.dumps({"input": "I am Maria Okonkwo (maria.okonkwo@gmail.com, +1 415 867 2311). Order 88213 is late."})
    for options in ["", "--mask", "--keep Maria --replace 88213=50317", "--check -"]:
        session(f"redact {options}", input=line)
    session("redact", input="not JSON")
    session("redact --check")
    project.cases(json.loads(line) | {"id": "leak", "must_include": "sorry"})
    session("redact --check")
    session("redact --check --json")


def test_promote(session, agent):
    session.unseen("export")
    session("promote aaaa --dry-run --must-call create_refund")
    session("promote aaaa")
    session("promote aaaa --must-call lookup_order --yes")
    session("promote aaaa --must-call open_claim --replace 88213=lost --yes")
    session.file(f".tracegold/drafts/{'a' * 32}.json")
    session("promote aaaa --resume --known-failing 'no such tool yet' --yes")
    session("promote aaaa --id lost-parcel --tag smoke --replace 88213=lost --with-tool-results --yes")
    session("promote bbbb --good --must-include '9 am' --yes")
    session("promote cccc --rubric 'The reply gives a price.' --no-verify --yes")
    agent.replies[""] = NO_ANSWER
    session("promote dddd --must-include welcome --yes")
    session("promote ffff --yes")
    session.file("evals/cases.jsonl")


def test_promote_at_a_terminal(session):
    session.unseen("export")
    menu = "[d] drop "
    session.at_a_terminal("promote aaaa", ("[n] none ", "1"), (menu, "y"), (menu, "v"), (menu, "y"))
    session.at_a_terminal("promote", ("don't send ", "y"), ("[q] quit ", "s"), ("[q] quit ", "q"))


def test_import(session, project):
    project.write("../rows.csv", "question,expected\nWhere is order 88213?,It has shipped.\nDo you sell kettles?,Yes\n")
    session("import ../rows.csv --dry-run")
    session("import ../rows.csv --tag imported --replace 88213=50317")
    session("import ../rows.csv --tag imported --replace 88213=50317")
    project.write("../bare.jsonl", '{"input": "Do you ship to Peru?"}\n')
    session("import ../bare.jsonl")
    session("import ../bare.jsonl --rubric 'The reply says yes or no.'")
    session("import langfuse:missing")
    session.file("evals/cases.jsonl")


def test_lint(session, project):
    session("lint")
    project.cases({"id": "vague", "input": "Hello", "rubric": "The reply is good and helpful."})
    session("lint")
    session("lint --json")
    project.cases({"id": "typo", "input": "Hello", "must_inclde": "hi"}, {"id": "empty", "input": "Hello"})
    session("lint")
    session("run")


def test_run(session, regress):
    session("run --dry-run")
    session("run")
    session("run --set smoke --json")
    session("run --case nothing")
    regress()
    session("run --confirm --junit junit.xml")
    session.file("junit.xml")
    session("run --failed -v")
    session("run --no-judge --repeat 2 --min-pass-rate 0.9")
    session("run --json")


def test_run_with_trouble(session, agent, claude):
    session("run --max-cost 0.000001")
    session("run --resume --max-cost 1")
    agent.replies["open"] = NO_ANSWER
    agent.replies["return"] = {"output": "Within 14 days."}
    claude.decide = lambda params: "no verdict here"
    session("run --junit junit.xml")
    session.file("junit.xml")
    session("show returns")
    session("run --resume")


def test_grade(session, project, claude):
    session.unseen("run --no-judge")
    session("run --no-grade")
    claude.hold = True
    session("grade --batch --wait 0")
    session("history")
    claude.hold = False
    session("grade")
    cases = project.root / "evals/cases.jsonl"
    cases.write_text(cases.read_text().replace("9 am", "8 am"))
    session("grade -v")
    session("grade --strict")
    session("grade --json")
    session.unseen("run --no-grade")
    session("grade --give-up")
    session("history")


def test_nightly(session, project, agent, serve, regress, monkeypatch):
    slack = serve(lambda request: "ok")
    monkeypatch.setenv("WEBHOOK", f"{slack.url}/hook")
    monkeypatch.setenv("HEARTBEAT", f"{slack.url}/ping")
    project.config('[notify]\nwebhook = "${WEBHOOK}"\nheartbeat = "${HEARTBEAT}"\n[nightly]\nexport = true')
    project.commit("Run every night")
    working = dict(agent.replies)

    def night():
        session.clock.shift(24 * 3600)
        session("nightly")
        for request in slack.requests:
            session.add(f"{request.method} {request.path}", request.json["text"] if request.body else "")
        slack.requests.clear()

    night()
    regress()
    night()
    night()
    agent.replies = working
    night()
    agent.replies = {"": NO_ANSWER}
    night()


def test_hook(session, project, regress):
    session("hook")
    regress()
    session("hook --no-judge")
    project.cases({"id": "leak", "input": "Write to maria.okonkwo@gmail.com", "must_include": "sent"})
    project.commit("Add a case")
    session("hook")


def test_history(session, regress):
    session.unseen("run")
    session.unseen("run --set smoke")
    regress()
    session.unseen("run")
    for options in ["", "-n 1", "--json"]:
        session(f"history {options}")
    session("report")


def test_show(session, regress):
    session.unseen("run")
    regress()
    session.unseen("run")
    for options in ["refund", "warranty", "warranty --json", "refund --run HEAD~1", "gift-wrap", "refnd"]:
        session(f"show {options}")


def test_diff(session, regress):
    session.unseen("run")
    session("diff")
    regress()
    session.unseen("run")
    for options in ["", "--markdown", "--json", "HEAD HEAD~1", "--pairwise", "nowhere"]:
        session(f"diff {options}")


def test_review(session, regress):
    regress()
    session.unseen("run")
    session("review")
    session("review --json")
    session.at_a_terminal("review", ("[q]uit > ", "f"), ("[q]uit > ", "q"))
    session("review warranty --verdict pass --note 'A while will do.'")
    session("review hours --verdict pass")
    session("review --export")
    session.file("evals/labels.jsonl")


def test_judge(session, project, regress):
    session("judge calibrate")
    labels = [
        {"input": f"How long is warranty {n}?", "output": "Long." if n % 3 == 0 else f"{n} months."}
        | {"rubric": "The reply gives a number of months.", "human": "fail" if n % 3 == 0 or n == 1 else "pass"}
        for n in range(30)
    ]
    project.write("../labels.jsonl", "\n".join(map(json.dumps, labels)))
    session("judge calibrate --labels ../labels.jsonl")
    session("judge calibrate --labels ../labels.jsonl --sample 6 --json")
    session.unseen("run")
    regress()
    session.unseen("run")
    session("judge audit")
    session("judge audit --json")


def test_push(session):
    session("push --only cases")
    session.unseen("run")
    session("push --dataset shop")
    session("push --dataset shop")


def test_demo(session, project):
    """Its commands are processes of their own, on the real clock."""
    out, errors = project.spawn("demo", "../demo").communicate(timeout=300)
    screen = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z(-\d+)?", "TIME", out + errors)
    screen = re.sub(r"(?ms)^    input  .*?(?=^     case)", "TRACE, WITH THE STAND-INS OF A NEW KEY\n", screen)
    screen = re.sub(r"«.*?»", "«STAND-IN»", screen)
    screen = re.sub(r"agent \$[\d.]+", "agent $N", screen)  # A stand-in's length counts.
    screen = re.sub(r"\b[0-9a-f]{7}\b", "SHA", screen)
    session.add("$ tracegold demo ../demo", re.sub(r"(?<=\S)  +", "  ", screen))
