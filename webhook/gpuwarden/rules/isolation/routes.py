"""The ways in which a pod can reach GPUs without asking for them."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto

from msgspec import Struct

from gpuwarden.json_values import as_list, as_map, as_text
from gpuwarden.kube.pod import Container, mounts, normal_path
from gpuwarden.kube.selectors import label_text
from gpuwarden.regex import regex
from gpuwarden.rules.base import MatchCondition, RuleContext, Violation, certain_unless
from gpuwarden.rules.isolation.aim import NAMES_A_GPU, gpu_concern, runs_on_each_node
from gpuwarden.rules.isolation.schedulers import served_by_kai
from gpuwarden.wording import clip, quote
from gpuwarden.workload.gpu_pod import GpuPod

VARIABLE = "NVIDIA_VISIBLE_DEVICES"
GRANTS_NOTHING = ("", "void", "none")
_ASK = "ask for GPUs in resources.limits"
_DEVICE_ANNOTATIONS = ("cdi.k8s.io", "nvidia.cdi.k8s.io", "devices.gke.io/")
_DEVICE_MOUNT = regex(r"(/var)?/run/nvidia-container-devices(/.*)?")
# GKE's annotation is YAML, where an escape, a tag or a device number can stand for a GPU's name.
_DISGUISED_DEVICE = regex(r"[\\!]|/char/")
MAY_HAVE_ROUTE = MatchCondition(
    pod=[
        "has(object.spec.resourceClaims)",
        """has(object.metadata.annotations) && object.metadata.annotations.exists(k,
            k.matches('^((nvidia[.])?cdi[.]k8s[.]io(/.*)?|devices[.]gke[.]io/.*)$'))""",
        """has(object.spec.volumes) && object.spec.volumes.exists(v,
            has(v.hostPath) && has(v.hostPath.path) && v.hostPath.path.matches('^[/.]*(dev[/.]*(nvidia.*)?)?$'))""",
    ],
    container=[
        f"has(c.env) && c.env.exists(e, e.name == '{VARIABLE}')",
        "has(c.volumeMounts) && c.volumeMounts.exists(m, m.mountPath.contains('nvidia-container-devices'))",
        """has(c.securityContext) && (has(c.securityContext.privileged) && c.securityContext.privileged
            || has(c.securityContext.capabilities) && has(c.securityContext.capabilities.add)
            && c.securityContext.capabilities.add.exists(a, a.matches('(?i)SYS_ADMIN|^(CAP_)?ALL$')))
            && (@AIMS_AT_NODES@ || has(object.spec.runtimeClassName))""",
    ],
)


class Way(Enum):
    ANNOTATION = auto()
    VARIABLE = auto()
    GPU_MOUNT = auto()
    ALL_DEVICES_MOUNT = auto()  # the host's /dev or /
    PRIVILEGE = auto()


class Route(Struct, frozen=True):
    way: Way
    violation: Violation


def routes(pod: GpuPod, context: RuleContext, *, strict: bool) -> Iterator[Route]:
    for key, value in pod.annotations.items():
        if key.startswith(_DEVICE_ANNOTATIONS) and (verb := _injects(key, label_text(value), strict=strict)):
            problem = f"the annotation {clip(key)} {verb} GPU devices"
            yield Route(Way.ANNOTATION, Violation(problem, f"drop it, and {_ASK}", pod.annotation_path(key)))
    host_paths = pod.host_paths()
    privileged = [(container, power) for container in pod.containers if (power := _power(container))]
    concern = gpu_concern(pod, context, strict=strict) if privileged or host_paths else ""
    node_agent = (
        bool(host_paths) and not concern and (bool(privileged) or runs_on_each_node(pod, context, strict=strict))
    )
    kai_container = served_by_kai(pod, context)
    for container in pod.containers:
        if VARIABLE in container.env and (violation := _variable(pod, container, by_kai=container is kai_container)):
            yield Route(Way.VARIABLE, violation)
        if host_paths or _names_device_folder(container):
            yield from _mounts(container, host_paths, node_agent=node_agent, strict=strict)
    for container, (field, words) in privileged if concern else ():
        problem = f"{container} {words}, so can use every GPU of its node, and the pod {concern}"
        path = (*container.path, "securityContext", field)
        yield Route(Way.PRIVILEGE, Violation(problem, "drop that; a GPU request needs no privilege", path, container))


def _injects(key: str, value: str, *, strict: bool) -> str:
    domain = key.partition("/")[0]
    if domain == "nvidia.cdi.k8s.io":
        return "injects" if value.strip() else ""
    if not (domain == "cdi.k8s.io" or key.startswith("devices.gke.io/")):
        return ""
    if NAMES_A_GPU.search(value):
        return "injects"
    return "may inject" if strict and domain == "devices.gke.io" and _DISGUISED_DEVICE.search(value) else ""


def _variable(pod: GpuPod, container: Container, *, by_kai: bool) -> Violation | None:
    if (variable := container.env[VARIABLE]).value in GRANTS_NOTHING:
        return None
    how = f"to {quote(variable.raw)}" if variable.source == "value" else "from a value that we cannot see"
    remedy = "drop it; the device plugin sets it" if container in pod.devices_of else f"drop it, and {_ASK}"
    return Violation(
        f"{container} sets {VARIABLE} {how}, which shows it GPUs that it does not hold",
        remedy,
        variable.path,
        container,
        certainty=certain_unless(by_kai and variable.source == "configMapKeyRef"),
        key=f"{VARIABLE} {how}",
    )


def _names_device_folder(container: Container) -> bool:
    for mount in as_list(container.raw.get("volumeMounts")):
        if type(mount) is dict and "nvidia-container-devices" in as_text(mount.get("mountPath")):
            return True
    return False


def _mounts(
    container: Container, host_paths: Mapping[str, tuple[int, str]], *, node_agent: bool, strict: bool
) -> Iterator[Route]:
    for at, mount in mounts(container):
        target, problem, way = as_text(mount.get("mountPath")), "", Way.GPU_MOUNT
        if "nvidia-container-devices" in target and _DEVICE_MOUNT.fullmatch(normal_path(target)):
            problem = f"{container} mounts {clip(target)}, which the container toolkit takes as a request for GPUs"
        elif host_paths and (volume := host_paths.get(as_text(mount.get("name")))) and volume[1]:
            below = as_text(mount.get("subPath") or mount.get("subPathExpr"))
            # A variable can lead anywhere in the volume.
            computed = "$(" in below and not mount.get("subPath")
            source = normal_path(f"{volume[1]}/{'' if computed else below}")
            excused = node_agent and not (strict and computed)
            if source.startswith("/dev/nvidia") or (source in ("/", "/dev") and not excused):
                problem = f"{container} mounts the host's {clip(source)}, which exposes its GPU devices"
                way = Way.ALL_DEVICES_MOUNT if source in ("/", "/dev") else way
        if problem:
            path = (*container.path, "volumeMounts", at)
            yield Route(way, Violation(problem, f"drop the mount, and {_ASK}", path, container))


def _power(container: Container) -> tuple[str, str] | None:
    security = container.raw.get("securityContext")
    if type(security) is not dict:
        return None
    if security.get("privileged") is True:
        return "privileged", "is privileged"
    for added in as_list(as_map(security.get("capabilities")).get("add")):
        if as_text(added).upper().removeprefix("CAP_") in ("SYS_ADMIN", "ALL"):
            return "capabilities", f"adds the capability {added}"
    return None
