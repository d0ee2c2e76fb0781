"""YAML scalars as kubectl reads them (go-yaml 2), which is neither YAML 1.1 nor 1.2."""

import base64
import binascii
import math

from gpuwarden.json_values import MISSING, Json
from gpuwarden.regex import regex

_WORDS: dict[str, Json] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
}
_NUMBER_STARTS = frozenset("+-.0123456789")
# An unquoted scalar that starts with anything else is text. Most do, and need no call of `read_plain`.
SPECIAL_STARTS = _NUMBER_STARTS | {word[:1] for word in (*_WORDS, "<<")}
_INTEGER = regex(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(0[0-7]+)|[1-9][0-9]*|0)")
_FLOAT = regex(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_JSON = regex(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_LONGEST_NUMBER = 400  # in characters; more digits overflow a float64, and Go then reads them as text
_RESOLVING_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


def read_plain(text: str) -> Json:
    """The value of an unquoted scalar. Raises ValueError for one that JSON cannot hold."""
    word = _WORDS.get(text, MISSING)
    if word is not MISSING:
        return word
    if text[0] not in _NUMBER_STARTS or len(text) > _LONGEST_NUMBER:
        return text
    digits = text if text[0] == "." else text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer[1] else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    if _NOT_JSON.fullmatch(text):
        raise ValueError(f"{text} is not a number that Kubernetes accepts; quote it if it is text")
    return text


def read_tagged(tag: str, text: str) -> Json:
    if tag in _RESOLVING_TAGS:
        return read_plain(text)
    if tag == "tag:yaml.org,2002:binary":
        try:
            return base64.b64decode(text).decode(errors="replace")
        except binascii.Error:
            raise ValueError("the !!binary value is not base64") from None
    return text


def as_key(value: Json) -> str:
    """JSON keys are text, so kubectl spells out numbers and booleans."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | int | float):
        return str(value)
    raise ValueError("a key must be text, not null, a list or a map")


def stays_text(text: str) -> bool:
    """Whether the text, unquoted, would not be taken for a number, a boolean or null."""
    try:
        return type(read_plain(text)) is str and text != "<<"
    except ValueError:
        return False
