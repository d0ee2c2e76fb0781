"""What becomes of an object that is too large to judge."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from gpuwarden.catalogue.families import BUILT_IN
from gpuwarden.engine.size import TooLargeError, as_json, authored
from gpuwarden.engine.verdict import Finding
from gpuwarden.json_values import Json, JsonMap, as_map
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.settings import Scope
from gpuwarden.regex import regex
from gpuwarden.rules.request import Request
from gpuwarden.workload.traits import Trait

# Not a rule: a policy that could switch it off would switch every `deny` off with it.
SIZE_LIMIT = "size-limit"
_GPU_WORDS = ("gpu", "nvidia", "resourceclaim", "deviceclass")
_EXTENDED_RESOURCE = regex(rb'"(?:limits|requests)":\{[^{}/]*+/')
_POD_COUNT = regex(r"replicas$|^parallelism$|^size$|^instances$|^numNodes$", re.IGNORECASE)
_DEEPEST_COUNT = 10


def too_large(error: TooLargeError, obj: JsonMap, request: Request, policy: Policy, scopes: Sequence[Scope]) -> Finding:
    """A refusal, unless judging the object could not have led to one. `scopes` are all that its pods may fall in."""
    problem = f"the object was not judged, since {error}"
    finding = Finding(SIZE_LIMIT, "deny", problem, "make it smaller, or split it", (), key=SIZE_LIMIT, about_pod=False)
    enforced = [scope for scope in scopes if scope.settings.enforcement == "enforce"]
    if not (_may_use_gpus(obj, policy) or any(map(_confines_every_pod, scopes))):
        return replace(finding, action="audit")
    if request.old is not None and only_winds_down(obj, request.old):
        return replace(finding, action="warn", remedy=f"{finding.remedy}; this update makes it no worse")
    if enforced:
        return finding
    told = any(scope.settings.enforcement == "warn" for scope in scopes)
    return replace(finding, action="warn" if told else "audit", would="deny")


def _may_use_gpus(obj: JsonMap, policy: Policy) -> bool:
    text = as_json(authored(obj)).lower()
    domains = {family.name.partition("/")[0].rpartition("*")[2] for family in (*BUILT_IN, *policy.families.custom)}
    words = (word.lower().encode() for word in (*_GPU_WORDS, *domains))
    return not text or any(word in text for word in words) or bool(_EXTENDED_RESOURCE.search(text))


def _confines_every_pod(scope: Scope) -> bool:
    """Whether the policy has a rule refuse or fix pods that ask for no GPU, as `gpu-bypass: deny` does."""
    checks = scope.settings.for_pods({Trait.ANY})
    return any(setting.sources and setting.mode in ("deny", "fix") for setting, _ in checks)


def only_winds_down(new: JsonMap, old: JsonMap) -> bool:
    """Whether the update does no more than lower counts of pods, suspend, or change metadata that no rule reads."""
    return _no_more("", _judged_part(new), _judged_part(old), _DEEPEST_COUNT)


def _judged_part(obj: JsonMap) -> JsonMap:
    metadata = as_map(obj.get("metadata"))
    keys = ("labels", "annotations") if obj.get("kind") == "Pod" else ("labels",)
    return {**obj, "status": None, "metadata": [metadata.get(key) for key in keys]}


def _no_more(key: str, new: Json, old: Json, depth: int) -> bool:
    if new == old or (new is True and key in ("suspend", "paused")):
        return True
    if type(new) is int and type(old) is int:
        return 0 <= new < old and bool(_POD_COUNT.search(key))
    if depth and type(new) is dict and type(old) is dict:
        changed = (name for name in new | old if new.get(name) != old.get(name))
        return all(_no_more(name, new.get(name), old.get(name), depth - 1) for name in changed)
    if depth and type(new) is list and type(old) is list and len(new) == len(old):
        return all(ours == was or _no_more("", ours, was, depth - 1) for ours, was in zip(new, old, strict=True))
    return False
