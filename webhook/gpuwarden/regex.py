"""Regular expressions for module-level constants. A run uses few of them, and compiling all would slow its start."""

import re
from typing import Any, AnyStr, cast


class _CompiledAtFirstUse:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)  # so the next call goes straight to the compiled pattern
        return value


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """As `re.compile`. Call the result's own methods: the functions of `re` do not take it."""
    return cast("re.Pattern[AnyStr]", _CompiledAtFirstUse(pattern, flags))
