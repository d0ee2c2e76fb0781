"""What may give a pod a GPU, though it is not known to: a resource that we have not heard of, or an unseen claim."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gpuwarden.catalogue.families import NAMES_RDMA
from gpuwarden.json_values import Json, as_list, as_map, as_text
from gpuwarden.kube.container import Container
from gpuwarden.kube.quantity import quantity_or_none
from gpuwarden.regex import regex
from gpuwarden.workload.claims import ClaimRequest
from gpuwarden.workload.gpu_pod import GpuPod

_NAMES_A_GPU = regex(r"gpu|cuda", re.IGNORECASE)


def possible_gpu_resources(pod: GpuPod) -> Iterator[tuple[Container, str]]:
    """Each unknown resource that a container asks for and whose name suggests a GPU."""
    for container, name in pod.unknown_names:
        amount = quantity_or_none(container.limits.get(name, container.requests.get(name)))
        if amount != 0 and _suggests_a_gpu(name):
            yield container, name


def _suggests_a_gpu(name: str) -> bool:
    return bool(_NAMES_A_GPU.search(name)) or ("nvidia" in name.lower() and not NAMES_RDMA.search(name))


def names_possible_gpu_claim(entries: Json, known: Mapping[str, Sequence[ClaimRequest]]) -> bool:
    """Whether a pod's `resourceClaims`, or a container's `claims`, name one that has GPUs or is not `known`."""
    names = (as_text(as_map(entry).get("name")) for entry in as_list(entries))
    return any(name not in known or known[name] for name in names)
