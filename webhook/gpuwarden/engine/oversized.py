"""Objects that are too large to judge: the limits on the work of a review, and the verdict past them.

Counts are taken before any rule runs, and the size of the patch after. While rules run, work.py counts their steps.
"""

import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from gpuwarden import limits
from gpuwarden.catalogue.families import BUILT_IN
from gpuwarden.catalogue.mgpu import CARDS_LIST
from gpuwarden.engine.verdict import Finding
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.edits import Step
from gpuwarden.kube.locations import PodLocation
from gpuwarden.kube.objects import is_pod
from gpuwarden.kube.pod import REQUIRED_AFFINITY, Pod
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.settings import Scope
from gpuwarden.regex import regex
from gpuwarden.rules.context import Request
from gpuwarden.workload.gpu_pod import Trait

# Not a rule: a policy that could switch it off would switch every `deny` off with it.
SIZE_LIMIT = "size-limit"
_GPU_WORDS = ("gpu", "nvidia", "resourceclaim", "deviceclass")
_EXTENDED_RESOURCE = regex(rb'"(?:limits|requests)":\{[^{}/]*+/')
_POD_COUNT = regex(r"replicas$|^parallelism$|^size$|^instances$|^numNodes$", re.IGNORECASE)
_DEEPEST_COUNT = 10
_FEW_STEPS, _MOST_GROWTH = 8, 8
_encode = msgspec.json.Encoder(enc_hook=str).encode


class TooLargeError(Exception):
    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"it is past the limit of {limit:,} {what}")


