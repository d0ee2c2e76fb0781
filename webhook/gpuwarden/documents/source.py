"""A file's text, however it was saved."""

import codecs
import json
import os
import stat
from bisect import bisect_right
from pathlib import Path

from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.lazy import lazy
from gpuwarden.limits import MAX_FILE_BYTES, MIB
from gpuwarden.regex import regex

BYTE_ORDER_MARK = "\ufeff"
LINE_BREAK = regex(r"\r\n|\r|\n")


class Source:
    """Decoded text that can be encoded back to the same bytes."""

    def __init__(self, name: str, text: str, encoding: str = "utf-8", mark: str = "") -> None:
        self.name = name
        self.text = text
        self._encoding = encoding
        self._mark = mark

    @classmethod
    def decode(cls, name: str, data: bytes, limit: int = MAX_FILE_BYTES) -> "Source":
        _check_size(name, len(data), limit)
        encoding = encoding_of(data)
        try:
            text = data.decode(encoding, _error_handling(encoding))
        except UnicodeDecodeError as error:
            raise InputError(Problem(name, None, f"is not valid {encoding}: {error.reason}")) from None
        if "\0" in text:
            raise InputError(Problem(name, None, "is a binary file, not text"))
        mark = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
        return cls(name, text.removeprefix(mark), encoding, mark)

    @classmethod
    def read(cls, path: str | Path, limit: int = MAX_FILE_BYTES) -> "Source":
        return cls.decode(str(path), read_bytes(path, limit), limit)

    def encode(self, text: str) -> bytes:
        return (self._mark + text).encode(self._encoding, _error_handling(self._encoding))

    @lazy
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_BREAK.finditer(self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """Line and column, both from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def column(self, offset: int) -> int:
        """How many characters stand before the offset on its line."""
        return self.position(offset)[1] - 1

    def offset(self, line: int, column: int) -> int:
        """The reverse of `position`."""
        return self._line_starts[line - 1] + column - 1

    def line(self, number: int, first: int = 0, last: int = 1 << 30) -> str:
        """A line, or its characters from `first` up to `last`."""
        starts = self._line_starts
        start, end = starts[number - 1], starts[number] if number < len(starts) else len(self.text)
        return self.text[start + first : min(start + last, end)].rstrip("\r\n")

    def problem(self, offset: int, message: str) -> Problem:
        last_character = max(len(self.text) - 1, 0)
        return Problem(self.name, self.position(min(offset, last_character))[0], message)


def read_bytes(path: str | Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with open(path, "rb") as file:  # noqa: PTH123 - making a Path takes as long as the reading
            status = os.fstat(file.fileno())
            _check_size(str(path), status.st_size, limit)
            return file.read() if stat.S_ISREG(status.st_mode) else file.read(limit + 1)
    except OSError as error:
        raise InputError(Problem(str(path), None, f"cannot be read: {error.strerror}")) from None


def write_atomically(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Replace a file so that readers see the old content or the new, never a part. Under root, it keeps its owner."""
    import tempfile

    handle, scratch = tempfile.mkstemp(dir=path.parent, prefix=".gpuwarden-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        if path.exists() and hasattr(os, "geteuid") and os.geteuid() == 0:
            os.chown(scratch, path.stat().st_uid, path.stat().st_gid)
        Path(scratch).chmod(mode)
        Path(scratch).replace(path)
    finally:
        Path(scratch).unlink(missing_ok=True)


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(Problem(name, None, f"is larger than the limit of {limit // MIB} MiB"))


def encoding_of(data: bytes) -> str:
    """The encoding, which YAML detects as JSON does. It names the byte order, so that the same is written back."""
    encoding = json.detect_encoding(data).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return encoding + ("-le" if data.startswith(codecs.BOM_LE) else "-be")
    return encoding


def _error_handling(encoding: str) -> str:
    # kubectl accepts a stray Latin-1 byte in a comment, and a fix must write it back.
    return "surrogateescape" if encoding == "utf-8" else "strict"
