"""The variables and functions that a custom rule's expression can use."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from gpuwarden.kube.quantity import Amount, QuantityError, parse_quantity
from gpuwarden.rules.custom.inputs import LARGEST_INT
from gpuwarden.wording import quote

if TYPE_CHECKING:
    from cel_expr_python import cel

VARIABLES = {
    "object": "map<string,dyn>",
    "pod": "map<string,dyn>",
    "pods": "list<map<string,dyn>>",
    "totalGpus": "int",
    "models": "list<string>",
    "namespaceName": "string",
    "namespaceLabels": "map<string,string>",
}

# The library has no opaque types, so a quantity travels as bytes: its thousandths, shifted to be positive and of one
# width. Equal quantities are then equal bytes, and they sort in the same order.
_ZERO = 5 * 10**180


def _pack(amount: Amount) -> bytes:
    return b"%d" % (_ZERO + int(amount * 1000))


def _thousandths(packed: bytes) -> int:
    return int(packed) - _ZERO


def _quantity(raw: str | float) -> bytes:
    try:
        if isinstance(raw, str) and raw != raw.strip():
            raise QuantityError("is not a quantity")
        return _pack(parse_quantity(raw))
    except QuantityError as error:
        raise ValueError(f"{quote(raw)} {error}") from None


def _is_quantity(raw: str | float) -> bool:
    try:
        _quantity(raw)
    except ValueError:
        return False
    return True


def _is_integer(packed: bytes) -> bool:
    whole, rest = divmod(_thousandths(packed), 1000)
    return not rest and abs(whole) <= LARGEST_INT


def _as_integer(packed: bytes) -> int:
    if not _is_integer(packed):
        raise ValueError("the quantity is not an integer")
    return _thousandths(packed) // 1000


def _compare(one: bytes, other: bytes) -> int:
    return (one > other) - (one < other)


def _plus(sign: int) -> Callable[[bytes, bytes | int], bytes]:
    def add(packed: bytes, other: bytes | int) -> bytes:
        return b"%d" % (int(packed) + sign * (other * 1000 if isinstance(other, int) else _thousandths(other)))

    return add


def _of_numbers(function: Callable[[list[float]], float]) -> Callable[[list[Any]], float]:
    def apply(items: list[Any]) -> float:
        if any(type(item) not in (int, float) for item in items):
            raise ValueError("the list holds something other than numbers")
        return function(items)

    return apply


# A file may say `cpu: 4` where the API server sends "4", so numbers are quantities too.
_SPELLINGS = ("string", "int", "double")
# For each function: its signatures, the type of its result, and the code.
PYTHON_FUNCTIONS: dict[str, tuple[list[str], str, Callable[..., Any]]] = {
    "quantity": ([f"quantity({each})" for each in _SPELLINGS], "bytes", _quantity),
    "isQuantity": ([f"isQuantity({each})" for each in _SPELLINGS], "bool", _is_quantity),
    "isInteger": (["bytes.isInteger()"], "bool", _is_integer),
    "asInteger": (["bytes.asInteger()"], "int", _as_integer),
    "asApproximateFloat": (["bytes.asApproximateFloat()"], "double", lambda one: _thousandths(one) / 1000),
    "sign": (["bytes.sign()", "sign(bytes)"], "int", lambda one: _compare(one, _pack(0))),
    "compareTo": (["bytes.compareTo(bytes)"], "int", _compare),
    "isLessThan": (["bytes.isLessThan(bytes)"], "bool", lambda one, other: one < other),
    "isGreaterThan": (["bytes.isGreaterThan(bytes)"], "bool", lambda one, other: one > other),
    "add": (["bytes.add(bytes)", "bytes.add(int)"], "bytes", _plus(1)),
    "sub": (["bytes.sub(bytes)", "bytes.sub(int)"], "bytes", _plus(-1)),
    "sum": (["list<dyn>.sum()"], "dyn", _of_numbers(sum)),
    "min": (["list<dyn>.min()"], "dyn", _of_numbers(min)),
    "max": (["list<dyn>.max()"], "dyn", _of_numbers(max)),
}
_KUBERNETES_STRINGS_VERSION = 2


@cache
def environment() -> "cel.Env":
    """The CEL environment. The first call imports the library, which is large, but safe to use after a fork."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_optional, ext_strings

    functions = [
        cel.FunctionDecl(name, [cel.Overload(signature=each, return_type=cel.Type(gives), impl=code) for each in forms])
        for name, (forms, gives, code) in PYTHON_FUNCTIONS.items()
    ]
    return cel.NewEnv(
        variables={name: cel.Type(signature) for name, signature in VARIABLES.items()},
        extensions=[ext_optional.ExtOptional(), ext_strings.ExtStrings(_KUBERNETES_STRINGS_VERSION)],
        functions=functions,
    )
