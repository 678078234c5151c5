"""Show a running command's output a part at a time.

Each read gives what is new on stdout and then on stderr. An offset counts the bytes of all reads in that order.
"""

from bisect import bisect_right

from shellkeep.errors import InvalidRequest
from shellkeep.output.budget import REPLY_CHARS
from shellkeep.output.excerpt import fit_both
from shellkeep.output.flow import Flow


class Cursor:
    def __init__(self, flows: list[Flow]) -> None:
        self._flows = flows
        self._marks = [(0, 0)]  # how far each read got in the two streams
        self._shown = ["", ""]  # the unfinished lines that the last read showed

    def read(self, offset: int | None) -> tuple[str, int, bool]:
        """The text, the offset that follows it, and whether it was cut."""
        if offset is not None and offset < 0:
            raise InvalidRequest("offset is a position in the output. Give 0 for the start, or an earlier next_offset.")
        positions = self._marks[-1]
        if (now := (self._flows[0].log.size, self._flows[1].log.size)) != positions:
            self._marks.append(now)
        if offset is not None:
            positions, self._shown = self._positions(offset), ["", ""]
        excerpts = []
        for index, flow in enumerate(self._flows):
            unfinished, shown = flow.unfinished(), self._shown[index]
            excerpt = flow.since(positions[index], unfinished)
            if excerpt.end is None and shown.startswith(excerpt.start):
                excerpt, unfinished = excerpt._replace(start=""), shown if now[index] == positions[index] else ""
            excerpts.append(excerpt._replace(start=excerpt.start.removeprefix(shown)))
            self._shown[index] = unfinished
            flow.highlights.renew()
        out, err = fit_both(excerpts[0], excerpts[1], REPLY_CHARS - all(excerpt.wanted() for excerpt in excerpts))
        between = "\n" if out.text and err.text and not out.text.endswith("\n") else ""
        return out.text + between + err.text, sum(now), out.cut or err.cut

    def _positions(self, offset: int) -> tuple[int, int]:
        index = bisect_right(self._marks, offset, key=sum) - 1
        if index == len(self._marks) - 1:
            return self._marks[index]
        err, next_out = self._marks[index][1], self._marks[index + 1][0]
        out = min(next_out, offset - err)
        return out, offset - out
