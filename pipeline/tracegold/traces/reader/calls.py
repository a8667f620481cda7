"""Finds a turn's tool calls: what the models asked for, joined with what the tool spans show to have run."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from typing import Any

from tracegold.llm.messages.shapes import Call, function_response, read_call, read_chat, read_result
from tracegold.llm.messages.turn import calls_in, last_turn
from tracegold.llm.messages.values import decoded, first, slug, word
from tracegold.traces.reader.spans import CALL_ID, Span

SUBMITS = re.compile(
    r"(submit_|provide_)?final_?(answer|result|response|output)(_\w+)?|finish|submit_answer|set_model_response"
    r"|structured_?output|json_tool_call"
)
CONTROL_CALLS = re.compile(
    r"hand_?off(_to_agent)?|transfer_to_agent|exit_loop|merged_tools|(delegate_work|ask_question)_to_co_?worker"
    r"|(delegate|transfer|forward)_task_to_members?"
)
HANDS_OFF = re.compile(r"(?:transfer|transfer_back|hand_?off|delegate)_to_(\w+)")
ACCEPTED = ("Returning structured response", "Successfully validated")
NO_REASON = re.compile(r"(?i)(tool (execution |call )?)?(failed|error)?")
LONGEST_CODE = 10_000
PERSON = re.compile(r"human|live_|operator|person|staff|representative")


def find_calls(spans: list[Span], generations: list[Span]) -> list[Call]:
    """Every call in the order of its request, control calls included."""
    asked = _requests(generations)
    ran = [
        (span, _execution(span)) for span in spans if span.is_tool and not span.in_guardrail and not _is_duplicate(span)
    ]
    if not ran:  # Before Langfuse had a type for tools, and wherever nobody set it, a tool is a span of its name.
        names = {call.name for _, call in asked}
        ran = [(span, _execution(span)) for span in spans if span.name in names and span.type == "SPAN" and span.parent]
    unasked = _join([call for _, call in asked], ran)
    if not all(call.ran for _, call in asked):
        # With neither an id nor an overlap in time, a request that was recorded twice shows by running only once.
        done = {_by_prompt(span, call) for span, call in asked if call.ran}
        asked = [(span, call) for span, call in asked if call.ran or call.id or _by_prompt(span, call) not in done]
    if any(call.result is None for _, call in asked):
        _add_results([call for _, call in asked], generations)
    if unasked:
        asked = sorted(asked + _in_code_order(unasked, generations), key=lambda pair: (pair[0].start, pair[0].end))
    return [call for _, call in asked]


def _in_code_order(ran: list[tuple[Span, Call]], generations: list[Span]) -> list[tuple[Span, Call]]:
    """Sort tool spans by where a model's code calls them, since several may start in the same millisecond."""
    starts = [span.start for span in generations]

    def place(pair: tuple[Span, Call]) -> int:
        span, call = pair
        before = bisect_left(starts, span.start)
        code = (generations[before - 1].reply_text or "")[:LONGEST_CODE] if before else ""
        if call.name not in code:
            return 0
        mentions = [call.name, *(_by_values(call) or ())]
        return max(code.find(str(text)) for text in mentions)

    return sorted(ran, key=place)


def submitted(calls: list[Call]) -> Any:
    """The answer in the last call's arguments, if that call is one such as `final_answer`."""
    if not calls or not SUBMITS.fullmatch(slug(calls[-1].name)):
        return None
    args = calls[-1].args
    if not args:
        return None
    return next(iter(args.values())) if isinstance(args, dict) and len(args) == 1 else args


def only_stops(generation: Span) -> bool:
    """Whether a model did nothing but end a loop of agents, which leaves the last word with the one before it."""
    asked = [call for message in generation.reply.messages for call in message.calls]
    return len(asked) == 1 and slug(asked[0].name) == "exit_loop"


def own_calls(calls: list[Call], spans: list[Span], answer: Any) -> list[Call]:
    """The calls without those by which a framework hands off, or takes in the final answer or structured output."""
    hands_off = any(HANDS_OFF.fullmatch(slug(call.name)) for call in calls)
    agents = {slug(span.name) for span in spans if not span.is_tool} if hands_off else set()
    return [call for call in calls if not _is_handoff(call, agents) and not _submits_answer(call, answer)]


