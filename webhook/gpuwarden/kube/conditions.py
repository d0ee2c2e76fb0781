"""The conditions in an object's status."""

from gpuwarden.json_values import JsonMap, as_list, as_map, dig


def condition_of(obj: JsonMap, of_type: str) -> JsonMap:
    """The object's condition of this type; empty if it has none."""
    conditions = map(as_map, as_list(dig(obj, ("status", "conditions"))))
    return next((each for each in conditions if each.get("type") == of_type), {})
