"""The tool loop's tools. Whatever goes wrong in one goes back to the model, which may do better next time."""

from contextlib import suppress
from typing import Any

from tracegold.agents.replay.results import RecordedResults
from tracegold.agents.tool_loop import calculator
from tracegold.cases.model import Case, Tool
from tracegold.cases.patterns import schema_fault
from tracegold.errors import CallFailed
from tracegold.llm.chat import ToolRequest
from tracegold.records import ToolCall
from tracegold.usercode import Workers
from tracegold.util import jsontext

JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


async def describe_function(workers: Workers, name: str) -> Tool:
    """The definition of a function under `[agent] tools`."""
    settings = workers.project.settings.agent
    await workers.load(settings.tools[name])
    found = await workers.call(settings.tools[name], timeout=settings.timeout, action="describe_tool")
    return Tool.model_construct(name=name, **found)


class Toolbox:
    """One attempt's tools. Each answers from the case's `tool_results`, else from a function, else as a calculator."""

    def __init__(self, case: Case, functions: dict[str, Tool], workers: Workers) -> None:
        self.calls: list[ToolCall] = []
        self._functions = functions
        self._workers = workers
        self._canned = case.tool_results
        self._recorded = RecordedResults(case.tool_results)
        self._replaying = not case.tools  # A promoted trace holds the results of its tools, but not their definitions.
        stated = case.tools or [Tool.model_construct(name=canned.name) for canned in case.tool_results]
        self._tools = {tool.name: self._completed(tool) for tool in stated}
        self.offered = [{"type": "function", "function": tool.model_dump()} for tool in self._tools.values()]

    def _completed(self, tool: Tool) -> Tool:
        """Fill in what the case leaves out of a tool's definition, from its function or its recorded calls."""
        known = self._functions.get(tool.name) or (calculator.TOOL if tool.name == "calculator" else None)
        seen = {
            key: {"type": JSON_TYPES[type(value)]} if value is not None else {}
            for canned in self._canned
            if canned.name == tool.name and isinstance(canned.args, dict)
            for key, value in canned.args.items()
        }
        return Tool.model_construct(
            name=tool.name,
            description=tool.description or (known.description if known else ""),
            parameters=tool.parameters or (known.parameters if known else {"type": "object", "properties": seen}),
        )

    async def run(self, request: ToolRequest) -> ToolCall:
        """Run a tool and record the call. One that fails still counts: the model did try it."""
        call = ToolCall(name=request.name, args=request.arguments)
        self.calls.append(call)
        try:
            with suppress(ValueError):  # Then they stay text, which is refused below.
                call.args = jsontext.loads(request.arguments)
            self._check(call)
            call.result = await self._result(call)
        except ValueError as error:
            call.result = {"error": str(error)}
        return call

    def _check(self, call: ToolCall) -> None:
        if call.name not in self._tools:
            raise ValueError(f"unknown tool {call.name}. The tools are: {', '.join(self._tools) or 'none'}")
        if not isinstance(call.args, dict):
            raise ValueError("the arguments are not JSON, or not an object")
        try:
            fault = schema_fault(self._tools[call.name].parameters or {}, call.args)
        except (LookupError, TimeoutError) as error:
            raise CallFailed(f"the parameters of {call.name} cannot be checked: {error}") from None
        if fault:
            raise ValueError(f"bad arguments: {fault}")

    async def _result(self, call: ToolCall) -> Any:
        recorded = self._recorded.take(call, reworded=self._replaying and call.name not in self._functions)
        if recorded:
            return recorded.result
        if call.name in self._functions:
            settings = self._workers.project.settings.agent
            try:
                target = settings.tools[call.name]
                return await self._workers.call(target, call.args, timeout=settings.timeout, action="call_tool")
            except CallFailed as error:
                raise ValueError(str(error)) from None
        if call.name == "calculator":
            texts = [value for value in call.args.values() if isinstance(value, str)]
            return calculator.calculate(str(call.args.get("expression", texts[0] if texts else "")))
        self._recorded.mark_missed(call)
        return call.result
