"""One JSON object a line on standard error."""

import contextlib
import logging
import os
import time
import traceback
from pathlib import Path

import msgspec

_encode = msgspec.json.Encoder(enc_hook=str).encode


def log(event: str, level: str = "info", **fields: object) -> None:
    # One write, so that lines of several workers never mix; `logging` would cost a tenth of a review.
    record = {"time": round(time.time(), 3), "level": level, "event": event, **fields}
    with contextlib.suppress(OSError, UnicodeEncodeError):
        os.write(2, _encode(record) + b"\n")


def log_crash(event: str, error: BaseException, **fields: object) -> None:
    """The type and the place, without the exception's text, which may quote the object."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    stack = [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames]
    log(event, "error", error=type(error).__name__, stack=stack, **fields)


class JsonHandler(logging.Handler):
    """Brings the libraries' own messages into the same form."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            log_crash(record.name, record.exc_info[1])
        else:
            log(record.name, record.levelname.lower(), message=record.getMessage())
