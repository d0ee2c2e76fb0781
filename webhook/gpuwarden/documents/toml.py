"""TOML, as a document like any other."""

import re
import tomllib

from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import Document
from gpuwarden.documents.source import LINE_BREAK, Source
from gpuwarden.json_values import KeyPath
from gpuwarden.limits import TOO_DEEP
from gpuwarden.wording import encodable


class _TomlDocument(Document):
    def problem(self, path: KeyPath, message: str) -> Problem:
        """A problem on the line of a key. tomllib keeps no positions, so the keys are searched for in the text."""
        text = re.sub(r"#[^\r\n]*", lambda comment: " " * len(comment[0]), self.source.text)
        at = 0
        for step in path:
            if found := re.compile(rf"(?<![\w-]){re.escape(str(step))}[\"']?\s*[=.\]]").search(text, at):
                at = found.start()
        return self.source.problem(at, message)


def read_toml(source: Source) -> Document:
    try:
        value = tomllib.loads(LINE_BREAK.sub("\n", encodable(source.text)))
    except RecursionError:
        raise InputError(Problem(source.name, None, TOO_DEEP)) from None
    except ValueError as error:
        line = re.search(r"at line ([0-9]+)", str(error))
        raise InputError(Problem(source.name, int(line[1]) if line else None, f"is not valid TOML: {error}")) from None
    return _TomlDocument(source, 0, len(source.text), False, value)
