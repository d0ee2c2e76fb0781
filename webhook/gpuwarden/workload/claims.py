"""GPUs asked for through Dynamic Resource Allocation."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

from gpuwarden.catalogue.families import DEVICE_CLASS_PREFIX, ResourceFamilies
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.kinds import claim_spec_path
from gpuwarden.kube.pod import Container, Pod
from gpuwarden.regex import regex

# The specs of one namespace's claims: by kind (ResourceClaim or ResourceClaimTemplate), then by name.
Claims = Mapping[str, Mapping[str, Json]]
# More than any cap: allocationMode All takes however many a node has.
ALL_DEVICES = 1 << 40
_NAMED_FOR_GPUS = regex(r"nvidia|gpu", re.IGNORECASE)
_REFERENCES = {"resourceClaimName": "ResourceClaim", "resourceClaimTemplateName": "ResourceClaimTemplate"}


class ClaimRequest(Struct, frozen=True):
    name: str
    device_class: str
    devices: int
    admin_access: bool
    path: KeyPath


def gpu_requests(spec: Json, families: ResourceFamilies, base: KeyPath = ()) -> Iterator[ClaimRequest]:
    """Of several alternatives, the largest: the scheduler may grant any."""
    for at, request in enumerate(map(as_map, as_list(dig(spec, ("devices", "requests"))))):
        path = (*base, "devices", "requests", at)
        choices = [
            ((*path, "firstAvailable", n), as_map(each))
            for n, each in enumerate(as_list(request.get("firstAvailable")))
        ]
        # v1beta1 has no "exactly" level.
        choices.append(((*path, "exactly"), as_map(request["exactly"])) if "exactly" in request else (path, request))
        found = [
            ClaimRequest(as_text(request.get("name")), name, _count(fields), fields.get("adminAccess") is True, where)
            for where, fields in choices
            if (name := as_text(fields.get("deviceClassName"))) and families.find(DEVICE_CLASS_PREFIX + name)
        ]
        if found:
            yield max(found, key=lambda each: each.devices)


def requests_in(claim: JsonMap, families: ResourceFamilies) -> list[ClaimRequest]:
    """The GPU requests of a whole ResourceClaim or ResourceClaimTemplate."""
    path = claim_spec_path(claim) or ()
    return list(gpu_requests(dig(claim, path), families, path))


def _count(fields: JsonMap) -> int:
    if fields.get("allocationMode") == "All":
        return ALL_DEVICES
    count = fields.get("count")
    return count if type(count) is int and count > 0 else 1


def _references(pod: Pod) -> Iterator[tuple[str, str, str]]:
    """For each of the pod's claims: its own name for it, and the kind and name of the object."""
    for entry in map(as_map, as_list(pod.spec.get("resourceClaims"))):
        source = as_map(entry.get("source")) or entry  # nested before Kubernetes 1.31
        for field, kind in _REFERENCES.items():
            if target := as_text(source.get(field)):
                yield as_text(entry.get("name")), kind, target


def pod_claims(pod: Pod, claims: Claims, families: ResourceFamilies) -> dict[str, list[ClaimRequest]]:
    """By the pod's own name for each claim. Claims that are not known are left out."""
    found = {}
    read: dict[tuple[str, str], list[ClaimRequest]] = {}
    for name, kind, target in _references(pod):
        if (kind, target) in read:
            # A template gives a new claim each time; a claim named twice is the same devices.
            if kind != "ResourceClaim":
                found[name] = read[kind, target]
        elif target in claims.get(kind, ()):
            found[name] = read[kind, target] = list(gpu_requests(claims[kind][target], families))
    return found


def shared_claims(pod: Pod) -> dict[str, str]:
    """By the pod's own name for each, the ResourceClaims that other pods can name too."""
    return {name: target for name, kind, target in _references(pod) if kind == "ResourceClaim"}


def may_claim_gpus(pod: Pod, claims: Claims, families: ResourceFamilies) -> bool:
    """A claim that is known is read. Of any other, only its names can tell."""
    unknown = (f"{name} {target}" for name, kind, target in _references(pod) if target not in claims.get(kind, ()))
    return any(map(_NAMED_FOR_GPUS.search, unknown)) or any(pod_claims(pod, claims, families).values())


def claimed_by(container: Container, requests: dict[str, list[ClaimRequest]]) -> list[ClaimRequest]:
    return [
        request
        for use in map(as_map, as_list(container.resources.get("claims")))
        for request in requests.get(as_text(use.get("name")), ())
        if use.get("request") in (None, "", request.name)
    ]
