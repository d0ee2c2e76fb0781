"""What a CEL expression reads, and the most work that it can do on values of given sizes.

The library limits the turns of loops, but not the work in a turn, and cannot be interrupted. So the rest is bounded
before it runs. A step is about what it takes to compare two numbers.
"""

import math
from collections.abc import Callable, Mapping
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.regex import regex
from gpuwarden.rules.custom.inputs import (
    CHARACTERS_PER_STEP,
    SCALAR,
    InputPart,
    InputSize,
    collection_size,
    largest,
    text_size,
)
from gpuwarden.rules.custom.library import PYTHON_FUNCTIONS
from gpuwarden.rules.custom.syntax import Call, Collection, Constant, Loop, Name, Node

MAX_STEPS = 4_000_000
# The library's own limit, over all the loops of one evaluation.
MAX_TURNS = 10_000

_NODE_STEPS = 3
_PYTHON_CALL_STEPS = 100
_PYTHON_ITEM_STEPS = 20
_TIME_ZONE_STEPS = 400
_REGEX_STEPS = 300
_REGEX_INSTRUCTION_STEPS = 10
_UNICODE_CLASS_FACTOR = 300
_MOST_REPEATS = 1_000
_LONGEST_SCALAR_TEXT = 32
_LONGEST_FORMATTED_NUMBER = 330

_SELECTIONS = frozenset({"_[_]", "_[?_]", "_?._", "has"})
_GIVE_AN_ARGUMENT = frozenset({"_?_:_", "dyn", "optional.of", "or", "orValue", "value"})
_SEARCHES = frozenset({"contains", "indexOf", "lastIndexOf", "replace", "split"})
_REPEAT = regex(r"(\)?)\{(?:[0-9]{1,4},)?([0-9]{1,4}),?\}")


class _Value(Struct, frozen=True):
    """All that a node can give: one of these parts of the variables, or something computed of at most this size."""

    parts: frozenset[InputPart] = frozenset()
    computed: InputSize = SCALAR


