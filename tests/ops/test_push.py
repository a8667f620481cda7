import os

import pytest

from fakes.agent import FakeAgent
from fakes.langfuse import Langfuse, ago, turn
from fakes.server import Response

SHIPPED = {"id": "shipped", "input": "Where is order 50317?", "must_include": "shipped", "source": {"trace_id": "t1"}}
REFUND = {"id": "refund", "input": "Refund it.", "must_include": "refunded", "expected": None}
REFUND["history"] = [{"role": "user", "content": "It leaks."}, {"role": "assistant", "content": "Oh no."}]
ANSWER = {"output": "It has shipped to Zebulon Quarrington."}


@pytest.fixture(params=["events_only", "v3"])
def langfuse(request, project, serve):
    project.cases(SHIPPED, REFUND)
    return serve(Langfuse(mode=request.param)).use()


def run(project, serve, *replies, options=()):
    """The trace id of each request that the run made."""
    agent = serve(FakeAgent(*replies))
    os.environ["AGENT_URL"] = agent.url
    project("run", "--concurrency", 1, *options)
    return [request.headers["traceparent"].split("-")[1] for request in agent.requests if request.method == "POST"]


def writes(langfuse):
    return [request for request in langfuse.requests if request.method == "POST"]


def verdicts(langfuse, name="tracegold"):
    return [score for score in langfuse.scores if score["name"] == name]


def by_case(langfuse):
    return {item["metadata"]["case_id"]: item for item in langfuse.items.values() if item["metadata"]}


def test_cases_become_a_dataset_and_stay_in_step(project, langfuse):
    assert "2 cases confirmed (2 sent)" in project("push", code=0).stdout
    shipped, refund = by_case(langfuse).values()
    assert (shipped["input"], shipped["sourceTraceId"]) == ("Where is order 50317?", "t1")
    assert shipped["expectedOutput"] == {"must_include": ["shipped"]}
    assert [message["content"] for message in refund["input"]["messages"]] == ["It leaks.", "Oh no.", "Refund it."]
    sent = len(writes(langfuse))
    assert "(0 sent)" in project("push", code=0).stdout
    assert len(writes(langfuse)) == sent
    theirs = langfuse.upsert_item({"datasetName": "tracegold", "input": "added in Langfuse"})
    project.cases(SHIPPED | {"must_include": "arrived"})
    assert "(1 sent, 1 archived)" in project("push", code=0).stdout
    assert [item["status"] for item in langfuse.items.values()] == ["ACTIVE", "ARCHIVED", "ACTIVE"]
    assert langfuse.items[theirs["id"]] == theirs
    assert "(1 sent)" in project("push", "--dataset", "other/set", code=0).stdout


def test_personal_data_in_a_case_is_masked(project, langfuse):
    project.cases(SHIPPED | {"input": "Mail marta.quill@gmail.com about order 50317."})
    assert "case shipped is masked" in project("push", code=0).stderr
    assert by_case(langfuse)["shipped"]["input"] == "Mail <EMAIL_1> about order 50317."
    assert not any(b"marta" in request.body for request in langfuse.requests)


def test_each_attempt_scores_its_own_trace_once(project, serve, langfuse):
    project.cases(SHIPPED)
    replies = ANSWER, {"output": "Ask Quarrington."}, Response(500, "Quarrington broke it")
    traces = run(project, serve, *replies, options=["--repeat", 3])
    langfuse.rows += turn(traces[0])
    result = project("push", code=0)
    assert "3 scores confirmed (3 sent)" in result.stdout
    assert not result.stderr
    assert {score["subject"]["id"]: (score["value"], score["comment"]) for score in verdicts(langfuse)} == {
        traces[0]: (True, "shipped: pass (deterministic)"),
        traces[1]: (False, "shipped: fail (must_include)"),
        traces[2]: (False, "shipped: error (not graded)"),
    }
    assert not any(b"Quarrington" in request.body for request in langfuse.requests)
    for score in langfuse.scores:
        score["timestamp"] = ago(days=2)
    assert "3 scores confirmed (0 sent)" in project("push", code=0).stdout
    assert len(verdicts(langfuse)) == 3


def test_a_score_keeps_its_name_when_a_header_has_the_same_value(project, serve, langfuse):
    project.config('[agent]\nheaders = { User-Agent = "tracegold", X-Api-Key = "tracegold" }')
    run(project, serve, ANSWER)
    project("push", "--only", "scores", code=0)
    assert {score["name"] for score in langfuse.scores} == {"tracegold"}


