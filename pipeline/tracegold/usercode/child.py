"""The child process. It runs under the user's Python, 3.9 or later, and needs only the standard library.

Its stdout is a socket, on which each line `[action, target, args]` earns one line, `{"value"}` or `{"error"}`,
with `model_calls` beside either.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import functools
import importlib
import importlib.util
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

INPUT_NAMES = ("input", "user_input", "question", "message", "messages", "query", "text")
BLOCK_TYPES = ("text", "image", "image_url", "audio", "input_audio", "video", "file")
JSON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array"}


class BadTarget(Exception):
    """The user's code is not of a form that we can call."""


class MissingTarget(BadTarget):
    """The config names something that is not there."""


@functools.cache
def event_loop() -> Any:
    """One for the life of the process, because async clients are tied to the loop that first used them."""
    import asyncio

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def settled(value: Any) -> Any:
    return event_loop().run_until_complete(value) if inspect.isawaitable(value) else value


def path_of(module: str) -> Path:
    return Path(module.removesuffix(".py") + ".py").resolve()


@functools.cache
def module_named(name: str) -> Any:
    if "/" not in name and not name.endswith(".py"):
        return importlib.import_module(name)
    path = path_of(name)
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)
    return module


def find(target: str) -> Any:
    module, _, attribute = target.partition(":")
    try:
        found = module_named(module)
    except (ModuleNotFoundError, FileNotFoundError) as error:
        missing = getattr(error, "name", None) or getattr(error, "filename", None) or ""
        if f"{module}.".startswith(f"{missing}.") or missing == str(path_of(module)):  # Not something that it needs.
            raise MissingTarget(f"No module named {module!r}") from None
        raise
    try:
        return functools.reduce(getattr, attribute.split("."), found)
    except AttributeError:
        raise MissingTarget(f"{module} has no attribute {attribute!r}") from None


def load_function(target: str) -> None:
    if not (callable(found := find(target)) or hasattr(found, "invoke")):
        raise BadTarget(f"it is a {type(found).__name__}, not a function")


def call(target: str, *args: Any) -> Any:
    return settled(find(target)(*args))


def call_tool(target: str, arguments: dict[str, Any]) -> Any:
    tool = find(target)
    if hasattr(tool, "invoke"):  # LangChain's @tool.
        return invoke(tool, arguments)
    return settled(tool(**arguments))


def describe_tool(target: str) -> dict[str, Any]:
    """A tool's definition, from its docstring and its signature."""
    tool = find(target)
    if hasattr(tool, "invoke"):
        schema = tool.tool_call_schema
        schema = schema if isinstance(schema, dict) else schema.model_json_schema()
        return {"description": tool.description, "parameters": schema}
    named = [each for each in inspect.signature(tool).parameters.values() if "VAR_" not in each.kind.name]
    kinds = {each.name: JSON_TYPES.get(str(getattr(each.annotation, "__name__", each.annotation))) for each in named}
    properties = {name: {"type": kind} if kind else {} for name, kind in kinds.items()}
    required = [each.name for each in named if each.default is each.empty]
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"description": inspect.getdoc(tool) or "", "parameters": parameters}


def is_factory(found: Any) -> bool:
    """A function that needs no argument, and whose first option is not the user's message, builds the agent."""
    if hasattr(found, "invoke") and not inspect.isclass(found):
        return False
    parameters = list(inspect.signature(found).parameters.values())
    if parameters and (parameters[0].name in INPUT_NAMES or parameters[0].kind == inspect.Parameter.VAR_POSITIONAL):
        return False
    return all(each.default is not each.empty or each.kind == each.VAR_KEYWORD for each in parameters)


BUILT: dict[str, tuple[str | None, Any]] = {}  # The session that each agent last served, and the agent.


def load_agent(target: str) -> None:
    load_function(target)
    agent = find(target)
    if is_factory(agent):
        agent = settled(agent())
        if not (callable(agent) or hasattr(agent, "invoke")):
            raise BadTarget(
                f"it takes no input and returns a {type(agent).__name__}, not a function or LangChain agent"
            )
    BUILT[target] = None, agent


MODEL_CALLS: list[tuple[Any, Any]] = []  # The counts and the model of each, in the request at hand.


@functools.cache
def watch_langchain() -> None:
    """Note every model call that LangChain makes, in sub-agents and tools too, and before any exception."""
    try:
        callbacks = importlib.import_module("langchain_core.callbacks")
        register = importlib.import_module("langchain_core.tracers.context").register_configure_hook
    except (ImportError, AttributeError):
        return

    def on_llm_end(_: Any, response: Any, **__: Any) -> None:
        for choices in filter(None, response.generations):
            message = getattr(choices[0], "message", None)
            about = getattr(message, "response_metadata", {})
            MODEL_CALLS.append(
                (getattr(message, "usage_metadata", None), about.get("model_name") or about.get("model"))
            )

    watcher = type("UsageWatcher", (callbacks.BaseCallbackHandler,), {"on_llm_end": on_llm_end, "run_inline": True})
    register(contextvars.ContextVar("tracegold_usage", default=watcher()), inheritable=True)  # noqa: B039


def ask(target: str, messages: list[dict[str, Any]], session: str, traceparent: str) -> Any:
    served, agent = BUILT[target]
    if served not in (None, session) and not hasattr(agent, "channels"):
        load_agent(target)  # A graph keeps its state by thread. Anything else that was built may remember a case.
        agent = BUILT[target][1]
    BUILT[target] = session, agent
    if "langchain_core" in sys.modules:
        watch_langchain()
    with traced(traceparent):
        if hasattr(agent, "invoke"):
            return ask_runnable(agent, messages, session)
        return ask_function(agent, messages, session, traceparent)


