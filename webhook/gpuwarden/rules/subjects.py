"""What a rule judges. From this follow when it runs, and what the API server must send for it."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.workload.traits import Trait


class MatchCondition(Struct, frozen=True):
    """CEL that picks out the pods that a rule needs, among those that ask for no GPU. Any one part is enough.

    It may use the expressions of install/admission.yaml, as @NAME@.
    """

    pod: Sequence[str] = ()  # about `object`
    container: Sequence[str] = ()  # about any one container, `c`


class Pods(Struct, frozen=True):
    """Each pod or template with any of these traits. The check gets a GpuPod."""

    when: Sequence[Trait] = (Trait.GPU,)
    # A pod that asks for a GPU is always sent to the webhook. Others are sent only if this holds.
    sent_if: MatchCondition | None = None
    # Without these the check could find nothing, so it is not called.
    needs_trait: Trait | None = None  # besides one of `when`; no fix may bring it about
    needs_pools: bool = False  # an inventory that is not empty
    # False for a rule about what people apply, which passes over the pods that controllers make from it.
    judges_made_pods: bool = True


class Workloads(Struct, frozen=True):
    """Each object with GPU pods, once, unless a controller made it. The check gets a GpuWorkload."""


class Objects(Struct, frozen=True):
    """Each object of these kinds. The check gets it as raw JSON."""

    kinds: Sequence[FactKind[Any]]


class DuplicateKeys(Struct, frozen=True):
    """The values that an object's file loses by writing a key twice. The check gets them as a list of Shadowed."""


Subject = Pods | Workloads | Objects | DuplicateKeys
HAS_CLAIMS = MatchCondition(pod=["has(object.spec.resourceClaims)"])
# Pods that ask for a GPU, or may do so through a claim.
GPU_OR_CLAIM_PODS = Pods(when=[Trait.GPU, Trait.CLAIMS], sent_if=HAS_CLAIMS)
# A pod with one of these may ask for no GPU, so a rule that runs on it needs a MatchCondition.
TRAITS_WITHOUT_A_GPU = frozenset(
    (Trait.ANY, Trait.UNKNOWN_NAME, Trait.ODD_OTHER, Trait.CLAIMS, Trait.KAI, Trait.KAI_UNHEARD)
)
