"""Changes to what holds whatever `match` says: trusted users, limits on exemptions, what policies teach, and pools."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta

from msgspec.structs import replace

from gpuwarden.documents.typed import camel
from gpuwarden.json_values import Json
from gpuwarden.policy.changes.change import SettingChange, plain
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.files import CLUSTER_WIDE, TABLES, USER_LISTS, Table
from gpuwarden.policy.layer import Layer
from gpuwarden.rules.loosening import if_added_to, if_higher


def cluster_wide_changes(old: Policy, new: Policy, today: date) -> Iterator[SettingChange]:
    """What differs today, and what comes to differ as each layer expires."""
    yield from _of_table("pools", Table(), old.declared_pools, new.declared_pools)
    old, new = (Policy(filter(_is_cluster_wide, side.layers)) for side in (old, new))
    last_days = {layer.spec.expires for layer in (*old.layers, *new.layers) if layer.spec.expires}
    found = {each.values_key: each for each in _differences(old.on(today), new.on(today))}
    for last_day in sorted(day for day in last_days if today <= day < date.max):
        next_day = last_day + timedelta(days=1)
        for change in _differences(old.on(next_day), new.on(next_day)):
            found.setdefault(change.values_key, replace(change, after=last_day))
    yield from found.values()


def _is_cluster_wide(layer: Layer) -> bool:
    return any(getattr(layer.spec, field) for field in ("exemption_limits", *CLUSTER_WIDE))


def _differences(old: Policy, new: Policy) -> Iterator[SettingChange]:
    cause = _sole_cause("exemption_limits", old, new)
    yield from (replace(each, policy=cause) for each in _of_limits(old, new))
    for field in USER_LISTS:
        was, now = (sorted(getattr(side, field).plain) for side in (old, new))
        if was != now:
            yield SettingChange(camel(field), was, now, if_added_to(was, now), policy=_sole_cause(field, old, new))
    for field, table in TABLES.items():
        entries = ([each for layer in side.layers for each in getattr(layer.spec, field)] for side in (old, new))
        cause = _sole_cause(field, old, new)
        yield from (replace(each, policy=cause) for each in _of_table(camel(field), table, *entries))


def _sole_cause(field: str, old: Policy, new: Policy) -> str | None:
    """The name of the policy in which this field differs, if there is only one."""
    before, after = ({layer.name: getattr(layer.spec, field) for layer in side.layers} for side in (old, new))
    names = [name for name in before | after if (before.get(name) or None) != (after.get(name) or None)]
    return names[0] if len(names) == 1 else None


def _of_limits(old: Policy, new: Policy) -> Iterator[SettingChange]:
    """The changes to the limits on exemptions. On each side, the strictest limit in any file is the one that holds."""
    sides = [list(filter(None, (layer.spec.exemption_limits for layer in side.layers))) for side in (old, new)]
    required, requires = (any(each.require_namespaces for each in side) for side in sides)
    if required != requires:
        yield SettingChange("exemptionLimits", required, requires, required, option="requireNamespaces")
    was, now = (min((each.max_days for each in side if each.max_days is not None), default=None) for side in sides)
    if was != now:
        yield SettingChange("exemptionLimits", was, now, if_higher(was, now), option="maxDays")


def _of_table(title: str, table: Table, old: Iterable[object], new: Iterable[object]) -> Iterator[SettingChange]:
    before, after = _by_name(table, old), _by_name(table, new)
    for name in before | after:
        was, now = before.get(name), after.get(name)
        if was != now:
            is_clear = table.widens_what_is_judged and None in (was, now)
            loosens = now is None if is_clear else None
            yield SettingChange(title, was, now, False if table.only_explains else loosens, option=name)
    order, new_order = [name for name in before if name in after], [name for name in after if name in before]
    if table.is_ordered and order != new_order:
        yield SettingChange(title, order, new_order, None)


def _by_name(table: Table, entries: Iterable[object]) -> dict[str, Json]:
    """Each name's entry, or the list of them where it has several."""
    found: dict[str, list[Json]] = defaultdict(list)
    for entry in map(plain, entries):
        name = entry if isinstance(entry, str) else " ".join(str(entry[key]) for key in table.named_by)
        if found[name][-1:] != [entry]:
            found[name].append(entry)
    return {name: each[0] if len(each) == 1 else each for name, each in found.items()}
