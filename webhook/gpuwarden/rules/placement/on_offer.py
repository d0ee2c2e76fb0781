"""What to ask for in place of a resource that no node offers. Rules share this, so that their advice agrees."""

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import slice_memory
from gpuwarden.regex import regex
from gpuwarden.wording import clip, nearest

MIG_PREFIX = "nvidia.com/mig-"
_NUMBERS = regex(r"([0-9]+)\D{0,3}?([0-9]+)(?:gi?b?)?[-_.+]?(me)?")


def respelt_profile(name: str) -> str | None:
    """The MIG profile that the numbers in a malformed name stand for."""
    numbers = _NUMBERS.search(clip(name.lower()))
    return f"{numbers[1]}g.{numbers[2]}gb{'.me' * bool(numbers[3])}" if numbers else None


def offered_instead(name: str, inventory: Inventory) -> str:
    """A clause that "ask for that" can follow. The inventory must have some accelerator."""
    profile = respelt_profile(name) if name.lower().startswith(MIG_PREFIX) else None
    if profile and MIG_PREFIX + profile in inventory.offering:
        return f"the nearest is {MIG_PREFIX}{profile}"
    if memory := slice_memory(name) or slice_memory(MIG_PREFIX + (profile or "")):
        if slices := [each for each in inventory.accelerators if slice_memory(each)]:
            size = name.partition("mig-")[2][:2]
            best = min(slices, key=lambda each: (abs((slice_memory(each) or 0) - memory), f"mig-{size}" not in each))
            return f"the nearest is {best}"
        if single := next((pool for pool in inventory.gpu_pools if pool.mig_profile), None):
            return f"{single.title} offers {single.mig_profile} slices as {NVIDIA_GPU}"
    best = nearest(name, inventory.accelerators) or inventory.accelerators[0]
    return f"{inventory.offering[best][0].title} offers {best}"