def at_most(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(what, limit)


def check_object(obj: JsonMap, locations: Sequence[PodLocation], json_bytes: int | None = None) -> None:
    """Raises TooLargeError if the object has too many templates or values, or too long a name or path."""
    at_most(limits.MAX_POD_TEMPLATES, len(locations), "pod templates")
    for location in locations:
        if len(location.path) > 1:
            at_most(limits.MAX_TEMPLATE_PATH, len(repr(location.path)), "characters in the path to a pod template")
    metadata = as_map(obj.get("metadata"))
    identity = _as_json([metadata.get("name"), metadata.get("generateName"), metadata.get("ownerReferences")])
    at_most(limits.MAX_IDENTITY_BYTES, len(identity), "bytes in its name and owner references")
    # A value takes two bytes or more, so a short object needs no counting.
    if not 0 < (json_bytes or len(_as_json(obj))) < 2 * limits.MAX_VALUES:
        _check_values(_authored(obj))


def _check_values(obj: JsonMap) -> None:
    waiting: list[Json] = [obj]
    count = 0
    while waiting:
        value = waiting.pop()
        count += len(value)
        at_most(limits.MAX_VALUES, count, "values")
        waiting += [item for item in (value.values() if type(value) is dict else value) if type(item) in (dict, list)]


def _check_shared_text(text: Json, what: str) -> None:
    """Bounds text that is written once, but read for each container, mount or term."""
    at_most(limits.MAX_SHARED_TEXT, len(as_text(text)), f"characters in {what}")


class Tally:
    """Totals over all the pods of one object, so that many templates cannot multiply a limit."""

    def __init__(self) -> None:
        self.claims = self.conditions = self.containers = self.resources = self.terms = self.tolerations = 0
        self.resource_names: set[str] = set()

    def add(self, pod: Pod) -> None:
        spec = pod.spec
        self.containers += len(pod.containers)
        at_most(limits.MAX_CONTAINERS, self.containers, "containers")
        for container in pod.containers:
            self.resources += len(container.limits) + len(container.requests)
            self.resource_names.update(container.limits, container.requests)
            if "claims" in container.resources:
                self.claims += len(as_list(container.resources["claims"]))
        at_most(limits.MAX_RESOURCES, self.resources, "limits and requests")
        at_most(limits.MAX_RESOURCE_NAMES, len(self.resource_names), "different resource names")
        if self.claims or "resourceClaims" in spec:
            self.claims += len(as_list(spec.get("resourceClaims")))
            at_most(limits.MAX_CLAIM_REFERENCES, self.claims, "references to claims")
        self.tolerations += len(as_list(spec.get("tolerations")))
        at_most(limits.MAX_TOLERATIONS, self.tolerations, "tolerations")
        for volume in as_list(spec.get("volumes")) if pod.host_paths() else ():
            if type(volume) is dict and "hostPath" in volume:
                _check_shared_text(as_map(volume["hostPath"]).get("path"), "a host path")
        if CARDS_LIST in pod.annotations:
            _check_shared_text(pod.annotations[CARDS_LIST], CARDS_LIST)
        if "affinity" in spec or "nodeSelector" in spec:
            self._add_placement(spec)

    def _add_placement(self, spec: JsonMap) -> None:
        entries = [f"{key}{as_text(value)}" for key, value in as_map(spec.get("nodeSelector")).items()]
        _check_shared_text(max(entries, key=len, default=""), "a node selector's entry")
        terms = as_list(dig(spec, (*REQUIRED_AFFINITY, "nodeSelectorTerms")))
        self.terms += len(terms)
        at_most(limits.MAX_AFFINITY_TERMS, self.terms, "node affinity terms")
        # A node must meet the selector along with a term, so the selector is tested once for each.
        self.conditions += len(as_map(spec.get("nodeSelector"))) * max(len(terms), 1)
        for term in map(as_map, terms):
            for each in (*as_list(term.get("matchExpressions")), *as_list(term.get("matchFields"))):
                self.conditions += max(len(as_list(as_map(each).get("values"))), 1)
        at_most(limits.MAX_NODE_CONDITIONS, self.conditions, "node selector and affinity values")


def check_patch(obj: JsonMap, steps: Sequence[Step]) -> None:
    """Bounds the size of the patch. It is added up step by step, since steps may share one large value."""
    # A few steps grow at most _MOST_GROWTH times as a JSON Patch, so small ones pass without being converted.
    if len(steps) <= _FEW_STEPS and 0 < len(_as_json(steps)) * _MOST_GROWTH <= limits.FREE_PATCH_BYTES:
        return
    size, limit = 0, limits.FREE_PATCH_BYTES
    for step in steps:
        size += len(_as_json(step.to_json_patch()))
        if size > limit == limits.FREE_PATCH_BYTES:
            limit += limits.MAX_PATCH_GROWTH * len(_as_json(obj))
        at_most(limit, size, "bytes of fixes for an object of its size")


def too_large(error: TooLargeError, obj: JsonMap, request: Request, policy: Policy, scopes: Sequence[Scope]) -> Finding:
    """The finding for an object that is too large: a refusal, unless no rule in `scopes` could have refused it."""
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
    text = _as_json(_authored(obj)).lower()
    domains = {family.name.partition("/")[0].rpartition("*")[2] for family in (*BUILT_IN, *policy.families.custom)}
    words = (word.lower().encode() for word in (*_GPU_WORDS, *domains))
    return not text or any(word in text for word in words) or bool(_EXTENDED_RESOURCE.search(text))


def _confines_every_pod(scope: Scope) -> bool:
    """Whether the policy has a rule refuse or fix pods that ask for no GPU, as `gpu-bypass: deny` does."""
    checks = scope.settings.for_pods({Trait.ANY})
    return any(setting.sources and setting.mode in ("deny", "fix") for setting, _ in checks)


def only_winds_down(new: JsonMap, old: JsonMap) -> bool:
    """Whether the update does no more than lower counts of pods, suspend, or change metadata that no rule reads."""
    return _no_more("", judged_part(new), judged_part(old), _DEEPEST_COUNT)


def judged_part(obj: JsonMap) -> JsonMap:
    """The object without its status, and without the metadata that an update may change unjudged."""
    metadata = as_map(obj.get("metadata"))
    keys = ("labels", "annotations") if is_pod(obj) else ("labels",)
    return {**obj, "status": None, "metadata": [metadata.get(key) for key in keys]}


def _no_more(key: str, new: Json, old: Json, depth: int) -> bool:
    """Whether the value under this key is unchanged, but for lower counts of pods and for being suspended."""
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


def _as_json(value: Json) -> bytes:
    try:
        return _encode(value)
    except (ValueError, TypeError, OverflowError, RecursionError):  # a file can hold what JSON cannot
        return b""


def _authored(obj: JsonMap) -> JsonMap:
    """The object without what controllers and the API server write, which may be large and which no rule reads."""
    metadata = {key: value for key, value in as_map(obj.get("metadata")).items() if key != "managedFields"}
    return {**obj, "metadata": metadata, "status": None}
