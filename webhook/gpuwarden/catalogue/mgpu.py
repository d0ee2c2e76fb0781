"""The names and limits of Volcengine's mGPU, and what a pod's annotations ask of it."""

from gpuwarden.kube.pod import APP, Container, Pod
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, label_text

_DOMAIN = "vke.volcengine.com/"
CORE = _DOMAIN + "mgpu-core"
RECLAIMED_CORE = _DOMAIN + "reclaimed-mgpu-core"
MEMORY = _DOMAIN + "mgpu-memory"
RDMA = _DOMAIN + "rdma"
CARDS_PREFIX = _DOMAIN + "multiple-mgpu-"
CARDS_LIST = _DOMAIN + "container-multiple-gpu"
COMPUTE_POLICY = _DOMAIN + "mgpu-compute-policy"
NODE_LABEL = "vke.node.gpu.schedule"
QOS_LEVEL = "katalyst.kubewharf.io/qos_level"

DEFAULT_POLICY = "fixed-share"
POLICIES = (DEFAULT_POLICY, "guaranteed-burst-share", "native-burst-share")
WHOLE_CARD = 100
MOST_CARDS = 8


def card_annotation(pod: Pod, container: Container) -> tuple[str, str] | None:
    """The annotation that spreads this container over cards, and the count that it gives."""
    key = CARDS_PREFIX + container.name
    if key in pod.annotations:
        return key, label_text(pod.annotations[key])
    at = container.path[-1] if container.path else None  # a custom resource may itself be the container
    if CARDS_LIST in pod.annotations and container.role is APP and isinstance(at, int):
        counts = label_text(pod.annotations[CARDS_LIST]).split(",", at + 1)
        return CARDS_LIST, counts[at].strip() if at < len(counts) else ""
    return None


def card_count(text: str) -> int | None:
    return int(text) if text in map(str, range(1, MOST_CARDS + 1)) else None


def node_requirements(pod: Pod) -> NodeSelectorTerm:
    """The labels that a node needs for this mGPU pod. A node with no policy label has the default policy."""
    on_mgpu = Requirement(NODE_LABEL, "In", ("mgpu",))
    policy = pod.annotations.get(COMPUTE_POLICY)
    if policy == DEFAULT_POLICY:
        return on_mgpu, Requirement(COMPUTE_POLICY, "NotIn", POLICIES[1:])
    return (on_mgpu, Requirement(COMPUTE_POLICY, "In", (policy,))) if policy in POLICIES else (on_mgpu,)