def ask_function(agent: Callable[..., Any], messages: list[dict[str, Any]], session: str, traceparent: str) -> Any:
    extras = {"messages": messages, "history": messages[:-1], "session": session, "traceparent": traceparent}
    first, *others = [*inspect.signature(agent).parameters] or [""]
    if extras["history"] and not {"messages", "history"} & {first, *others}:
        remedy = 'Give it a `history` parameter, or set turns = "each"'
        raise BadTarget(f"not asked: the function would miss the history. {remedy}")
    given = messages if first == "messages" else messages[-1]["content"]
    return settled(agent(given, **{name: extras[name] for name in others if name in extras}))


def ask_runnable(agent: Any, messages: list[dict[str, Any]], session: str) -> Any:
    said = messages[-1]["content"]
    turns = [turn | {"content": as_content(turn["content"])} for turn in messages]
    channels = getattr(agent, "channels", None)
    given: Any = {"messages": turns}
    if channels is None and hasattr(agent, "InputType"):  # A chain or a chat model, not a graph.
        given = turns if len(turns) > 1 else said
    elif isinstance(said, dict) and len(turns) == 1 and said and said.keys() <= set(channels or ["messages"]):
        given = said  # The case spells out the graph's state.
    elif channels is not None and "messages" not in channels:
        raise BadTarget("this graph has no `messages` in its state. Write the case's input as its state, or wrap it")
    state = invoke(agent, given, {"configurable": {"thread_id": session}})
    if isinstance(state, dict) and state.get("__interrupt__"):
        raise BadTarget("the graph stopped at an interrupt. Wrap it in a function that resumes it")
    return state


def invoke(runnable: Any, *args: Any) -> Any:
    """Async if a part of it has no sync form. We must know beforehand: a second try could repeat what a tool did."""
    parts = [getattr(node, "bound", None) for node in getattr(runnable, "nodes", {}).values()]
    parts += [tool for part in parts for tool in getattr(part, "tools_by_name", {}).values()]
    only_async = any(
        getattr(part, "func", None) is None and (getattr(part, "afunc", None) or getattr(part, "coroutine", None))
        for part in [runnable, *parts]
    )
    return settled(runnable.ainvoke(*args) if only_async else runnable.invoke(*args))


def as_content(value: Any) -> Any:
    """A message's content: text, or blocks such as an image. Any other JSON becomes text."""
    blocks = value if isinstance(value, list) else []
    if blocks and all(isinstance(block, dict) and block.get("type") in BLOCK_TYPES for block in blocks):
        return blocks
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@contextlib.contextmanager
def traced(traceparent: str) -> Iterator[None]:
    """If the agent uses OpenTelemetry, as Langfuse's SDK does, its spans join our trace and so read as eval traffic."""
    if "opentelemetry.trace" not in sys.modules:
        yield
        return
    context, propagate = map(importlib.import_module, ["opentelemetry.context", "opentelemetry.propagate"])
    # Baggage also overrides an environment that the agent's code names.
    baggage = f"langfuse_environment={os.environ.get('LANGFUSE_TRACING_ENVIRONMENT', '')}"
    token = context.attach(propagate.extract({"traceparent": traceparent, "baggage": baggage}))
    try:
        yield
    finally:
        context.detach(token)


def plain(value: Any) -> Any:
    """JSON for what the json module does not know."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):  # NumPy, whose False would otherwise become the text "False".
        return value.tolist()
    if isinstance(value, (set, frozenset)):
        return list(value)
    return str(value)  # Dates, decimals and paths, or an object that a tool returned.


def encoded(value: Any) -> str:
    """A result that would be only an object's name must not be taken for an answer."""
    for part in (value, value.get("output") if isinstance(value, dict) else None):
        known = part is None or isinstance(part, (str, int, float, list, tuple, dict))
        if not known and (isinstance(part, BaseException) or plain(part) == repr(part)):
            raise BadTarget(f"it returned a {type(part).__name__}, which is not JSON")
    return json.dumps({"value": value, "model_calls": MODEL_CALLS}, default=plain)


def described(error: BaseException) -> dict[str, Any]:
    """The exception, and the last line of the user's own code that it passed through."""
    if isinstance(error, BadTarget):
        return {"error": str(error), "place": "", "not_found": isinstance(error, MissingTarget)}
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        f" ({os.path.relpath(frame.filename)}:{frame.lineno})"
        for frame in frames
        if frame.filename.startswith(f"{Path.cwd()}/") and "-packages/" not in frame.filename
        if frame.filename != __file__
    ]
    return {"error": f"{type(error).__name__}: {error}".removesuffix(": "), "place": "".join(own[-1:])}


ACTIONS: dict[str, Callable[..., Any]] = {
    action.__name__: action for action in (load_function, load_agent, call, call_tool, describe_tool, ask)
}


def main() -> None:
    # The socket moves out of the way, so that whatever the user's code prints goes to stderr.
    requests, replies = os.fdopen(os.dup(1), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path[:] = [str(Path.cwd()), *(place for place in sys.path if place != str(Path(__file__).resolve().parent))]
    replies.write(b"tracegold: ready\n")
    replies.flush()
    for line in requests:
        action, target, args = json.loads(line)
        MODEL_CALLS.clear()
        try:
            reply = encoded(ACTIONS[action](target, *args))
        except BaseException as error:  # sys.exit() in an agent is one case's error too.
            reply = json.dumps(described(error) | {"model_calls": MODEL_CALLS}, default=plain)
        replies.write(reply.encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    main()
