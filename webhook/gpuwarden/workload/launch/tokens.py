"""Splits a shell script into words and operators, in one pass and without recursion.

shlex tells neither where a word stands nor whether a $ was quoted, and knows no here-documents.
"""

import math
import re
from collections.abc import Iterator

from gpuwarden.regex import regex
from gpuwarden.workload.launch.words import Passage, Word

_TOKEN = regex(
    r"""(?:[ \t\r]|\\\r?\n)*+(?:\#[^\n]*+)?
    (?: (?P<redirection>(?:[0-9]{1,2}|&)?(?:<<<|<<-?|>>|[<>]&|>\||<>|[<>](?!\()))
      | (?P<operator>;;&?|;&|&&|\|[|&]?|[;&)\n]|\((?!\())
      | (?P<plain>[^ \t\r\n;&|()<>'"`$\\]++(?=[ \t\r\n;&|)]|\Z))
    )?""",
    re.VERBOSE,
)
_UNQUOTED = regex(r"""[^ \t\r\n;&|()<>'"`$\\]+""")
_DOUBLE_QUOTED = regex(r'[^"`$\\]+')
_VARIABLE = regex(r"\$(?:\w+|[@*#?$!-])?")
_NESTING = regex(r"""\\.|\$[({]|(?<=\s)\#|[(){}'"`]""", re.DOTALL)
_CLOSERS = {"$(": ")", "${": "}", "(": ")", '"': '"', "`": "`"}


class UnreadableError(Exception):
    """A quote or a bracket is never closed, or the budget is spent."""


class Budget:
    """The steps of reading that are left. All the scripts of one review share them."""

    __slots__ = ("_steps",)

    def __init__(self, steps: float = math.inf) -> None:
        self._steps = steps

    def spend(self) -> None:
        self._steps -= 1
        if self._steps < 0:
            raise UnreadableError


def tokens(passage: Passage, budget: Budget) -> Iterator[Word | str]:
    """Words, and operators as text. Comments, redirections and here-documents are left out."""
    text, at, redirection = passage.text, 0, ""
    delimiters: list[tuple[str, bool]] = []
    while at < len(text) and (match := _TOKEN.match(text, at)):
        budget.spend()
        at, kind = match.end(), match.lastgroup
        if kind == "redirection":
            redirection = match[kind]
        elif kind == "operator":
            redirection = ""
            yield match[kind]
            if delimiters and match[kind] == "\n":
                at = _after_here_documents(text, at, delimiters, budget)
                delimiters.clear()
        elif kind or at < len(text):
            if kind:
                word = Word(match[kind], passage, match.start(kind))
            else:
                reader = _WordReader(passage, at, budget)
                word, at = reader.read(), reader.at
            if not redirection:
                yield word
            elif redirection.lstrip("0123456789") in ("<<", "<<-"):
                delimiters.append((word.text, redirection.endswith("-")))
            redirection = ""


def _after_here_documents(text: str, at: int, delimiters: list[tuple[str, bool]], budget: Budget) -> int:
    for delimiter, strips_tabs in delimiters:
        while at < len(text):
            budget.spend()
            end = _end_of_line(text, at)
            line, at = text[at:end].rstrip("\r"), end + 1
            if (line.lstrip("\t") if strips_tabs else line) == delimiter:
                break
    return at


def _end_of_line(text: str, at: int) -> int:
    end = text.find("\n", at)
    return len(text) if end < 0 else end


class _WordReader:
    """Reads one word that has quotes, escapes or expansions."""

    def __init__(self, passage: Passage, start: int, budget: Budget) -> None:
        self.at = start
        self._budget = budget
        self._text = passage.text
        self._word = Word("", passage, start)
        self._pieces: list[str] = []
        self._quoted = False

    def read(self) -> Word:
        while self.at < len(self._text) and self._read_piece():
            self._budget.spend()
        if self._quoted:
            raise UnreadableError
        self._word.text = "".join(self._pieces)
        return self._word

    def _read_piece(self) -> bool:
        text, at = self._text, self.at
        char, first = text[at], at == self._word.offset
        if literal := (_DOUBLE_QUOTED if self._quoted else _UNQUOTED).match(text, at):
            self._take(literal[0], literal.end())
        elif char == '"':
            self._quoted, self.at = not self._quoted, at + 1
        elif char == "\\":
            self._read_escape()
        elif char == "'":
            end = _after_single_quotes(text, at + 1)
            # The kubelet, or an outer shell, expands even within these quotes.
            literal_part, dollar, _ = text[at + 1 : end - 1].partition("$")
            self._take(literal_part, at + 1 + len(literal_part))
            if dollar:
                self._take_expansion(end - 1, splits=False)
            self.at = end
        elif char == "`" or (char == "(" and (first or text[at - 1] == "=")):  # also ((sums)) and NAME=(an array)
            self._take_expansion(_after_nested(text, at + 1, char, self._budget), splits=not self._quoted)
        elif text.startswith(("$(", "${"), at) or (first and text.startswith(("<(", ">("), at)):
            opener = "${" if text[at + 1] == "{" else "$("
            self._take_expansion(_after_nested(text, at + 2, opener, self._budget), splits=not self._quoted)
        elif variable := _VARIABLE.match(text, at):
            self._take_expansion(variable.end(), splits=not self._quoted)
        else:
            return False
        return True

    def _read_escape(self) -> None:
        text, at = self._text, self.at
        escaped = "\r\n" if text.startswith("\r\n", at + 1) else text[at + 1 : at + 2]
        kept = "\\" if self._quoted and escaped not in '"`$\\' else ""
        self._take("" if escaped.endswith("\n") else kept + escaped, at + 1 + len(escaped))

    def _take(self, piece: str, end: int) -> None:
        self._pieces.append(piece)
        self.at = end

    def _take_expansion(self, end: int, *, splits: bool) -> None:
        piece, word = self._text[self.at : end], self._word
        if word.unknown_from is None:
            word.unknown_from = sum(map(len, self._pieces))
        if word.unknown_from == 0 and (splits or "@" in piece):  # "$@" and "${list[@]}" split though quoted
            word.splits = True
        self._take(piece, end)


def _after_single_quotes(text: str, at: int) -> int:
    if (end := text.find("'", at)) < 0:
        raise UnreadableError
    return end + 1


def _after_nested(text: str, at: int, opener: str, budget: Budget) -> int:
    closers = [_CLOSERS[opener]]
    while closers:
        budget.spend()
        if not (match := _NESTING.search(text, at)):
            raise UnreadableError
        found, at, closer = match[0], match.end(), closers[-1]
        if found == closer:
            closers.pop()
        elif closer == "`" or (closer == '"' and found in ("'", "(", "#")):
            continue
        elif found == "'":
            at = _after_single_quotes(text, at)
        elif found == "#" and closer == ")":
            at = _end_of_line(text, at)
        elif found in _CLOSERS and (found, closer) != ("(", "}"):
            closers.append(_CLOSERS[found])
    return at
