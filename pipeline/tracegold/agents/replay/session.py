"""One attempt under replay: the calls that the agent posts, set against those that it reports."""

from tracegold.agents.replay.results import RecordedResults
from tracegold.cases.model import Case
from tracegold.errors import Unavailable
from tracegold.records import Answer, ToolCall
from tracegold.util.text import one_line
from tracegold.util.tools import is_named


class ReplaySession:
    def __init__(self, case: Case, live_tools: list[str]) -> None:
        self.calls_made = 0
        self.bytes_read = 0
        self._case = case
        self._live_tools = live_tools
        self._recorded = RecordedResults(case.tool_results)
        self._posted: list[list[ToolCall]] = [[]]  # By turn.

    def replays(self, tool: str) -> bool:
        """Whether the case answers for this tool. If not, the agent runs its own."""
        return self._case.answers_tools and not is_named(tool, *self._live_tools)

    def post(self, call: ToolCall) -> None:
        """Record a call, and give it its result if the case answers for its tool."""
        self._posted[-1].append(call)
        if not self.replays(call.name):
            return
        recorded = self._recorded.take(call)
        if recorded:
            call.result = recorded.result
        else:
            self._recorded.mark_missed(call)

    def end_turn(self, reported: list[ToolCall] | None) -> None:
        """Close a turn. Raises Unavailable, before another is sent, if the reply shows that a real tool ran."""
        self._calls_of(len(self._posted) - 1, reported or [])
        self._posted.append([])

    def add_calls_to(self, replies: list[Answer]) -> None:
        """Give each turn's reply its full list of calls. They stay unknown if the agent never posted or reported."""
        for turn, reply in enumerate(replies):
            if any(self._posted) or reply.tool_calls:
                reply.tool_calls = self._calls_of(turn, reply.tool_calls or [])

    def _calls_of(self, turn: int, reported: list[ToolCall]) -> list[ToolCall]:
        """A turn's posted and reported calls, with each call once."""
        posted = self._posted[turn]
        earlier = [call for calls in self._posted[:turn] for call in calls]
        rejected = {position: call for position, call in enumerate(reported) if call.rejected}
        only_reported = {position: call for position, call in enumerate(reported) if not call.rejected}
        only_posted = list(posted)
        pairs = _take_pairs(only_reported, only_posted, by_arguments=True)
        _take_pairs(only_reported, earlier, by_arguments=True)  # Some agents report earlier turns' calls again.
        # A framework may add defaults to the arguments, and a reply may leave them out.
        pairs |= _take_pairs(only_reported, only_posted, by_arguments=False)

        for call in only_reported.values():
            if self.replays(call.name):
                raise Unavailable(
                    f"{self._case.id}: the agent called {one_line(call.name)} without asking replay, so it is using "
                    "its real tools. Have it post each call to $TRACEGOLD_TOOLS (see docs/replay.md), "
                    "or list the tool in agent.live_tools."
                )
        for position, call in pairs.items():
            if not self.replays(call.name):
                call.result = reported[position].result
        only_reported |= rejected
        if only_posted:  # The report is partial, so the order of arrival says more.
            return [*posted, *only_reported.values()]
        return [call for _, call in sorted((pairs | only_reported).items())]


def _take_pairs(reported: dict[int, ToolCall], posted: list[ToolCall], *, by_arguments: bool) -> dict[int, ToolCall]:
    """Remove the calls that both hold from both. Returns the posted ones, by their position in the report."""
    pairs = {}
    for position, call in list(reported.items()):
        for index, other in enumerate(posted):
            if other.name == call.name and (other.args == call.args or not by_arguments):
                pairs[position] = posted.pop(index)
                del reported[position]
                break
    return pairs