def _is_handoff(call: Call, agents: set[str]) -> bool:
    """Whether a call only passes control between the framework's agents."""
    name = slug(call.name)
    if found := HANDS_OFF.fullmatch(name):
        # transfer_to_savings(amount) moves money and transfer_to_human() escalates: both are the agent's own.
        target = found[1]
        return target in agents or (not PERSON.search(target) and (not call.args or target.endswith("agent")))
    return bool(CONTROL_CALLS.fullmatch(name))


def _submits_answer(call: Call, answer: Any) -> bool:
    """Whether a call only delivers the final answer or structured output."""
    result = read_result(call.result) if call.name[:1].isupper() else call.result
    if SUBMITS.fullmatch(slug(call.name)) or (isinstance(result, str) and result.startswith(ACCEPTED)):
        return True
    unanswered = result is None and not call.ran
    if answer is None or not (unanswered or call.name == "submit"):
        return False
    # Structured output is asked for as a tool that nothing ever runs, often named after the schema's class.
    holds_answer = call.args == answer or (isinstance(call.args, dict) and answer in call.args.values())
    return holds_answer or (call.name[:1].isupper() and call.name.isalnum())


def _requests(generations: list[Span]) -> list[tuple[Span, Call]]:
    """The calls in each generation's output, after those of this turn that only the last prompt shows."""
    asked: list[tuple[Span, Call]] = []
    known: dict[Any, Span] = {}
    for span in generations:
        for call in calls_in(span.reply.messages):
            # Two instrumentations of one request record the same id twice, or with no ids the same stretch of time.
            key = (call.id, _by_arguments(call))
            duplicate = known.get(key)
            if duplicate is None or duplicate is span or not (call.id or span.start < duplicate.end):
                known[key] = span
                asked.append((span, call))
    last = next((span for span in reversed(generations) if not span.in_helper and span.prompt.messages), None)
    if last is None:
        return asked
    counts = Counter(slug(call.name) for span, call in asked if span is not last)
    missing = []
    for call in reversed(calls_in(last_turn(last.prompt.messages))):
        name = slug(call.name)  # A prompt may be recorded with its names in quotes.
        counts[name] -= 1
        if counts[name] < 0:
            missing.append((generations[0], call))
    return missing[::-1] + asked


def _is_duplicate(span: Span) -> bool:
    """Whether this is the tool that encloses it, recorded again by another layer."""
    return span.tool is not None and span.tool.tool_name == span.tool_name


def _execution(span: Span) -> Call:
    """The call that a tool span records, with its result out of the wrapper that a framework put it in."""
    result = span.output
    call_id = _call_id(span)
    if result is None and span.failed:
        status = word(span.row, ("statusMessage",))
        result = None if NO_REASON.fullmatch(status) else status  # The next prompt may hold the reason.
    elif isinstance(result, dict) and result.keys() == {"message", "id"} and result["id"] == call_id:
        result = result["message"]  # OpenTelemetry's choice event.
    elif isinstance(result, dict) and "response" in result and result.get("name") == span.tool_name:
        result = function_response(result)
    elif isinstance(result, dict | list):
        result = _result_in_message(result)
    return Call(span.tool_name, call_id, _arguments(span), result, ran=True)


def _result_in_message(output: dict[str, Any] | list[Any]) -> Any:
    """The result inside a tool's output, if that is one message. Any other output stands for itself."""
    messages = read_chat([output]).messages
    if len(messages) != 1:
        return output
    if len(messages[0].results) == 1:
        return messages[0].results[0].result
    if isinstance(output, list) and isinstance(output[0], dict) and "parts" in output[0]:
        return messages[0].text or output
    return output


def _call_id(span: Span) -> str:
    match span.input:
        case [{"role": "tool", "id": str(call_id)}]:
            return call_id
    return word(span.metadata, CALL_ID)


