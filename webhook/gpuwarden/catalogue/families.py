"""Which resource names are accelerators, and what one unit of each is."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

import msgspec
from msgspec import Struct

from gpuwarden.documents.reader import read_data_file
from gpuwarden.lazy import lazy
from gpuwarden.limits import LONGEST_NAME
from gpuwarden.regex import regex

NVIDIA_GPU = "nvidia.com/gpu"
GOOGLE_TPU = "google.com/tpu"
LEGACY_GPU = "alpha.kubernetes.io/nvidia-gpu"
# The vendor of a resource that hands out a GPU's device files, and does not tell whose card it is.
GENERIC = "generic"
# A DRA device class answers to a resource of this name, and so is built in, or declared in a policy, as one.
DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
# Finds, in the name of a resource or a network, a sign of a fast NIC. NVIDIA makes those too.
NAMES_RDMA = regex(r"rdma|infiniband|roce(?!s)|mlnx|mellanox|hostdev|/(efa|ib)\b", re.IGNORECASE)
# No node has this many of any unit, and every size from 1M or 1Mi up is at least this.
SMALLEST_SIZE = 1_000_000

Unit = Literal["device", "percent", "MiB", "GiB"]


class ResourceFamily(Struct, frozen=True):
    """A resource name, or a pattern of names, with its vendor and unit. families.yaml explains the fields."""

    name: str
    pattern: str = ""
    vendor: str = ""
    unit: Unit | Literal["vendor units"] = "device"
    scheme: str = ""
    taint: str = ""

    @property
    def regex(self) -> str:
        return self.pattern or self.name.replace(".", "[.]").replace("*", ".*")


# Stands for any other extended resource, such as a NIC. `ResourceFamilies.find` never gives it.
NO_ACCELERATOR = ResourceFamily("", unit="vendor units")

_TABLE = read_data_file(__file__, "families.yaml")
BUILT_IN = msgspec.convert(_TABLE["families"], tuple[ResourceFamily, ...])
NEIGHBOUR = regex("|".join(_TABLE["neighbours"]))


class ResourceFamilies:
    """The built-in families, with those that a policy adds."""

    def __init__(self, custom: Iterable[ResourceFamily] = ()) -> None:
        self.custom = tuple(custom)
        everything = (*self.custom, *BUILT_IN)
        # Declaring a name that is built in must not take it out of its scheme.
        self.by_name = {family.name: family for family in everything if family.regex == family.name.replace(".", "[.]")}
        self._patterns = [family for family in (*BUILT_IN, *self.custom) if family.name not in self.by_name]
        self._find_cached = lru_cache(maxsize=1024)(self._find)

    def find(self, name: str) -> ResourceFamily | None:
        return self._find_cached(name) if len(name) <= LONGEST_NAME else self._find(name)

    def _find(self, name: str) -> ResourceFamily | None:
        if family := self.by_name.get(name):
            return family
        if "/" not in name:  # as cpu and memory, for which it is not worth compiling the patterns
            return None
        match = self._any_pattern.fullmatch(name)
        return self._patterns[int(match.lastgroup[1:])] if match and match.lastgroup else None

    @lazy
    def _any_pattern(self) -> re.Pattern[str]:
        """One pattern for all of `_patterns`, in which each is a group named after its place."""
        return re.compile("|".join(f"(?P<_{at}>{family.regex})" for at, family in enumerate(self._patterns)))

    def is_custom(self, name: str) -> bool:
        return any(re.fullmatch(family.regex, name) for family in self.custom)
