"""How enforcement, modes and options differ, once each side's layers are laid over the defaults."""

from collections.abc import Iterator, Sequence
from datetime import date
from operator import attrgetter

from msgspec.structs import fields, replace

from gpuwarden.documents.typed import Loosens, loosening_of
from gpuwarden.json_values import Json
from gpuwarden.policy.changes.change import SettingChange, plain
from gpuwarden.policy.changes.places import EVERYWHERE, LayerIndex, Place, Places
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.layer import Layer
from gpuwarden.policy.settings import Settings
from gpuwarden.rules.loosening import if_narrowed, never, perhaps
from gpuwarden.rules.registry import COMMON_KEYS, Setting

# How strict each mode and each enforcement is. A fix admits no more faults than a denial does.
_STRICTNESS = {"off": 0, "audit": 1, "warn": 2, "fix": 3, "deny": 3, "enforce": 3}
_OF_CUSTOM_RULE: dict[str, Loosens] = {
    "expression": perhaps,
    "kinds": if_narrowed,
    "subject": perhaps,
    "message": never,
    "remedy": never,
}


class RuleComparison:
    """Compares the rules' settings under two policies, in each place that their layers tell apart."""

    def __init__(self, old: Policy, new: Policy, today: date) -> None:
        sides = [
            [each for each in side.layers if _sets_rules(each) and not each.has_lapsed(today)] for side in (old, new)
        ]
        before, after = ({layer.name: layer.spec for layer in side} for side in sides)
        self._changed = {name for name in before | after if before.get(name) != after.get(name)}
        self._old, self._new = map(LayerIndex, sides)
        layers = [layer for side in sides for layer in side]
        self.places = Places(layers, (layer for layer in layers if layer.name in self._changed))

    def changes(self) -> list[SettingChange]:
        """Each change once, with the widest places in which it holds."""
        found: dict[Place, list[SettingChange]] = {}
        told: dict[tuple[object, ...], tuple[SettingChange, list[str]]] = {}
        for place in (*self.places.single, *self.places.overlaps):
            found[place] = self._changes_in(place)
            if not found[place]:
                continue
            # Two selectors may never meet in the cluster, so their overlap is told only if it shows more.
            gist = attrgetter("direction_key" if place in self.places.overlaps else "values_key")
            known = {(gist(each), each.after) for wider in self.places.around(place) for each in found.get(wider, ())}
            for change in found[place]:
                if known.isdisjoint([(gist(change), None), (gist(change), change.after)]):
                    _, where = told.setdefault((change.values_key, change.policy, change.after), (change, []))
                    where += [str(place)] * (place != EVERYWHERE)
        return [replace(change, where=tuple(where)) for change, where in told.values()]

    def _changes_in(self, place: Place) -> list[SettingChange]:
        """What differs there today, and what comes to differ as each layer expires."""
        old, new = self._old.at(place), self._new.at(place)
        last_days = {layer.spec.expires for layer in (*old, *new) if layer.spec.expires}
        found: dict[tuple[object, ...], SettingChange] = {}
        for day in (None, *sorted(last_days - {date.max})):
            for change in self._differences(_outlasting(old, day), _outlasting(new, day)):
                found.setdefault(change.values_key, replace(change, after=day))
        return list(found.values())

    def _differences(self, old: Sequence[Layer], new: Sequence[Layer]) -> Iterator[SettingChange]:
        changed = [layer for layer in (*old, *new) if layer.name in self._changed]
        if not changed:
            return
        before, after = Settings(old, (), None), Settings(new, (), None)
        if before.enforcement != after.enforcement:
            cause = next(layer.name for layer in reversed(changed) if layer.spec.enforcement)
            loosens = _is_laxer(before.enforcement, after.enforcement)
            yield SettingChange("enforcement", before.enforcement, after.enforcement, loosens, policy=cause)
        causes: dict[str, list[Layer]] = {}
        for layer in changed:
            for rule_id in (*layer.rules, *(rule.id for rule in layer.custom_rules)):
                causes.setdefault(rule_id, []).append(layer)
        for rule_id in sorted(causes):
            for change in _of_rule(before.rules.get(rule_id), after.rules.get(rule_id)):
                yield replace(change, rule=rule_id, policy=_cause(change, rule_id, causes[rule_id]))


def _sets_rules(layer: Layer) -> bool:
    return bool(layer.rules or layer.custom_rules or layer.spec.enforcement)


def _outlasting(layers: Sequence[Layer], day: date | None) -> list[Layer]:
    return [layer for layer in layers if day is None or layer.last_day > day]


def _is_laxer(old: str, new: str) -> bool:
    return _STRICTNESS[new] < _STRICTNESS[old]


def _cause(change: SettingChange, rule_id: str, changed: Sequence[Layer]) -> str:
    """The last of the changed layers that writes this very setting, or else the last that names the rule."""

    def writes_it(layer: Layer) -> bool:
        written = layer.spec.rules.get(rule_id)
        keys = written if isinstance(written, dict) else ["mode"] * (rule_id in layer.rules)
        return (change.option or change.setting) in keys

    return next(filter(writes_it, reversed(changed)), changed[-1]).name


def _of_rule(old: Setting | None, new: Setting | None) -> Iterator[SettingChange]:
    """The changes to one rule's setting. A side is None if it lacks this custom rule, which counts as off."""
    was, now = (each.mode if each else "off" for each in (old, new))
    if was != now:
        yield SettingChange("mode", was, now, _is_laxer(was, now))
    if not (old and new):
        before, after = (_definition(each, "expression") for each in (old, new))
        if before != after:
            yield SettingChange("expression", before, after, was != "off")
        return
    for change in _of_options(old, new):
        if change.old != change.new:
            yield replace(change, loosens=False) if was == "off" else change


def _of_options(old: Setting, new: Setting) -> Iterator[SettingChange]:
    """Each part of a rule's setting apart from its mode, changed or not."""
    options = new.rule.options
    for field in fields(options) if old.options != new.options else ():
        if field.name not in COMMON_KEYS:
            before, after = (plain(getattr(each.options, field.name)) for each in (old, new))
            loosens = loosening_of(options).get(field.encode_name, never)
            yield SettingChange("option", before, after, loosens(before, after), option=field.encode_name)
    if new.rule.definition:
        for name, loosens in _OF_CUSTOM_RULE.items():
            before, after = _definition(old, name), _definition(new, name)
            yield SettingChange(name, before, after, loosens(before, after))
    yield SettingChange("quiet", old.quiet, new.quiet, loosens=False)
    yield SettingChange("help", old.help or None, new.help or None, loosens=False)


def _definition(setting: Setting | None, name: str) -> Json:
    value = plain(getattr(setting.rule.definition, name)) if setting else None
    return value.strip() if isinstance(value, str) else value
