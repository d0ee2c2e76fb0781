"""Whether a pod looks after its node, as drivers, device plugins, exporters and maintenance jobs do."""

from gpuwarden.json_values import as_text
from gpuwarden.kube.identity import is_daemon, owners_of
from gpuwarden.kube.pod import Container, mounts
from gpuwarden.kube.selectors import label_text
from gpuwarden.regex import regex
from gpuwarden.workload.gpu_pod import GpuPod

# The kubelet's, the container runtime's and the kernel's own files. A workload has no use for them.
_NODE_FILES = regex(
    r"(/var/lib/kubelet|(/var)?/run/(nvidia|containerd|crio|cdi|systemd)|/etc/(containerd|crio|cdi|kubernetes|systemd)"
    r"|/etc/(modprobe\.d|nvidia-container-runtime)|(/usr)?/lib/(modules|firmware)|/boot|/proc|/sys)(/.*)?"
)
# The container toolkit gives these containers the capabilities to manage or watch MIG devices.
_MANAGEMENT_VARIABLES = ("NVIDIA_MIG_CONFIG_DEVICES", "NVIDIA_MIG_MONITOR_DEVICES")
_MANAGEMENT_DEVICES = "management.nvidia.com/"


def looks_after_node(pod: GpuPod) -> bool:
    """For a pod that holds no GPU. Any author can write these signs, so they must never lift a denial."""
    if is_daemon(pod.object) or any(owner.get("kind") == "Node" for owner in owners_of(pod.object)):
        return True
    if pod.spec.get("hostPID") is True or pod.spec.get("priorityClassName") == "system-node-critical":
        return True
    paths = {path for _, path in pod.host_paths().values()}
    return (
        any(map(_NODE_FILES.fullmatch, paths))
        or ("/" in paths and any(container.privileged for container in pod.containers))
        or any(name in container.env for container in pod.containers for name in _MANAGEMENT_VARIABLES)
        or any(label_text(value).startswith(_MANAGEMENT_DEVICES) for value in pod.annotations.values())
    )


def mounts_for_others(container: Container) -> bool:
    """As a FUSE sidecar does. The API server allows it only to a privileged container."""
    return any(as_text(mount.get("mountPropagation")) == "Bidirectional" for _, mount in mounts(container))
