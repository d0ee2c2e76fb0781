"""Picks out and measures the parts of a value that a CEL expression reads.

The library converts all that it is given, which for a whole pod takes many times longer than evaluating.
"""

from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import astuple

from gpuwarden.json_values import Json
from gpuwarden.wording import encodable

CHARACTERS_PER_STEP = 8
LARGEST_INT = 2**63 - 1


class InputSize(Struct, frozen=True, gc=False):
    """How large one value is."""

    steps: int  # to visit all of it
    length: int  # its own members
    widest: int  # the most members at any depth
    text: int  # the characters of its longest string


SCALAR = InputSize(1, 0, 0, 0)


class InputPart(Struct, eq=False):
    """A place in the variables that an expression reads."""

    fields: dict[str, "InputPart"] = field(default_factory=dict)
    # A list's items or a map's keys, if the expression counts them or loops over them.
    members: "InputPart | None" = None
    whole: bool = False


def pick(value: Json, part: InputPart) -> Json:
    """The value without what the expression does not read."""
    if part.whole:
        return value
    if isinstance(value, dict):
        picked = dict.fromkeys(value, "") if part.members else {}
        for name, inner in part.fields.items():
            if name in value:
                picked[name] = value[name] if inner.whole else pick(value[name], inner)
        return picked
    if isinstance(value, (list, tuple)):
        return [pick(item, part.members) for item in value] if part.members else []
    return value


def representable(value: Json) -> Json:
    """The value without what the library cannot hold: a NUL, half a surrogate pair, an integer of over 64 bits."""
    if isinstance(value, str):
        return encodable(value).replace("\0", "\ufffd")
    if isinstance(value, dict):
        return {representable(str(key)): representable(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(representable, value))
    if value is None or isinstance(value, bool):
        return value
    return max(-LARGEST_INT - 1, min(value, LARGEST_INT)) if isinstance(value, int) else float(value)


def measure(value: Json, part: InputPart | None, sizes: dict[InputPart, InputSize]) -> InputSize:
    """The size of the value. The largest value met at each part is noted in `sizes`."""
    size, members = SCALAR, part.members if part else None
    if isinstance(value, str):
        size = text_size(len(value))
    elif isinstance(value, list):
        size = collection_size(len(value), [measure(item, members, sizes) for item in value])
    elif isinstance(value, dict):
        fields = part.fields if part else {}
        keys = [measure(key, members, sizes) for key in value]
        size = collection_size(len(value), keys + [measure(value[key], fields.get(key), sizes) for key in value])
    if part:
        sizes[part] = largest(sizes.get(part, size), size)
    return size


def text_size(characters: int) -> InputSize:
    return InputSize(1 + characters // CHARACTERS_PER_STEP, 0, 0, characters)


def collection_size(length: int, members: Iterable[InputSize]) -> InputSize:
    steps, _, widest, text = zip(*map(astuple, (SCALAR, *members)), strict=True)
    return InputSize(sum(steps), length, max(length, *widest), max(text))


def largest(one: InputSize, other: InputSize) -> InputSize:
    return InputSize(
        max(one.steps, other.steps),
        max(one.length, other.length),
        max(one.widest, other.widest),
        max(one.text, other.text),
    )
