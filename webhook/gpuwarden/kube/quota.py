"""ResourceQuotas and LimitRanges, as the API server stores their specs."""

from msgspec import Struct

from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import Faults, namespace_of, wrong_type
from gpuwarden.kube.quantity import quantity_or_none, resource_list_faults
from gpuwarden.kube.selectors import label_text

# Readable quantities by name. They stay text, since facts pass between processes as JSON.
Quantities = dict[str, str]
_LIMIT_FIELDS = ("min", "max", "maxLimitRequestRatio", "default", "defaultRequest")


class QuotaScope(Struct, frozen=True):
    name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class Quota(Struct, frozen=True):
    hard: Quantities
    scopes: tuple[QuotaScope, ...]  # from `scopes` and `scopeSelector`; all must match
    names_namespace: bool


class Limit(Struct, frozen=True):
    """One item of a LimitRange."""

    type: str
    min: Quantities
    max: Quantities
    ratio: Quantities
    default: Quantities
    default_request: Quantities


class LimitRange(Struct, frozen=True):
    limits: tuple[Limit, ...]
    names_namespace: bool


def read_quota(obj: JsonMap) -> Quota:
    if any(_scope_faults(obj)):  # a scope that went unread would make the quota hold for every pod
        return Quota({}, (), bool(namespace_of(obj)))
    spec = as_map(obj.get("spec"))
    scopes = [QuotaScope(as_text(name)) for name in as_list(spec.get("scopes"))]
    for each in map(as_map, as_list(dig(spec, ("scopeSelector", "matchExpressions")))):
        values = tuple(map(label_text, as_list(each.get("values"))))
        scopes.append(QuotaScope(as_text(each.get("scopeName")), as_text(each.get("operator")), values))
    return Quota(_quantities(spec.get("hard")), tuple(scopes), bool(namespace_of(obj)))


def read_limit_range(obj: JsonMap) -> LimitRange:
    items = map(as_map, as_list(dig(obj, ("spec", "limits"))))
    return LimitRange(tuple(map(_read_limit, items)), bool(namespace_of(obj)))


def _read_limit(item: JsonMap) -> Limit:
    least, most, ratio, default, default_request = (_quantities(item.get(field)) for field in _LIMIT_FIELDS)
    if item.get("type") != "Container":
        return Limit(as_text(item.get("type")), least, most, ratio, {}, {})
    # The API server fills a missing default from max, and a missing defaultRequest from default, else from min.
    default = most | default
    return Limit("Container", least, most, ratio, default, least | default | default_request)


def _quantities(written: Json) -> Quantities:
    return {name: str(raw or 0) for name, raw in as_map(written).items() if quantity_or_none(raw) is not None}


def quota_faults(obj: JsonMap) -> Faults:
    yield from wrong_type(obj, ("spec",), dict)
    yield from resource_list_faults(obj, ("spec", "hard"))
    yield from _scope_faults(obj)


def _scope_faults(obj: JsonMap) -> Faults:
    yield from wrong_type(obj, ("spec", "scopes"), list)
    yield from wrong_type(obj, ("spec", "scopeSelector"), dict)
    yield from wrong_type(obj, ("spec", "scopeSelector", "matchExpressions"), list)


def limit_range_faults(obj: JsonMap) -> Faults:
    yield from wrong_type(obj, ("spec",), dict)
    yield from wrong_type(obj, ("spec", "limits"), list)
    for at in range(len(as_list(dig(obj, ("spec", "limits"))))):
        for field in _LIMIT_FIELDS:
            yield from resource_list_faults(obj, ("spec", "limits", at, field))