class Estimate:
    """The most steps that an expression can take. Each part that it reads is added to `variables`."""

    def __init__(self, tree: Node, variables: InputPart, size_of: Callable[[InputPart], InputSize]) -> None:
        self.steps = 0
        self.patterns: list[str | None] = []
        self._variables = variables
        self._size_of = size_of
        self._visit(tree, {}, 1)

    def _visit(self, node: Node, scope: Mapping[str, _Value], runs: int) -> _Value:
        self.steps += runs * _NODE_STEPS
        match node:
            case Constant(text):
                return _Value(computed=text_size(len(text or "")))
            case Name(name):
                return scope.get(name) or self._inside(_Value(frozenset({self._variables})), name.lstrip("."))
            case Collection(members):
                sizes = [self._whole(self._visit(member, scope, runs)) for member in members]
                return _Value(computed=collection_size(len(members), sizes))
            case Loop():
                return self._loop(node, scope, runs)
        return self._call(node, [self._visit(argument, scope, runs) for argument in node.arguments], runs)

    def _loop(self, loop: Loop, scope: Mapping[str, _Value], runs: int) -> _Value:
        over, total = self._visit(loop.over, scope, runs), self._visit(loop.start, scope, runs)
        turns = min(self._size(over).length, MAX_TURNS)
        inner = {**scope, loop.variable: self._inside(over, None), loop.accumulator: total}
        # At least once, so that an expression is seen to be too costly before there is anything to loop over.
        inner_runs = min(runs * max(turns, 1), MAX_TURNS)
        self._visit(loop.condition, inner, inner_runs)
        step = self._size(self._visit(loop.step, inner, inner_runs))
        if step.length and loop.accumulator.startswith("@"):  # `map` and `filter` add one item in a turn
            total = _Value(computed=InputSize(1 + turns * step.steps, turns, max(turns, step.widest), step.text))
        return self._visit(loop.result, {**scope, loop.accumulator: total}, runs)

    def _call(self, call: Call, values: list[_Value], runs: int) -> _Value:
        name, last = call.function, call.arguments[-1] if call.arguments else None
        literal = last.text if isinstance(last, Constant) else None
        if name in _SELECTIONS and isinstance(last, Constant) and (literal is not None or last.is_int):
            selected = self._inside(values[0], literal)
            return _Value() if name == "has" else selected
        parts = frozenset(part for value in values for part in value.parts)
        if name in _GIVE_AN_ARGUMENT:
            return _Value(parts, reduce(largest, (value.computed for value in values)))
        if name == "_+_":
            one, other = map(self._size, values)
            length, text = one.length + other.length, one.text + other.text
            self.steps += runs * (length + text // CHARACTERS_PER_STEP)
            return _Value(
                parts, InputSize(one.steps + other.steps, length, max(length, one.widest, other.widest), text)
            )
        if name == "size":
            self._inside(values[0], None)
            self.steps += runs * (self._size(values[0]).text // CHARACTERS_PER_STEP)
        if name in ("size", "hasValue"):
            return _Value()
        sizes = [self._whole(value) for value in values] or [SCALAR]
        if name == "matches":
            self.patterns.append(literal)
        result = SCALAR if call.gives_number_or_bool and name not in _SELECTIONS else _result_size(name, sizes)
        written = result.length if name in ("split", "optional.unwrap", "unwrapOpt") else 0
        written += 0 if name in _SELECTIONS else result.text // CHARACTERS_PER_STEP
        self.steps += runs * (_reading_steps(name, sizes, literal or "") + written)
        return _Value(computed=result)

    def _inside(self, value: _Value, key: str | None) -> _Value:
        """The value of a field, or with no key, of any member."""
        parts, computed = set(), value.computed
        for part in value.parts:
            if part.whole:
                computed = largest(computed, self._size_of(part))
            elif key is None:
                part.members = part.members or InputPart()
                parts.add(part.members)
            else:
                parts.add(part.fields.setdefault(key, InputPart()))
        return _Value(frozenset(parts), replace(computed, length=computed.widest))

    def _size(self, value: _Value) -> InputSize:
        return reduce(largest, map(self._size_of, value.parts), value.computed)

    def _whole(self, value: _Value) -> InputSize:
        for part in value.parts:
            part.whole = True
        return self._size(value)


def _reading_steps(function: str, sizes: list[InputSize], pattern: str) -> int:
    """The steps that a function takes to read arguments of these sizes."""
    first, last = sizes[0], sizes[-1]
    steps, length, text = first.steps, first.length, first.text
    if function in ("_==_", "_!=_"):
        return min(steps, last.steps)
    if function == "@in":
        return min(last.steps, last.length * steps) + text // CHARACTERS_PER_STEP
    if function in _SELECTIONS:
        return last.text // CHARACTERS_PER_STEP
    if function in ("startsWith", "endsWith"):
        return min(text, last.text) // CHARACTERS_PER_STEP
    if function == "matches":
        return _REGEX_STEPS + _instructions(pattern) * (_REGEX_INSTRUCTION_STEPS + text // CHARACTERS_PER_STEP)
    if function in _SEARCHES:
        return (text + 1) * (sizes[1].text + 1) // CHARACTERS_PER_STEP
    if function in PYTHON_FUNCTIONS:
        return _PYTHON_CALL_STEPS + (_PYTHON_ITEM_STEPS * steps if length else steps)
    reading = length + sum(size.text for size in sizes) // CHARACTERS_PER_STEP
    return reading + (_TIME_ZONE_STEPS if function.startswith("get") else 0)


def _result_size(function: str, sizes: list[InputSize]) -> InputSize:
    length, text = sizes[0].length, sizes[0].text
    match function:
        case "replace":
            return text_size(text + (text + 1) * sizes[2].text)
        case "join":
            return text_size(length * sum(size.text for size in sizes))
        case "format":
            # A clause of seven characters can ask for a thousand decimals.
            return text_size(_LONGEST_FORMATTED_NUMBER * (text + sizes[1].steps))
        case "strings.quote":
            return text_size(2 * text + 2)
        case "split":
            return InputSize(2 * text + 2, text + 1, text + 1, text)
    most = reduce(largest, sizes)
    return InputSize(most.steps, most.widest, most.widest, max(most.text, _LONGEST_SCALAR_TEXT))


def _instructions(pattern: str) -> int:
    """About the size of RE2's program, which spells out each repetition and each range of a Unicode class."""
    repeats = [(bool(of_group), int(count)) for of_group, count in _REPEAT.findall(pattern)]
    size = len(pattern) + sum(3 * count for of_group, count in repeats if not of_group)
    size *= min(math.prod(max(count, 1) for of_group, count in repeats if of_group), _MOST_REPEATS)
    return size * _UNICODE_CLASS_FACTOR if r"\p" in pattern.lower() else size
