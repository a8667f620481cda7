"""A bare model as the agent: it is offered the case's tools until it answers in words."""

import asyncio
import time
from contextlib import AsyncExitStack
from typing import Any

from tracegold import usercode
from tracegold.agents.base import Agent, Messages
from tracegold.agents.tool_loop.tools import Toolbox, describe_function
from tracegold.cases.model import Case, Role
from tracegold.cases.question import earlier_messages
from tracegold.errors import CallFailed, Problem
from tracegold.llm import chat
from tracegold.project import Project
from tracegold.records import Answer, AnswerTurn, Usage
from tracegold.util import files, jsontext, net

STEPS_PER_ROLE = 8


class ModelAgent(Agent):
    url: str

    def __init__(self, project: Project, run_id: str) -> None:
        super().__init__(project, run_id)
        self.url = net.resolve(self.settings.base_url or "", "agent.base_url", project.env.expand)
        variable = self.settings.api_key_env
        self._key = project.env.first(variable) if variable else None
        if variable and not self._key:
            raise Problem(f"{files.CONFIG}: agent.api_key_env names a variable that is not set. Export it or use .env.")

    async def open(self, stack: AsyncExitStack) -> None:
        self.server = await stack.enter_async_context(
            chat.connect(self.url, self.settings.model or "", self._key, self.project)
        )
        self.workers = await stack.enter_async_context(usercode.open_workers(self.project))
        self.functions = {name: await describe_function(self.workers, name) for name in self.settings.tools}

    async def answer(self, case: Case, trace_id: str) -> Answer:
        served = self.server.served
        system = self.settings.system
        about = {"digest": served.digest, "quantization": served.quantization}
        about["prompt"] = system and jsontext.digest(system, 8)
        answer = Answer(model=served.model, versions={name: text for name, text in about.items() if text})
        toolbox = Toolbox(case, self.functions, self.workers)
        if self.settings.turns == "whole":
            await self._reply(case, case.messages, toolbox, answer)
            return answer
        *earlier, last = [message for message in case.messages if message["role"] == "user"]
        for number, message in enumerate([*earlier, last], 1):
            await self._reply(case, [*earlier_messages(answer), message], toolbox, answer)
            if answer.error:
                answer.error = f"turn {number} of {len(earlier) + 1}: {answer.error}" if earlier else answer.error
                break
            if message is not last:
                reply = answer.model_dump(include={"output", "tool_calls", "seconds"})
                answer.turns.append(AnswerTurn(input=message["content"], **reply))
        return answer

    async def _reply(self, case: Case, messages: Messages, toolbox: Toolbox, answer: Answer) -> None:
        """Get the model's reply to the last of these messages, and put it in `answer`."""
        started = time.perf_counter()
        answer.output = None
        answer.tool_calls = toolbox.calls = []  # An error keeps the trajectory that led to it.
        try:
            async with asyncio.timeout(self.settings.timeout):
                answer.output = await self._run_roles(case, messages, toolbox, answer)
        except TimeoutError:
            answer.error = f"no reply within {self.settings.timeout:g} s"
        except CallFailed as error:
            answer.error = str(error)
        answer.seconds = round(time.perf_counter() - started, 4)

    async def _run_roles(self, case: Case, asked: Messages, toolbox: Toolbox, answer: Answer) -> str:
        """Run each role in turn, showing it what the earlier ones did. Returns the last role's text."""
        roles: list[Role | None] = [*case.roles] or [None]
        limit = case.max_steps or STEPS_PER_ROLE * len(roles)
        steps_before = len(answer.steps)
        scratchpad: list[str] = []
        for role in roles:
            before = len(toolbox.calls)
            messages = _first_messages(case, asked, [self.settings.system, role.prompt if role else None], scratchpad)
            while True:
                if len(answer.steps) - steps_before == limit:
                    raise CallFailed(f"no final answer within max_steps ({limit})")
                said = await self._step(messages, toolbox, answer, role)
                if not said.tool_calls:
                    break
            if role:
                for call in toolbox.calls[before:]:
                    args = jsontext.dumps(call.args)
                    result = jsontext.as_text(call.result)
                    scratchpad.append(f"[{role.name}] {call.name}({args}): {result}")
                scratchpad.append(f"[{role.name}] {said.text}")
        if not said.text.strip():
            raise CallFailed("the model ended without an answer")
        return said.text

    async def _step(
        self, messages: list[chat.Message], toolbox: Toolbox, answer: Answer, role: Role | None
    ) -> chat.Completion:
        """Call the model once and run the tools that it asks for. Adds both to the conversation and the trajectory."""
        started = time.perf_counter()
        answer.usage.append(Usage())  # It stays so if the call fails.
        said = await self.server.complete(messages, max_tokens=self.settings.max_tokens, tools=toolbox.offered)
        answer.usage[-1:] = said.usage or [Usage()]
        step: dict[str, Any] = said.model_dump(include={"text", "stop", "input_tokens", "output_tokens"})
        step |= {"seconds": round(time.perf_counter() - started, 3), "tool_calls": []}
        answer.steps.append(step)
        answer.model = said.model
        if role:
            step["role"] = role.name
        if said.stop == "length":
            if self.server.is_full(said):
                raise self.server.overflow()
            limit = self.settings.max_tokens
            if (said.output_tokens or limit) < limit:
                raise CallFailed(f"the reply was cut off at {said.output_tokens:,} tokens: the context may be full")
            raise CallFailed(f"the reply was cut off at {limit:,} tokens. Raise agent.max_tokens")
        messages.append(said.message)
        for request in said.tool_calls:
            call = await toolbox.run(request)
            step["tool_calls"].append(call.model_dump())
            messages.append({"role": "tool", "tool_call_id": request.id, "content": jsontext.as_text(call.result)})
        return said


def _first_messages(
    case: Case, asked: Messages, prompts: list[str | None], scratchpad: list[str]
) -> list[chat.Message]:
    # Many chat templates take one system message at most, and no tool result without its call.
    prompts = [*prompts, *(jsontext.as_text(turn.content) for turn in case.history if turn.role == "system")]
    messages = [{"role": "system", "content": "\n\n".join(filter(None, prompts))}] if any(prompts) else []
    for turn in asked:
        text = jsontext.as_text(turn["content"])
        if turn["role"] == "tool":
            messages.append({"role": "user", "content": f"A tool returned: {text}"})
        elif turn["role"] != "system":
            messages.append({"role": turn["role"], "content": text})
    if scratchpad:
        messages[-1]["content"] += "\n\nShared scratchpad so far:\n" + "\n".join(scratchpad)
    return messages
