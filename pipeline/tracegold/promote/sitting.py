"""What the traces of one `promote` share: the golden set, and an agent that is started once."""

import asyncio
from contextlib import AsyncExitStack

from tracegold import agents
from tracegold.cases import files as case_files
from tracegold.cases.model import Case
from tracegold.config import Config
from tracegold.errors import Problem
from tracegold.records import Answer


class Sitting:
    def __init__(self, config: Config) -> None:
        case_files.target(config)  # If there is nowhere to write, say so before the work.
        self.config, self.cases = config, case_files.existing(config)
        self._runner, self._stack = asyncio.Runner(), AsyncExitStack()  # One loop, which the open agent is tied to.
        self._agent: agents.Agent | None = None

    def ask(self, case: Case) -> Answer:
        try:
            return self._runner.run(self._ask(case))
        except Problem:
            self.stop_agent()
            raise

    async def _ask(self, case: Case) -> Answer:
        self._agent = self._agent or await self._stack.enter_async_context(agents.open_agent(self.config, "promote"))
        await self._agent.reset()
        return await self._agent.ask(case)

    def stop_agent(self) -> None:
        """The next question starts it anew, with its code as it is then."""
        if self._agent:
            self._agent = None
            self._runner.run(self._stack.aclose())

    def close(self) -> None:
        self.stop_agent()
        self._runner.close()
