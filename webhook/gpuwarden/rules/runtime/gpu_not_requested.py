"""A GPU server that is given no GPU, a claim that reaches no container, and a GPU that is only mounted."""

import re
from collections.abc import Iterator

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.cluster.facts.table import CLAIMS, LIMIT_RANGES, NODES
from gpuwarden.json_values import as_list, as_map, as_text
from gpuwarden.kube.pod import Container
from gpuwarden.kube.quantity import STANDARD_RESOURCES, quantity_or_none
from gpuwarden.regex import regex
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, server_yaml
from gpuwarden.rules.registry import DEVICES, HAS_CLAIMS, MatchCondition, Options, Pods, further_check, rule
from gpuwarden.rules.violation import Certainty, Failure, Symptom, Violation
from gpuwarden.wording import clip, quote
from gpuwarden.work import spend
from gpuwarden.workload import gpu_access
from gpuwarden.workload.claims import pod_claims
from gpuwarden.workload.gpu_access import RENDER_DEVICES, RENDER_VENDORS, VISIBLE_DEVICES
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.launch.images import server_image_vendor
from gpuwarden.workload.launch.launchers import GPU_IMAGES
from gpuwarden.workload.launch.operators import runs_as_written

_RESOURCE_OF_VENDOR = {"nvidia": NVIDIA_GPU, "amd": "amd.com/gpu"}
# The API server charges less for `contains` than for a pattern.
_NAMES_A_GPU_BUILD = MatchCondition(
    container=["has(c.image) && ({})".format(" || ".join(f"c.image.contains('{name}')" for name in GPU_IMAGES))]
)
_MOUNTS_RENDER_DEVICES = MatchCondition(
    pod=[
        f"""has(object.spec.volumes) && object.spec.volumes.exists(v,
            has(v.hostPath) && has(v.hostPath.path) && v.hostPath.path.startsWith('{RENDER_DEVICES}'))"""
    ]
)
# Keys by which a scheduler, a runtime or another webhook may be asked for a GPU.
_ASKS_ANOTHER = regex(
    r"gpu(?!warden)|vram|nvidia|cdi\.k8s\.io|devices\.gke\.io|cri-o\.Devices|devices\.nri\.io", re.IGNORECASE
)
_HOST_DEVICES = regex(r"/|/dev(/(?!shm).*)?")
_VISIBLE_DEVICES = (VISIBLE_DEVICES, "AMD_VISIBLE_DEVICES")


