"""The conditions in an object's status."""

from gpuwarden.json_values import JsonMap, as_list, as_map, dig


def condition_of(obj: JsonMap, of_type: str) -> JsonMap:
    """Empty if the object has none of that type."""
    conditions = map(as_map, as_list(dig(obj, ("status", "conditions"))))
    return next((each for each in conditions if each.get("type") == of_type), {})
