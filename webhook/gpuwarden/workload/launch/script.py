"""Finds the simple commands of a shell script, and whether each is sure to run."""

from collections.abc import Iterator

from msgspec import Struct

from gpuwarden.workload.launch.tokens import Budget, tokens
from gpuwarden.workload.launch.words import Passage, Word

_BRANCHES = frozenset(("if", "while", "until", "for", "select", "case"))
_ENDS = frozenset(("fi", "done", "esac", "}"))
_FILLERS = frozenset(("then", "elif", "else", "do", "!"))
_HEADINGS = frozenset(("for", "select", "case", "function"))  # the words after these are no command
_KEYWORDS = _BRANCHES | _ENDS | _FILLERS | _HEADINGS | {"{"}
_TESTS = frozenset(("[", "[[", "test"))


class Statement(Struct, frozen=True):
    words: list[Word]
    conditional: bool  # in a branch, a loop or a function, or after || or a test's &&
    in_subshell: bool  # what it assigns is lost at the closing bracket


class _Block(Struct, frozen=True):
    conditional: bool
    in_subshell: bool


def statements(passage: Passage, budget: Budget) -> Iterator[Statement]:
    """Raises UnreadableError after those that could be read."""
    parser = _Parser()
    for token in tokens(passage, budget):
        if isinstance(token, Word):
            parser.add(token)
        elif statement := parser.operate(token):
            yield statement
    if statement := parser.finish():
        yield statement


class _Parser:
    def __init__(self) -> None:
        self._blocks = [_Block(conditional=False, in_subshell=False)]
        self._words: list[Word] = []
        self._heading = ""  # a keyword whose words are being passed over, or "pattern" for one of a case
        self._guarded = False  # the next command or block may not run, whatever it stands in

    def add(self, word: Word) -> None:
        text = word.text
        if self._words or not (self._heading or text in _KEYWORDS):
            self._words.append(word)
        elif self._heading == "function":
            self._heading, self._guarded = "", True
        elif self._heading == "case" and text == "in":
            self._heading = "pattern"
        elif not self._heading or (self._heading, text) == ("pattern", "esac"):
            self._heading = text if text in _HEADINGS else ""
            if text in _ENDS:
                self._close()
            elif text in _BRANCHES or text == "{":
                self._open(text)

    def operate(self, operator: str) -> Statement | None:
        words = self._words
        if self._heading in ("case", "pattern"):
            self._heading = "" if operator == ")" else self._heading
            return None
        if words and words[0].text == "[[" and words[-1].text != "]]":
            return None  # its operators are the test's own
        self._heading = "pattern" if operator in (";;", ";&", ";;&") else ""
        if operator == "(":
            self._guarded = self._guarded or bool(words)  # name() starts a function
            self._words = []
            self._open("(")
            return None
        statement = self.finish()
        if operator == ")":
            guarded = self._guarded and statement is None  # the function's body is yet to come
            self._close()
            self._guarded = guarded
        elif operator == "||" or (operator == "&&" and words and _is_test(words[0])):
            self._guarded = True
        elif operator in (";", "&") or (operator == "\n" and statement):
            self._guarded = False
        return statement

    def finish(self) -> Statement | None:
        words, self._words, block = self._words, [], self._blocks[-1]
        return Statement(words, block.conditional or self._guarded, block.in_subshell) if words else None

    def _open(self, opener: str) -> None:
        outer = self._blocks[-1]
        conditional = outer.conditional or self._guarded or opener in _BRANCHES
        self._blocks.append(_Block(conditional, outer.in_subshell or opener == "("))

    def _close(self) -> None:
        self._guarded = False
        if len(self._blocks) > 1:
            self._blocks.pop()


def _is_test(word: Word) -> bool:
    return word.text in _TESTS or word.text.startswith("((")