def _arguments(span: Span) -> Any:
    """A tool span's arguments, by name where the span shows the names."""
    match span.input:
        case None:
            return None if span.output is None else {}  # With no output either, nothing was captured.
        case {"input_str": text}:
            return span.input.get("inputs") or decoded(text)
        case {"kwargs": dict(named)} as given:
            positional = given.get("args")
            if not positional or not isinstance(positional, list):
                return named
            if len(positional) == 1 and isinstance(positional[0], dict) and not named:
                return positional[0]
            schema = decoded(span.metadata.get("attributes.tool.parameters"))
            names = schema.get("properties", schema) if isinstance(schema, dict) else None
            if isinstance(names, dict) and len(names) >= len(positional):
                return dict(zip(names, positional, strict=False)) | named
            return {"args": positional, **named}
        case {"name": name, "arguments": args} if name == span.tool_name:
            return decoded(args)
        case [{"role": "tool", "content": content}]:
            return decoded(content)
        case [{"parts": [{"type": "tool_call"} as request]}] | ({"type": "tool_call"} as request):
            return read_call(request).args
    return span.input


def _join(asked: list[Call], ran: list[tuple[Span, Call]]) -> list[tuple[Span, Call]]:
    """Give each request the result of its execution. Returns the executions that no model asked for."""
    for key in (_by_id, _by_arguments, _by_name, _by_values):
        if not ran or not asked:
            break
        waiting: defaultdict[Any, deque[Call]] = defaultdict(deque)
        for call in asked:
            waiting[key(call)].append(call)
        waiting.pop(None, None)
        left = []
        for span, run in ran:
            if queue := waiting.get(key(run)):
                call = queue.popleft()
                call.ran = True
                if run.result is not None:
                    call.result = run.result
            else:
                left.append((span, run))
        asked = [call for call in asked if not call.ran]
        ran = left
    return ran


def _by_id(call: Call) -> Any:
    return (call.id, call.name) if call.id else None


def _by_arguments(call: Call) -> Any:
    return call.name, _by_values(call)


def _by_prompt(generation: Span, call: Call) -> Any:
    return len(generation.prompt.messages), _by_arguments(call)


def _by_name(call: Call) -> Any:
    return slug(call.name)


def _by_values(call: Call) -> Any:
    """The arguments without their names, which a function that was called by position does not record."""
    args = call.args
    if not isinstance(args, dict):
        return None
    values = [*args["args"], *list(args.values())[1:]] if isinstance(args.get("args"), list) else args.values()
    return frozenset(value for value in values if isinstance(value, str | int | float)) or None


def _add_results(asked: list[Call], generations: list[Span]) -> None:
    """Find the results that no span holds in the prompts that followed, latest first since it holds the most."""
    waiting: dict[Any, list[Call]] = {}
    for call in asked:
        if call.result is None:
            waiting.setdefault(call.id or _by_arguments(call), []).append(call)
    for span in reversed(generations):
        messages = span.prompt.messages
        # This turn starts after the last answer, not after the last user message: a framework may add its own.
        answers = (i for i, m in enumerate(messages) if m.role == "assistant" and m.text and not m.calls)
        turn = max(last_turn(messages), messages[max(answers, default=-1) + 1 :], key=len)
        shown = [result for message in turn for result in message.results if result.id in waiting]
        # Some instrumentation leaves the requests out of a prompt, and some the ids.
        for found in reversed(shown or calls_in(turn)):
            key = found.id if found.id in waiting else _by_arguments(found)
            if found.result is not None and key in waiting:
                waiting[key].pop().result = found.result
                if not waiting[key]:
                    del waiting[key]
        if not waiting:
            return


def reported_calls(output: Any) -> list[Call] | None:
    """The calls that an application lists in its own output."""
    if isinstance(output, dict):
        listed = decoded(first(output, ("tool_calls", "toolCalls", "intermediate_steps")))
        if isinstance(listed, list):
            return [read_call(entry) for entry in listed]
    messages = read_chat(output).messages
    return calls_in(last_turn(messages)) or ([] if len(messages) > 1 else None)