def test_a_regrade_days_later_replaces_the_score(project, serve, langfuse):
    project.cases(SHIPPED)
    run(project, serve, ANSWER)
    assert "does not show this run's traces" in project("push", "--only", "scores", code=0).stderr
    langfuse.scores[0]["timestamp"] = ago(days=2)
    project.cases(SHIPPED | {"must_include": "arrived"})
    project("grade", code=1)
    project("push", "--only", "scores", code=0)
    assert [score["value"] for score in langfuse.scores] == [False]
    assert not langfuse.items


@pytest.mark.parametrize(("only", "words"), [("cases", "did not store"), ("scores", "could not be read back")])
def test_a_200_that_stores_nothing_is_not_success(project, serve, langfuse, only, words):
    run(project, serve, ANSWER)
    langfuse.stores = False
    result = project("push", "--only", only, "--wait", "0.05", code=3)
    assert words in result.stderr
    assert "confirmed" not in result.stdout


def test_what_is_missing_is_named(project, serve):
    project.cases(SHIPPED)
    assert "LANGFUSE_BASE_URL" in project("push", code=2).stderr
    server = serve(Langfuse()).use()
    assert "no history" in project("push", "--only", "scores", code=2).stderr
    os.environ["LANGFUSE_SECRET_KEY"] = "wrong"
    assert "refused the keys" in project("push", code=3).stderr
    assert not writes(server)


def test_an_item_that_was_edited_in_langfuse_is_neither_confirmed_nor_lost(project, langfuse):
    project("push", code=0)
    by_case(langfuse)["shipped"]["expectedOutput"] = {"must_include": ["on its way"]}
    result = project("push", code=0)
    assert "1 case confirmed (0 sent), 1 edited in Langfuse" in result.stdout
    assert "left so: shipped" in result.stderr
    assert "2 cases confirmed (1 sent)" in project("push", "--overwrite", code=0).stdout
    by_case(langfuse)["shipped"]["input"] = "Where is it?"
    project.cases(SHIPPED | {"must_include": "arrived"}, REFUND)
    assert "changed both here and in Langfuse: shipped" in project("push", code=0).stderr


@pytest.mark.parametrize("text", ["42", '{"a": 1}', "Red: \x1b[31m"])
def test_what_langfuse_does_to_a_text_is_no_edit(project, langfuse, text):
    project.cases(SHIPPED | {"input": text})
    project("push", code=0)
    assert by_case(langfuse)["shipped"]["input"] != text
    assert project("push", code=0).stdout == "dataset tracegold: 1 case confirmed (0 sent)\n"


def test_two_repositories_share_a_dataset(project, langfuse):
    project.git("remote", "add", "origin", "git@example.com:acme/support.git")
    project("push", code=0)
    project.git("remote", "set-url", "origin", "https://example.com/acme/billing")
    project.cases(SHIPPED | {"id": "invoice"})
    assert "1 case confirmed (1 sent)" in project("push", code=0).stdout
    project.cases(SHIPPED | {"must_include": "paid"})
    assert "another repository's cases under the same ids: shipped" in project("push", code=2).stderr
    project.git("remote", "set-url", "origin", "https://example.com/acme/support")
    project.cases(SHIPPED)
    assert "(0 sent, 1 archived)" in project("push", code=0).stdout
    assert [name for name, item in by_case(langfuse).items() if item["status"] == "ARCHIVED"] == ["refund"]


def test_an_item_without_marks_is_archived_only_if_this_history_asked_it(project, serve, langfuse):
    run(project, serve, ANSWER)
    project.cases(SHIPPED, REFUND, SHIPPED | {"id": "theirs"})
    project("push", "--only", "cases", code=0)
    for item in langfuse.items.values():
        del item["metadata"]["repository"]
    project.cases(SHIPPED)
    project("push", "--only", "cases", code=0)
    assert [name for name, item in by_case(langfuse).items() if item["status"] == "ARCHIVED"] == ["refund"]


def test_a_datasets_schema_is_kept_and_its_refusal_named(project, langfuse):
    langfuse.create_dataset({"name": "tracegold", "inputSchema": {"type": "object"}})
    assert "case shipped: Langfuse" in project("push", code=3).stderr
