"""Find out whether a judge would answer, without paying for a verdict."""

import asyncio
from datetime import UTC, datetime
from typing import Any

from tracegold.errors import CallFailed, Problem, Unavailable
from tracegold.grading.judges import HostedJudge, Judge
from tracegold.grading.prompt import VERDICT, Prompt, instructions, parse_reply
from tracegold.llm.transport import Rejected
from tracegold.ops.doctor import SECONDS, StatusAndDetail
from tracegold.util import clock
from tracegold.util.text import count

TRIAL = Prompt(instructions(""), "Criterion: the answer is a greeting.\nAnswer: Hello!", VERDICT)


async def check_served(judge: Judge, *, may_ask: bool) -> StatusAndDetail:
    """Describe a judge behind a `base_url`. With `may_ask`, one that costs nothing is asked for a verdict."""
    detail = " ".join(f"{value:.40}" for value in judge.identity.values() if value) + " is served"
    if judge.identity["digest"] and judge.identity["model"].endswith("cloud"):
        return "warn", f"{detail} by Ollama's cloud, which enforces no schema. Pull a model that runs on your machine."
    is_free = judge.settings.input_price == 0 and judge.settings.output_price == 0
    if not (may_ask and is_free):
        return "ok", detail
    limit = judge.max_tokens
    reply = await judge.send(judge.body(TRIAL))
    if reply.error and judge.max_tokens > limit:  # It thinks, and now has room to.
        reply = await judge.send(judge.body(TRIAL))
    try:
        if reply.error:
            raise CallFailed(reply.error)
        parse_reply(reply.text, VERDICT)
    except CallFailed as error:
        raise Problem(f"{detail}, but gave no verdict: {error}. See docs/local.md.") from None
    return "ok", f"{detail}, and gave a verdict"


async def check_hosted(judge: HostedJudge, rung: str) -> StatusAndDetail:
    """Look the model up in the Models API, and have our request's tokens counted. Both are free, and try the key."""
    name = judge.settings.model
    remedy = f"Name another under [judge] {rung}, then run `tracegold judge calibrate`."
    await judge.api()
    async with asyncio.timeout(SECONDS):
        info = None if judge.access.is_cloud else await _look_up(judge)
        if getattr(info, "lifecycle", None) == "retired":
            raise Problem(f"{name} is retired, and answers no request. {remedy}")
        refusal = await _try_request(judge)
    if refusal and not refusal.is_unknown_route:
        raise Problem(f"{name} does not take the judge's request ({refusal}). {remedy}")
    if lacking := _lacking(info, judge.body(TRIAL)):
        raise Problem(f"{name} does not take the judge's request: it has no {lacking}. {remedy}")
    if info:
        return _lifecycle(info, name, remedy)
    if not refusal:
        return "ok", f"{name}: key and request accepted; {judge.access.platform} does not say when it retires"
    if judge.access.platform == "Anthropic" or name in str(refusal):
        raise Problem(f"the API knows no model {name}. {remedy}")
    advice = "Check ANTHROPIC_BASE_URL, and run one case that has a rubric."
    return "warn", f"{name} was not tried: {judge.access.platform} has no free route for that ({refusal}). {advice}"


async def _look_up(judge: HostedJudge) -> Any:
    """What the Models API says of the model. None if there is no such model, or no such API."""
    api = await judge.api()
    try:
        info = await api.call(lambda: api.client.models.retrieve(judge.settings.model))
    except Rejected as error:
        if error.is_unknown_route:
            return None
        raise
    if not getattr(info, "id", None):
        raise Unavailable("the reply is not from the Models API. Check ANTHROPIC_BASE_URL.")
    return info


async def _try_request(judge: HostedJudge) -> Rejected | None:
    """The API's refusal of a request like ours, if it refuses."""
    try:
        await (await judge.api()).try_request(judge.body(TRIAL))
    except Rejected as error:
        if error.status == 400 or error.is_unknown_route:
            return error
        raise
    return None


def _lacking(info: Any, body: dict[str, Any]) -> str | None:
    """Something that our request uses, and that the Models API says the model lacks."""
    needs = {"structured output": "structured_outputs"}
    if "thinking" in body:
        needs["way to switch thinking off"] = "thinking.types.disabled"
    if "effort" in body["output_config"]:
        needs["low effort"] = "effort.low"
    for feature, path in needs.items():
        found = info
        for key in ["capabilities", *path.split("."), "supported"]:
            found = getattr(found, key, None)
        if found is False:
            return feature
    return None


def _lifecycle(info: Any, name: str, remedy: str) -> StatusAndDetail:
    lifecycle = getattr(info, "lifecycle", None)
    retires = getattr(info, "retires_at", None)
    if isinstance(retires, datetime):
        days = (clock.parse(retires.isoformat()) - datetime.now(UTC)).days
        when = f"in {count(days, 'day')}" if days >= 0 else "which is past"
        return "warn", f"{name} is due to retire on {retires:%Y-%m-%d}, {when}. {remedy}"
    if lifecycle == "deprecated":
        return "warn", f"{name} is deprecated, and will retire on a date not yet set. {remedy}"
    return "ok", f"{name}: key accepted, {'no retirement is planned' if lifecycle else 'lifecycle not stated'}"
