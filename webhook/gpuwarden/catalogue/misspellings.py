"""Finds the accelerator resource that a misspelt name stands for."""

import re
from functools import lru_cache

from gpuwarden.catalogue.families import GOOGLE_TPU, LEGACY_GPU, NEIGHBOUR, NVIDIA_GPU, ResourceFamilies
from gpuwarden.limits import LONGEST_NAME
from gpuwarden.regex import regex

_PUNCTUATION = regex(r"[^a-z0-9]")
_BARE = {"gpu": NVIDIA_GPU, "tpu": GOOGLE_TPU}


def intended_name(name: str, families: ResourceFamilies) -> str | None:
    """The known resource that this unknown name is a near miss of. None for a real resource with a like name."""
    return None if len(name) > LONGEST_NAME else _intended_name(name, families)


@lru_cache(maxsize=1024)
def _intended_name(name: str, families: ResourceFamilies) -> str | None:
    if NEIGHBOUR.fullmatch(name):
        return None
    lowered = name.strip().lower()
    squashed = _PUNCTUATION.sub("", lowered).removesuffix("s")
    if "/" not in lowered and squashed in _BARE:
        return _BARE[squashed]
    known = list(families.by_name)
    found = next((each for each in known if squashed in _squashed_forms(each)), None)
    found = found or next((each for each in known if _one_slip_away(lowered, each)), None)
    if found is None and (mig := re.fullmatch(r"([^/]+)/(mig-[0-9].*)", lowered)):
        return f"nvidia.com/{mig[2]}" if _same_vendor(mig[1], "nvidia.com") else None
    return NVIDIA_GPU if found == LEGACY_GPU else found


@lru_cache(maxsize=256)
def _squashed_forms(name: str) -> set[str]:
    domain, _, leaf = name.lower().partition("/")
    forms = (name.lower(), domain.rpartition(".")[0] + leaf)
    return {_PUNCTUATION.sub("", shape).removesuffix("s") for shape in forms}


def _one_slip_away(name: str, known: str) -> bool:
    domain, _, leaf = name.partition("/")
    known_domain, _, known_leaf = known.lower().partition("/")
    if domain == known_domain:
        # A GPU, an NPU and a TPU are different things.
        return _one_edit(leaf, known_leaf) and not leaf[1:] == known_leaf[1:] == "pu"
    return leaf.removesuffix("s") == known_leaf.removesuffix("s") and _same_vendor(domain, known_domain)


def _same_vendor(domain: str, known: str) -> bool:
    vendor, known_vendor = domain.rpartition(".")[0], known.rpartition(".")[0]
    if len(known_vendor) <= 3:  # one letter away from "amd" is another company
        return sorted(vendor) == sorted(known_vendor)
    return vendor == known_vendor or _one_edit(domain, known)


def _one_edit(a: str, b: str) -> bool:
    """Whether they differ by at most one letter added, dropped or changed, or by two swapped."""
    same = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
