"""Dotted paths with wildcards, in which `*` is every value of a map and `[]` every item of a list."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from gpuwarden.json_values import JsonMap, KeyPath, as_list, as_map, dig

HERE = "."  # the empty path: the place where the search starts
_WILDCARDS = {"[]": int, "*": str}


@lru_cache(maxsize=1024)
def steps_of(pattern: str) -> tuple[str, ...]:
    """The pattern's keys and wildcards. The name of a label or an annotation is one key, dots and all."""
    for field in (".labels.", ".annotations."):
        before, found, name = pattern.partition(field)
        if found and "/" in name:
            return (*steps_of(before), field.strip("."), name)
    return () if pattern in ("", HERE) else tuple(pattern.replace("[*]", "[]").replace("[]", ".[]").split("."))


def up_to_last_wildcard(pattern: str) -> tuple[str, ...]:
    steps = steps_of(pattern)
    return steps[: max((at + 1 for at, step in enumerate(steps) if step in _WILDCARDS), default=0)]


def leads_into(steps: tuple[str, ...], path: KeyPath) -> bool:
    """Whether the path begins with these steps."""
    return len(steps) <= len(path) and all(
        step == key or type(key) is _WILDCARDS.get(step) for step, key in zip(steps, path, strict=False)
    )


def matches(pattern: str, path: KeyPath) -> bool:
    return len(steps_of(pattern)) == len(path) and leads_into(steps_of(pattern), path)


def fill_wildcards(pattern: str, beside: KeyPath) -> KeyPath:
    """The pattern as a path, with each wildcard taking the step that `beside` has in its place."""
    return tuple(beside[at] if step in _WILDCARDS else step for at, step in enumerate(steps_of(pattern)))


def expand(obj: JsonMap, patterns: Iterable[str], base: KeyPath = (), of_type: type | None = dict) -> Iterator[KeyPath]:
    """The paths at which the patterns lead to a value of this type, or with None, to any value but null."""
    for pattern in patterns:
        found = [(base, dig(obj, base))]
        for step in steps_of(pattern):
            if step == "[]":
                found = [((*path, at), item) for path, value in found for at, item in enumerate(as_list(value))]
            elif step == "*":
                found = [((*path, key), item) for path, value in found for key, item in as_map(value).items()]
            else:
                found = [((*path, step), value[step]) for path, value in found if step in as_map(value)]
        yield from (path for path, value in found if value is not None and of_type in (None, type(value)))