@rule(
    "gpu-not-requested",
    "A GPU server with no GPU, a GPU claim that no container uses, or /dev/dri without a request",
    default="warn",
    subject=Pods(when=[Trait.ANY], sent_if=_NAMES_A_GPU_BUILD, as_operated=True),
    reads=[*CLAIMS, LIMIT_RANGES, NODES],
    symptoms=[Symptom(Failure.CRASHED)],
    mended_by=[DEVICES, "claims", "image", "runtimeClassName", "privileged"],
    blames="request",
    example=Example(bad=server_yaml(""), good=server_yaml()),
)
def gpu_not_requested(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """A server that is built for GPUs and asks for none is scheduled on any node. It pulls its image, finds no
    device and stops, or takes a card that another pod holds. The rule knows the public images of the
    [built-in servers](policy.md#launchers-and-images), through a mirror too. Any other image may be a CPU build,
    unless the policy gives its CUDA or ROCm version or lists it in `gpuImages`. Such an image is judged in files and
    workloads; a bare Pod with it is not sent to us.

    It is quiet when the container does something else, such as a download, a benchmark or routing; when the
    server runs on the CPU, through Ray or as an API front only; when the pod has another device, a share, a claim,
    a runtime class or any other way to a GPU; and when a patch, a runtime or a LimitRange may complete it.

    A claim in `resourceClaims` holds its GPUs for the pod, but a container sees them only if it names the claim in
    `resources.claims`. This is reported where the claim or its template is among the inputs.

    A hostPath of `/dev/dri` shows a container the device files, but its device cgroup forbids it to open them, so a
    program such as Jellyfin fails or works on the CPU. This is reported for an unprivileged container in a pod that
    asks for no device. It only warns, since a node's container runtime can be set up to allow them. It is quiet for a
    node agent such as a device plugin, which only lists the files, and for a route that `gpu-bypass` knows.

    Checked against reports of vLLM 0.7.2 and 0.8.4 without a device, and TGI's README, by which
    `--disable-custom-kernels` runs it on the CPU.
    """
    asks_elsewhere = None  # worked out once, and only for a pod with such a server
    for container in pod.containers:
        if container in pod.devices_of or not (vendor := _vendor_of_build(container, context)):
            continue
        if not _is_whole(pod, container, context) or _container_may_get_gpus(container):
            continue
        if asks_elsewhere is None:
            asks_elsewhere = _has_host_devices(pod) or _pod_may_get_gpus(pod, context)
        if asks_elsewhere:
            return
        launch = next((each for each in context.launches(container) if each.needs_gpus), None)
        if launch and not _joins_ray(container, context):
            yield Violation(
                f"{container} runs {launch.launcher.title}, which needs at least 1 GPU, but asks for 0",
                f"add {_RESOURCE_OF_VENDOR[vendor]} to its resources.limits, or use an image that is built for CPUs",
                (*container.path, "image"),
                container,
            )


@further_check("gpu-not-requested", Pods(when=[Trait.CLAIMS], sent_if=HAS_CLAIMS))
def unused_claim(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    uses = (as_map(use) for container in pod.containers for use in as_list(container.resources.get("claims")))
    used = {as_text(use.get("name")) for use in uses}
    known = pod_claims(pod, context.claims, context.families)
    unused = {name: requests for name, requests in known.items() if requests and name not in used}
    if not (unused and pod.containers and all(_is_whole(pod, each, context) for each in pod.containers)):
        return
    for at, entry in enumerate(map(as_map, as_list(pod.spec.get("resourceClaims")))):
        name = as_text(entry.get("name"))
        if any(not request.admin_access for request in unused.get(name, ())):
            yield Violation(
                f"the pod's claim {quote(name)} holds GPUs, but no container names it, so none gets them",
                "add it to a container's resources.claims, or drop it",
                (*pod.path, "resourceClaims", at),
                key=f"claim {name}",
            )


@further_check("gpu-not-requested", Pods(when=[Trait.ANY], needs_trait=Trait.HOST_PATH, sent_if=_MOUNTS_RENDER_DEVICES))
def mounted_only(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    if Trait.GPU in pod.traits:
        return
    host_paths = pod.host_paths()
    first_mounts = {each: next(gpu_access.render_mounts(each, host_paths), None) for each in pod.running()}
    mounting = {container: mount for container, mount in first_mounts.items() if mount}
    if not mounting or gpu_access.is_node_agent(pod) or _pod_may_get_gpus(pod, context):
        return
    for container in mounting:
        # If one of them can open the device, the others may only share its list of mounts.
        has_route = gpu_access.privilege_of(container) or any(gpu_access.device_mounts(container, host_paths))
        if has_route or _container_may_get_gpus(container) or not _is_whole(pod, container, context):
            return
    container, mount = next(iter(mounting.items()))
    yield Violation(
        f"{container} mounts the host's {clip(mount.host_path)}, but asks for no device, so may not open it",
        f"drop the mount, and add {_render_resource(context)} to its resources.limits",
        mount.path,
        container,
        certainty=Certainty.POSSIBLE,
        key="render devices",
    )


def _render_resource(context: RuleContext) -> str:
    """The resource that hands out /dev/dri in this cluster, or else examples of one."""
    spend(len(context.inventory.accelerators))
    families = {name: context.families.find(name) for name in context.inventory.accelerators}
    offered = [
        name for name, each in families.items() if each and each.vendor in RENDER_VENDORS and each.unit == "device"
    ]
    return " or ".join(sorted(offered)[:3]) or "a device plugin's resource, such as gpu.intel.com/i915 or amd.com/gpu,"


def _vendor_of_build(container: Container, context: RuleContext) -> str:
    """Whose GPUs its image is built for. Empty if that is not known, or if the policy says that it needs none."""
    told = context.image_facts(container)
    if told and (told.cuda or told.rocm):
        vendor = "nvidia" if told.cuda else "amd"
    else:
        vendor = server_image_vendor(container, context.launchers)
    if vendor and told and told.vendor:
        return told.vendor if told.vendor in _RESOURCE_OF_VENDOR else ""
    return vendor


def _is_whole(pod: GpuPod, container: Container, context: RuleContext) -> bool:
    """Whether nothing else will complete the container, as a TrainJob does its runtime's."""
    makes_pods = pod.kind.built_in or pod.kind.lifetime is not None
    return runs_as_written(pod, container, is_patch=context.request.is_patch) and makes_pods


def _has_host_devices(pod: GpuPod) -> bool:
    return any(_HOST_DEVICES.fullmatch(path) for _, path in pod.host_paths().values())


def _pod_may_get_gpus(pod: GpuPod, context: RuleContext) -> bool:
    if pod.spec.get("resourceClaims") or pod.spec.get("runtimeClassName"):
        return True
    if any(map(_ASKS_ANOTHER.search, pod.annotations)):
        return True
    limit_ranges = context.facts(LIMIT_RANGES).in_namespace(context.namespace).values()
    spend(sum(1 + sum(1 + 4 * len(limit.default) for limit in each.limits) for each in limit_ranges))
    defaults = (default for each in limit_ranges for limit in each.limits for default in limit.default.items())
    return any(context.families.find(name) and quantity_or_none(amount) != 0 for name, amount in defaults)


def _container_may_get_gpus(container: Container) -> bool:
    if container.privileged or any(name in container.env for name in _VISIBLE_DEVICES):
        return True
    # A request under a wrong key has a rule of its own. A device that we do not know may be an accelerator.
    if any(key not in ("limits", "requests") for key in container.resources):
        return True
    amounts = container.requests | container.limits
    return any(_may_be_a_device(name) and quantity_or_none(amount) != 0 for name, amount in amounts.items())


def _may_be_a_device(resource: str) -> bool:
    return resource not in STANDARD_RESOURCES and not resource.startswith("hugepages-")


def _joins_ray(container: Container, context: RuleContext) -> bool:
    return "RAY_ADDRESS" in container.env or any(each.program == "ray" for each in context.commands(container).commands)
