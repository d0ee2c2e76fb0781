"""What differs between two texts, in time that grows no faster than the file.

difflib is quadratic, so a long file is cut at lines whose new place we know, and compared piece by piece.
"""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

from msgspec import Struct

from gpuwarden.regex import regex

_LINE = regex(r"[^\n]*\n|[^\n]+")
_LINES_IN_A_PIECE = 1000


class Landmark(Struct, frozen=True):
    """The offset of one place in a text, before the fixes and after. It tells the diff where the two texts line up."""

    before: int
    after: int


class Splice(Struct, frozen=True):
    """New text for the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def landmarks_in(text: str) -> list[Landmark]:
    """A landmark at the start of each line of a text that has not changed yet."""
    return [Landmark(line.start(), line.start()) for line in _LINE.finditer(text)]


def unified_diff(name: str, before: str, after: str, landmarks: Iterable[Landmark]) -> str:
    old, new = _LINE.findall(before), _LINE.findall(after)
    lines = []
    for hunk in _Piecewise(old, new, landmarks).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        lines.append(f"@@ -{_range(old_start, old_end)} +{_range(new_start, new_end)} @@\n")
        for tag, old_start, old_end, new_start, new_end in hunk:
            lines += [(" " if tag == "equal" else "-") + line for line in old[old_start:old_end]]
            if tag != "equal":
                lines += ["+" + line for line in new[new_start:new_end]]
    body = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return body and f"--- {name}\n+++ {name}\n{body}"


def splices_between(before: str, after: str, landmarks: Iterable[Landmark]) -> Iterator[Splice]:
    """The splices that turn one text into the other, in order, each cut down to the characters that differ."""
    old, new = _LINE.findall(before), _LINE.findall(after)
    starts = list(accumulate(map(len, old), initial=0))
    for tag, old_start, old_end, new_start, new_end in _Piecewise(old, new, landmarks).get_opcodes():
        if tag != "equal":
            yield _trimmed(starts[old_start], "".join(old[old_start:old_end]), "".join(new[new_start:new_end]))


def _trimmed(start: int, old: str, new: str) -> Splice:
    """A splice without the start and end that both texts share. A CRLF stays whole: editors cannot split one."""
    head = len(old[: _shared(old, new)].removesuffix("\r"))
    tail = _shared(old[head:][::-1], new[head:][::-1])
    if tail and any(text[: len(text) - tail + 1].endswith("\r\n") for text in (old, new)):
        tail -= 1
    return Splice(start + head, start + len(old) - tail, new[head : len(new) - tail])


def _shared(one: str, other: str) -> int:
    """How many characters both begin with."""
    differing = (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))


def _range(start: int, end: int) -> str:
    """A span of lines as a hunk's header writes it."""
    length = end - start
    return str(end) if length == 1 else f"{start + 1 if length else start},{length}"


class _Piecewise(difflib.SequenceMatcher[str]):
    """A matcher that compares lines one piece at a time, cutting both texts at landmarks."""

    def __init__(self, old: Sequence[str], new: Sequence[str], landmarks: Iterable[Landmark]) -> None:
        super().__init__()
        self._old, self._new, self._landmarks = old, new, landmarks

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks = [difflib.Match(0, 0, 0)]
        for (old_start, new_start), (old_end, new_end) in pairwise(self._cuts()):
            piece = difflib.SequenceMatcher(None, self._old[old_start:old_end], self._new[new_start:new_end])
            for old_at, new_at, size in piece.get_matching_blocks():
                block, last = difflib.Match(old_start + old_at, new_start + new_at, size), blocks[-1]
                if (last.a + last.size, last.b + last.size) == (block.a, block.b):  # it goes on across a cut
                    blocks[-1] = last._replace(size=last.size + size)
                elif size:
                    blocks.append(block)
        return [*blocks, difflib.Match(len(self._old), len(self._new), 0)]

    def _cuts(self) -> Iterator[tuple[int, int]]:
        """Where to cut, as pairs of an old line number and a new one, from the start of both texts to the end."""
        old_numbers, new_numbers = _numbers_by_offset(self._old), _numbers_by_offset(self._new)
        yield 0, 0
        last_old = last_new = 0
        for landmark in self._landmarks:
            if landmark.after not in new_numbers or old_numbers.get(landmark.before, 0) < last_old + _LINES_IN_A_PIECE:
                continue
            old_at, new_at = old_numbers[landmark.before], new_numbers[landmark.after]
            # Cut right after a change: difflib overlooks common lines at a piece's end, though not at its start.
            while old_at > last_old and new_at > last_new and self._old[old_at - 1] == self._new[new_at - 1]:
                old_at, new_at = old_at - 1, new_at - 1
            yield old_at, new_at
            last_old, last_new = old_numbers[landmark.before], new_numbers[landmark.after]
        yield len(self._old), len(self._new)


def _numbers_by_offset(lines: Sequence[str]) -> dict[int, int]:
    return {offset: number for number, offset in enumerate(accumulate(map(len, lines), initial=0))}
