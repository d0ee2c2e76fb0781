"""MIG profiles: how they are spelt, and which of them one card can hold."""

import math
import re
from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from gpuwarden.catalogue.models import BUILT_IN, Model
from gpuwarden.regex import regex
from gpuwarden.wording import clip, listing, quote

MIG_PREFIX = "nvidia.com/mig-"
MOST_COMPUTE_SLICES = 7
_PROFILE = regex(r"(?:([1-7])c\.)?(([1-7])g\.([1-9][0-9]{0,3})gb)(?:[+.](me|me\.all|gfx)|-me)?")
_PROFILE_WITHIN = regex(r"(?:mig-|^)((?:[0-9]c\.)?[0-9]g\.([0-9]{1,4})gb)", re.IGNORECASE)
_NUMBERS = regex(r"([0-9]+)\D{0,3}?([0-9]+)(?:gi?b?)?[-_.+]?(me)?")
_FIRST_CAPABILITY_WITH_GRAPHICS = 12.0
_WITHOUT_MIG = frozenset(model.id for model in BUILT_IN if not model.mig)


def resource_of_profile(profile: str) -> str:
    """The resource name under which the device plugin's mixed strategy offers a profile: 1g.5gb+me is 1g.5gb.me."""
    return MIG_PREFIX + profile.replace("+", ".").replace(",", ".")


def profile_in(text: str) -> str:
    """The MIG profile in a resource name, product label or profile; empty if there is none."""
    match = _PROFILE_WITHIN.search(text)
    return match[1] if match else ""


def slice_memory(name: str) -> int | None:
    """MiB of the MIG profile in a resource name, product label or profile."""
    match = _PROFILE_WITHIN.search(name)
    return int(match[2]) * 1024 if match else None


def respelt_profile(name: str) -> str | None:
    """The MIG profile that the numbers in a malformed name stand for."""
    numbers = _NUMBERS.search(clip(name.lower()))
    return f"{numbers[1]}g.{numbers[2]}gb{'.me' * bool(numbers[3])}" if numbers else None


class _GpuInstance(Struct, frozen=True):
    profile: str  # as the catalogue lists it: 3g.20gb for 1c.3g.20gb+me
    compute_slices: int
    least_memory: int  # GB; the size in a profile's name is rounded up
    extension: str

    @property
    def takes_media_engines(self) -> bool:
        return self.extension.startswith("me")


def _parse(name: str) -> tuple[_GpuInstance, int] | None:
    """A device's GPU instance, and the compute slices that it uses of it: 1c.3g.20gb uses one of three."""
    if match := _PROFILE.fullmatch(name):
        instance = _GpuInstance(match[2], int(match[3]), max(int(match[4]) - 1, 1), match[5] or "")
        return instance, int(match[1] or match[3])
    return None


def most_instances(model: Model, profile: str) -> int:
    """How many of one profile a card holds; 0 if it has no such profile."""
    parsed = _parse(profile)
    if parsed is None or model.id in _WITHOUT_MIG:
        return 0
    instance, used = parsed
    if instance.extension == "gfx" and (model.capability or math.inf) < _FIRST_CAPABILITY_WITH_GRAPHICS:
        return 0
    if model.mig:
        most = model.mig.get(instance.profile, 0)
    else:
        most = min(MOST_COMPUTE_SLICES // instance.compute_slices, model.memory // instance.least_memory)
    return (min(most, 1) if instance.takes_media_engines else most) * (instance.compute_slices // used)


def why_no_card_holds(model: Model, counts: Mapping[str, int]) -> str:
    """Why no card of this model can hold these instances together, or "" if one can.

    Each profile can start only at certain memory slices. That needs no search: every mix within the
    counts and sums below has a placement, which the tests show by trying them all.
    """
    wanted = {profile: count for profile, count in counts.items() if count > 0}
    if wanted and model.id in _WITHOUT_MIG:
        return f"a {model.id} has no MIG"
    slices_used: Counter[_GpuInstance] = Counter()
    for profile, count in wanted.items():
        parsed, most = _parse(profile), most_instances(model, profile)
        if parsed is None or not most:
            valid = f" (valid: {listing(model.mig, len(model.mig))})" if model.mig else ""
            return f"a {model.id} has no profile {quote(profile)}{valid}"
        if count > most:
            return f"a {model.id} holds at most {most} of {profile}"
        slices_used[parsed[0]] += parsed[1] * count
    instances = [each for each, used in slices_used.items() for _ in range(math.ceil(used / each.compute_slices))]
    if shortage := _shortage(model, instances):
        mix = listing((f"{count} of {profile}" for profile, count in wanted.items()), MOST_COMPUTE_SLICES)
        return f"{mix} do not fit on one {model.id}: {shortage}"
    return ""


def _shortage(model: Model, instances: list[_GpuInstance]) -> str:
    """What one card of this model lacks for all these instances, or "" if it has enough."""
    if sum(each.takes_media_engines for each in instances) > 1:
        return "only one instance can have the media extensions"
    has_compute = max(model.mig.values(), default=MOST_COMPUTE_SLICES)
    if (compute := sum(each.compute_slices for each in instances)) > has_compute:
        return f"they need {compute} compute slices, and it has {has_compute}"
    if not model.mig:
        too_large = sum(each.least_memory for each in instances) > model.memory
        return f"they need more than its {model.memory} GB" if too_large else ""
    has_memory = _next_power_of_two(has_compute)
    # Some cards have a second 1g profile with twice the memory, of which fewer fit.
    memory = sum(
        has_memory // model.mig[each.profile] if each.compute_slices == 1 else _next_power_of_two(each.compute_slices)
        for each in instances
    )
    return f"they need {memory} memory slices, and it has {has_memory}" if memory > has_memory else ""


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()
