"""How many GPUs a container sees, where its request tells."""

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.kube.pod import Container
from gpuwarden.workload.gpu_pod import SUSPECT_COUNT, GpuPod
from gpuwarden.workload.traits import Trait

_WHOLE_CARDS = (NVIDIA_GPU, "amd.com/gpu")
_DEVICE_ANNOTATIONS = ("cdi.k8s.io/", "nvidia.cdi.k8s.io/", "devices.gke.io/")


def gpus_in_sight(pod: GpuPod) -> dict[Container, tuple[int, str]]:
    """The count and the resource. It leaves out other accelerators, and containers that may get GPUs in another way."""
    if Trait.CLAIMS in pod.traits or Trait.KAI in pod.traits:
        return {}
    if any(key.startswith(_DEVICE_ANNOTATIONS) for key in pod.annotations):
        return {}
    return {container: held for container in pod.containers if (held := _held(pod, container))}


def _held(pod: GpuPod, container: Container) -> tuple[int, str] | None:
    if container.privileged or "NVIDIA_VISIBLE_DEVICES" in container.env:
        return None
    devices = pod.devices_of.get(container, {}).values()
    if not devices:
        # A name that we do not know may be a renamed GPU.
        return None if Trait.UNKNOWN_NAME in pod.traits else (0, "GPUs")
    cards = [device for device in devices if device.family.unit == "device"]
    if len(cards) != 1 or cards[0].name not in _WHOLE_CARDS:
        return None
    count = cards[0].amount
    return (count, cards[0].name) if type(count) is int and 0 < count < SUSPECT_COUNT else None
