"""Lets an expression spell a GPU model as other rules do: `models` names each one in the expression's own words."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto

from gpuwarden.catalogue.models import Catalogue, Model
from gpuwarden.rules.custom.syntax import Call, Collection, Constant, Loop, Name, Node
from gpuwarden.wording import near_miss, quote


class _Models(Enum):
    LIST = auto()
    ITEM = auto()


# The list `models` or an item of it; the literals that a node is or holds; or None for anything else.
_Value = _Models | frozenset[str] | None


def remedy_for_unknown_model(name: str, known: Iterable[str]) -> str:
    """What to tell a policy's author who names a GPU model that is none of these."""
    meant = near_miss(name, sorted(known))
    return f'did you mean "{meant}"?' if meant else "if it is a real card, add it to spec.models"


class ModelSpellings:
    """The literals that an expression compares with `models`, and how else it uses that list."""

    def __init__(self, tree: Node) -> None:
        self._literals: set[str] = set()
        self._comparisons: list[frozenset[str]] = []  # the literals in each are alternatives: any one would do
        self._reads_text = False  # it does more with a name than compare it with a literal
        self._reads_items = False  # it does more with the list than ask what is in it
        self._visit(tree, {"models": _Models.LIST})

    def names(self, models: Iterable[Model], catalogue: Catalogue) -> list[str]:
        """The value of `models`: for each model the literals that mean it, or else its name in the catalogue."""
        names: list[str] = []
        for model in sorted(models, key=lambda each: (each.name, each.memory)):
            literals = self._needed(model, self._meaning(model, catalogue))
            names += literals if literals and not self._clash(model, literals) else [model.name]
        return list(dict.fromkeys(names))

    def problems(self, catalogue: Catalogue) -> Iterator[str]:
        """Why a literal would never be found in `models`."""
        unused = set(self._literals)
        for model in catalogue.models:
            literals = self._meaning(model, catalogue)
            unused.difference_update(literals)
            if clash := self._clash(model, self._needed(model, literals)):
                yield clash
        for literal in sorted(unused):
            remedy = remedy_for_unknown_model(literal, catalogue.names())
            yield f"{quote(literal)} names no GPU model, so it is never in `models`; {remedy}"

    def _meaning(self, model: Model, catalogue: Catalogue) -> list[str]:
        """The literals that mean the model. A name of the catalogue means only the models that bear it."""
        return [
            each
            for each in sorted(self._literals)
            if each == model.name
            or (model in catalogue.identify(each) and all(other.name != each for other in catalogue.models))
        ]

    def _needed(self, model: Model, literals: list[str]) -> list[str]:
        """One of each set of literals that the expression never tells apart, as in `m in ['a100', 'a100-80gb']`."""
        own_name_last = sorted(literals, key=lambda each: each == model.name)
        return sorted({tuple(each in alike for alike in self._comparisons): each for each in own_name_last}.values())

    def _clash(self, model: Model, literals: list[str]) -> str:
        """Why listing the model by these literals would change the rest of the expression. Empty if it would not."""
        if not (others := [each for each in literals if each != model.name]):
            return ""
        if self._reads_text:
            reason = "the names in `models` are also read as text"
            return f'{quote(others[0])} cannot match, as {reason}; write "{model.name}"'
        if self._reads_items and len(literals) > 1:
            return f"{quote(literals[0])} and {quote(literals[1])} can mean the same GPU model; spell it one way"
        return ""

    def _visit(self, node: Node, scope: Mapping[str, _Value]) -> _Value:
        match node:
            case Constant(text):
                return None if text is None else frozenset([text])
            case Name(name):
                return scope.get(name)
            case Collection(members, is_map):
                values = [self._visit(member, scope) for member in members]
                literals = [each for each in values if isinstance(each, frozenset)]
                if is_map or len(literals) < len(values):
                    self._note_other_use(values)
                    return None
                return frozenset().union(*literals)
            case Loop():
                over = self._visit(node.over, scope)
                self._reads_items |= over is _Models.LIST
                inner = {**scope, node.variable: _Models.ITEM if isinstance(over, _Models) else over}
                inner[node.accumulator] = None
                self._note_other_use([self._visit(each, inner) for each in (node.start, node.step, node.result)])
                return None
        return self._call(node, [self._visit(argument, scope) for argument in node.arguments])

    def _call(self, call: Call, values: list[_Value]) -> _Value:
        literals = [each for each in values if isinstance(each, frozenset)]
        if not any(isinstance(each, _Models) for each in values):
            return None
        self._reads_items |= call.function != "@in"
        if call.function in ("@in", "_==_", "_!=_") and literals:
            self._literals |= literals[0]
            is_one_of = call.function == "@in" and values[0] is _Models.ITEM
            self._comparisons += literals[:1] if is_one_of else [frozenset([each]) for each in literals[0]]
        elif call.function == "_[_]" and values[0] is _Models.LIST:
            return _Models.ITEM
        elif call.function != "size" or values[0] is _Models.ITEM:
            self._note_other_use(values)
        return None

    def _note_other_use(self, values: Iterable[_Value]) -> None:
        """Notes that the expression uses these values in a way that is not tracked, so it may read names as text."""
        self._reads_text |= any(isinstance(each, _Models) for each in values)
