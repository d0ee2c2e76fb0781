"""Places in a Source, as the editor counts them."""

import re
from bisect import bisect_left
from itertools import accumulate

from lsprotocol import types
from pygls.workspace import PositionCodec

from gpuwarden.documents.source import Source

_NOT_ASCII = re.compile(r"[^\0-\x7f]")


class Positions:
    """pygls's own conversions also end a line at U+2028 and at a form feed, which the protocol does not."""

    def __init__(self, source: Source, codec: PositionCodec, *, has_mark: bool) -> None:
        """`has_mark` says that the editor's text begins with a byte order mark, which a Source leaves out."""
        self._source = source
        self._mark_units = codec.client_num_units("\ufeff") if has_mark else 0
        self._wide = [match.start() for match in _NOT_ASCII.finditer(source.text)]
        self._extra_units = list(
            accumulate((codec.client_num_units(source.text[at]) - 1 for at in self._wide), initial=0)
        )

    def span(self, start: int, end: int) -> types.Range:
        return types.Range(self._position(start), self._position(end))

    def of_line(self, number: int) -> types.Range:
        """Without its indentation."""
        line, start = self._source.line(number).rstrip(), self._source.offset(number, 1)
        return self.span(start + len(line) - len(line.lstrip()), start + len(line))

    def _position(self, offset: int) -> types.Position:
        line, column = self._source.position(offset)
        units = self._units_before(offset) - self._units_before(offset - column + 1)
        return types.Position(line - 1, units + (self._mark_units if line == 1 else 0))

    def _units_before(self, offset: int) -> int:
        return offset + self._extra_units[bisect_left(self._wide, offset)]


def touch(one: types.Range, other: types.Range) -> bool:
    return one.start <= other.end and other.start <= one.end
