"""The names and quantities of resources, read as the API server reads them."""

import math
from fractions import Fraction
from functools import lru_cache

from gpuwarden.json_values import Json, JsonMap, KeyPath, as_map, dig
from gpuwarden.kube.metadata import LONGEST_DNS_SUBDOMAIN, is_object_name
from gpuwarden.kube.objects import Faults, wrong_type
from gpuwarden.kube.selectors import LABEL_VALUE
from gpuwarden.limits import MAX_QUANTITY_EXPONENT, MAX_QUANTITY_LENGTH
from gpuwarden.regex import regex
from gpuwarden.wording import clip, quote

_QUOTA_PREFIX = "requests."
# The name must still be valid with the prefix that a ResourceQuota gives it.
_LONGEST_DOMAIN = LONGEST_DNS_SUBDOMAIN - len(_QUOTA_PREFIX)
Amount = int | Fraction

_QUANTITY = regex(r"([-+]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE]i|[numkMGTPE])|[eE]([-+]?[0-9]+))?")
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY: dict[str, int] = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_LARGEST_BINARY = 2**63 - 1
_SMALLEST_SIZE = 10**6
STANDARD_RESOURCES = frozenset(("cpu", "memory", "ephemeral-storage"))
_MEASURED_IN_BYTES = ("memory", "ephemeral-storage", "hugepages-")
_NOT_A_QUANTITY = "is not a quantity"
_TOO_LONG = f"is longer than the limit of {MAX_QUANTITY_LENGTH} characters"


def is_extended_resource(name: str) -> bool:
    """Whether this is a resource that comes in whole numbers and needs a limit, which its request must equal."""
    domain, _, leaf = name.partition("/")
    if len(domain) > _LONGEST_DOMAIN or domain.endswith("kubernetes.io") or domain.startswith(_QUOTA_PREFIX):
        return False
    return LABEL_VALUE.fullmatch(leaf) is not None and is_object_name(domain)


class QuantityError(ValueError):
    """A value that is no quantity. Its text completes the sentence "the value ..."."""


def parse_quantity(raw: Json) -> Amount:
    """The value, rounded up to a thousandth as the API server stores a resource."""
    if raw is None:
        return 0
    if type(raw) is not str:
        if type(raw) is not int and type(raw) is not float:
            raise QuantityError(_NOT_A_QUANTITY)
        raw = repr(raw)
    if len(raw) > MAX_QUANTITY_LENGTH:
        raise QuantityError(_TOO_LONG)
    return _parse(raw)


def quantity_or_none(raw: Json) -> Amount | None:
    try:
        return _parse(raw) if type(raw) is str and len(raw) <= MAX_QUANTITY_LENGTH else parse_quantity(raw)
    except QuantityError:
        return None


def amounts_in(written: Json) -> dict[str, Amount]:
    """The readable quantities of a map, such as a status's list of resources."""
    return {name: amount for name, raw in as_map(written).items() if (amount := quantity_or_none(raw)) is not None}


def why_unreadable(raw: Json) -> str:
    try:
        parse_quantity(raw)
    except QuantityError as error:
        return str(error)
    return ""


def quantity_fault(obj: JsonMap, path: KeyPath) -> Faults:
    """The fault of a field that is given, but is no quantity."""
    if reason := why_unreadable(raw := dig(obj, path)):
        yield path, f"{clip(str(path[-1]))}: {quote(raw)} {reason}"


def resource_list_faults(obj: JsonMap, path: KeyPath) -> Faults:
    """The faults of a field that should map resources to quantities."""
    yield from wrong_type(obj, path, dict)
    for name in as_map(dig(obj, path)):
        yield from quantity_fault(obj, (*path, name))


@lru_cache(maxsize=2048)
def _parse(text: str) -> Amount:
    text = text.strip(" ")
    match = _QUANTITY.fullmatch(text)
    if not text or not match:
        raise QuantityError(_NOT_A_QUANTITY)
    sign, whole, decimals, suffix, exponent = match.groups("")
    power = int(exponent) if exponent else _POWERS_OF_TEN.get(suffix, 0)
    if abs(power) > MAX_QUANTITY_EXPONENT:
        raise QuantityError(f"has an exponent past the limit of {MAX_QUANTITY_EXPONENT}")
    # The API server reads a suffix with no digits, such as "Gi", as zero, but refuses these few.
    if not whole + decimals and (power < -9 or suffix in ("Pi", "Ei")):
        raise QuantityError(_NOT_A_QUANTITY)
    value: Fraction = int(whole + decimals or "0") * Fraction(10) ** (power - len(decimals))
    if suffix in _BINARY:
        value = min(value * _BINARY[suffix], Fraction(_LARGEST_BINARY))
    value = Fraction(math.ceil(value * 1000), -1000 if sign == "-" else 1000)
    return value.numerator if value.denominator == 1 else value


def show_number(value: Amount) -> str:
    if value.denominator == 1:
        return str(value)
    whole, thousandths = divmod(abs(round(value * 1000)), 1000)
    return f"{'-' if value < 0 else ''}{whole}.{thousandths:03}".rstrip("0").rstrip(".")


def show_size(value: Amount) -> str:
    """The shortest exact spelling, which is how people write sizes: 1Gi, 16G."""
    if value < _SMALLEST_SIZE:
        return show_number(value)
    decimal = {suffix: 10**power for suffix, power in _POWERS_OF_TEN.items() if power > 3}
    spellings = [f"{value // unit}{suffix}" for suffix, unit in (_BINARY | decimal).items() if not value % unit]
    return min([*spellings, show_number(value)], key=len)


def show_amount(resource: str, value: Amount) -> str:
    """An amount for a message. Only bytes read as a size: a count of devices or of MiB stays a number."""
    return show_size(value) if resource.startswith(_MEASURED_IN_BYTES) else show_number(value)


def show_raw(raw: Json) -> str:
    """A quantity for a message, as its author wrote it.

    The API server sends 8000 as 8k and 0.5 as 500m, so a small value with a decimal suffix is shown as a number.
    """
    value = quantity_or_none(raw)
    if value is None:
        return quote(raw)
    is_size = type(raw) is str and (raw.strip().endswith("i") or not -_SMALLEST_SIZE < value < _SMALLEST_SIZE)
    return clip(raw.strip() if is_size else show_number(value))
