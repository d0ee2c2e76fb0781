"""What is wrong with a user's input, and where."""

from msgspec import Struct

from gpuwarden.wording import printable


class Problem(Struct, frozen=True):
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return printable(f"{place}: {self.message}")


class UserError(Exception):
    """Something the user can mend. Shown as its text, never as a traceback."""


class InputError(UserError):
    """Files that cannot be used, with every problem found in them."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class ParseError(Exception):
    """A fault at a character offset of the text being parsed."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset
