"""What node labels tell of an autoscaler, and of the nodes that it could add."""

from collections.abc import Iterable, Sequence

from gpuwarden.catalogue.models import AUTO_MODE_LABEL, AZURE_LABEL, GKE_LABEL, KARPENTER_LABEL, LABELS, names_no_card
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.cluster.inventory.templates import TemplatePool
from gpuwarden.kube.selectors import NODE_NAME, Requirement
from gpuwarden.regex import regex

# By a prefix that a provisioner's nodes have, with or without GPUs: the model label that it understands.
_PROVISIONERS = {
    "karpenter.k8s.aws/": KARPENTER_LABEL,
    "eks.amazonaws.com/instance-": AUTO_MODE_LABEL,
    "karpenter.azure.com/": AZURE_LABEL,
    "cloud.google.com/gke-": GKE_LABEL,
}
# Node groups of these platforms can be at zero too.
_SCALING_GROUPS = (
    "karpenter.sh/",
    "eks.amazonaws.com/",
    "k8s.amazonaws.com/accelerator",
    "alpha.eksctl.io/",
    "kubernetes.azure.com/",
    "cluster.vke.volcengine.com/",
)


def provisioner_labels(pools: Sequence[Pool]) -> tuple[str, ...]:
    """The model labels that the cluster's provisioners can make a node for."""
    keys = {key for pool in pools for key in pool.label_keys}
    found = {label for prefix, label in _PROVISIONERS.items() if any(key.startswith(prefix) for key in keys)}
    if any("auto" in pool.values_of("eks.amazonaws.com/compute-type") for pool in pools):
        found.add(AUTO_MODE_LABEL)
    found.update(pool.template.model_label for pool in pools if isinstance(pool, TemplatePool))
    return tuple(label for label in LABELS if label in found)


def shows_autoscaler(pools: Iterable[Pool]) -> bool:
    return any(key.startswith((*_PROVISIONERS, *_SCALING_GROUPS)) for pool in pools for key in pool.label_keys)
