"""Ways to GPUs around the scheduler's accounting."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.cluster.facts.table import CLAIMS, NODES
from gpuwarden.cluster.inventory.gpu_nodes import holds_whole_node, requires_gpu_label, singles_out_gpu_nodes
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import is_pod
from gpuwarden.kube.pod import INIT, Container
from gpuwarden.kube.selectors import (
    NODE_NAME,
    NodeSelectorTerm,
    from_node_name,
    from_node_term,
    label_text,
)
from gpuwarden.lazy import lazy
from gpuwarden.rules.context import Origin, RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.registry import HAS_CLAIMS, MatchCondition, Objects, Pods, StackOptions, further_check, rule
from gpuwarden.rules.violation import Violation, certain_unless
from gpuwarden.wording import clip, quote
from gpuwarden.workload import gpu_access
from gpuwarden.workload.claims import ALL_DEVICES, pod_claims, requests_in
from gpuwarden.workload.gpu_access import NAMES_A_GPU, NO_DEVICES, VISIBLE_DEVICES
from gpuwarden.workload.gpu_pod import GpuPod, Trait

_REQUEST_GPUS = "ask for GPUs in resources.limits"
_PREFERRED = ("affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
_MAY_HAVE_ROUTE = MatchCondition(
    pod=[
        *HAS_CLAIMS.pod,
        """has(object.metadata.annotations) && object.metadata.annotations.exists(k,
            k.matches('^((nvidia[.])?cdi[.]k8s[.]io(/.*)?|devices[.]gke[.]io/.*)$'))""",
        """has(object.spec.volumes) && object.spec.volumes.exists(v,
            has(v.hostPath) && has(v.hostPath.path) && v.hostPath.path.matches('^[/.]*(dev[/.]*(nvidia.*)?)?$'))""",
    ],
    container=[
        f"has(c.env) && c.env.exists(e, e.name == '{VISIBLE_DEVICES}')",
        "has(c.volumeMounts) && c.volumeMounts.exists(m, m.mountPath.contains('nvidia-container-devices'))",
        """has(c.securityContext) && (has(c.securityContext.privileged) && c.securityContext.privileged
            || has(c.securityContext.capabilities) && has(c.securityContext.capabilities.add)
            && c.securityContext.capabilities.add.exists(a, a.matches('(?i)SYS_ADMIN|^(CAP_)?ALL$')))
            && (@AIMS_AT_NODES@ || has(object.spec.runtimeClassName))""",
    ],
)


class _Way(Enum):
    ANNOTATION = auto()
    VARIABLE = auto()
    GPU_MOUNT = auto()
    ALL_DEVICES_MOUNT = auto()  # the host's /dev or /
    PRIVILEGE = auto()


class _Route(Struct, frozen=True):
    """One place where a pod reaches GPUs without asking for them."""

    way: _Way
    violation: Violation


@rule(
    "gpu-bypass",
    "A way to GPUs around the scheduler's accounting",
    default="warn",
    subject=Pods(when=[Trait.ANY], sent_if=_MAY_HAVE_ROUTE),
    options=StackOptions,
    reads=[NODES, *CLAIMS],
    example=Example(pod_yaml(container=f"env:\n  - {{name: {VISIBLE_DEVICES}, value: all}}"), pod_yaml()),
)
def gpu_bypass(pod: GpuPod, options: StackOptions, context: RuleContext) -> list[Violation]:
    """A cap means little while a pod can see cards that it never asked for. The routes are:

    - `NVIDIA_VISIBLE_DEVICES` with any value but `void`, `none` or nothing, or with a hidden one;
    - a mount under `/var/run/nvidia-container-devices`;
    - the host's `/dev/nvidia*`, `/dev` or `/`;
    - GPU devices in the annotations `cdi.k8s.io/*`, `nvidia.cdi.k8s.io` and `devices.gke.io/*`;
    - `privileged` or `SYS_ADMIN` in a pod that asks for GPUs or aims at GPU nodes;
    - `adminAccess` in a ResourceClaim for GPUs.

    In `warn` mode this is advice, for a workload that reaches GPUs which others may hold. It is
    [quiet](shared-cluster.md#advice-or-guard) about node agents such as the GPU stack, a pod that holds all of
    its node's GPUs, TPU and Neuron pods, a variable that a scheduler fills in, and `adminAccess`.

    In `deny` and `audit` mode it is a guard, and the author's word counts for nothing: the GPU stack is exempt
    by its namespace alone. Only a privileged pod or a DaemonSet with nothing to do with GPUs may mount `/dev`
    and `/`, and an `ownerReference` makes no DaemonSet. Any one affinity term, required or preferred, is an aim;
    so is a toleration or runtime class named for GPUs, and a claim that cannot be read. The variable as KAI
    injects it only warns, in the container that gets the share, and unless `nodeName` takes the pod past KAI.
    See [what admission cannot see](shared-cluster.md#what-admission-cannot-see).
    """
    guarding = _is_guard(context)
    found = list(_routes(pod, context, strict=guarding))
    if not found or options.exempts(context.namespace):
        return []
    needs = _HonestNeeds(pod, context)
    if not guarding:
        return [route.violation for route in found if not needs.explain(route)]
    remedy = _ask_for_exemption(context)
    return [replace(route.violation, remedy=remedy) if needs.explain(route) else route.violation for route in found]


@further_check("gpu-bypass", Objects(CLAIMS))
def admin_access(claim: JsonMap, options: StackOptions, context: RuleContext) -> Iterator[Violation]:
    # Nobody asks for this by mistake: it is how a monitor reaches cards that are in use.
    if not _is_guard(context) or options.exempts(context.namespace):
        return
    for request in requests_in(claim, context.families):
        if request.admin_access:
            problem = f"the request {quote(request.name)} has adminAccess, which reaches GPUs that others hold"
            yield Violation(problem, _ask_for_exemption(context), (*request.path, "adminAccess"))


def _is_guard(context: RuleContext) -> bool:
    """Whether the rule distrusts the pod's author, as it does in `deny` and `audit` mode."""
    return context.setting.mode != "warn"


def _ask_for_exemption(context: RuleContext) -> str:
    namespace = f"the namespace {quote(context.namespace)}" if context.namespace else "its namespace"
    return f"if it needs this, ask the policy's owner to exempt {namespace} in gpu-bypass's exemptNamespaces"


def _routes(pod: GpuPod, context: RuleContext, *, strict: bool) -> Iterator[_Route]:
    for key, value in pod.annotations.items():
        if key.startswith(gpu_access.DEVICE_ANNOTATIONS):
            injects = gpu_access.injects_gpus(key, text := label_text(value))
            if injects or (strict and gpu_access.may_disguise_gpus(key, text)):
                problem = f"the annotation {clip(key)} {'injects' if injects else 'may inject'} GPU devices"
                remedy = f"drop it, and {_REQUEST_GPUS}"
                yield _Route(_Way.ANNOTATION, Violation(problem, remedy, pod.annotation_path(key)))
    host_paths = pod.host_paths()
    privileged = [(each, privilege) for each in pod.containers if (privilege := gpu_access.privilege_of(each))]
    interest = _interest_in_gpus(pod, context, strict=strict) if privileged or host_paths else ""
    may_mount_all = (
        bool(host_paths) and not interest and (bool(privileged) or _runs_on_each_node(pod, context, strict=strict))
    )
    of_kai = gpu_access.served_by_kai(pod) if pod.asks_kai_for_share and not context.skips_scheduler(pod) else None
    for container in pod.containers:
        if VISIBLE_DEVICES in container.env and (violation := _variable(pod, container, by_kai=container is of_kai)):
            yield _Route(_Way.VARIABLE, violation)
        if host_paths or gpu_access.names_toolkit_folder(container):
            for mount in gpu_access.device_mounts(container, host_paths):
                if not (mount.has_all_devices and may_mount_all) or (strict and mount.computed):
                    yield _mount_route(container, mount)
    for container, privilege in privileged if interest else ():
        yield _privilege_route(container, privilege, interest)


def _variable(pod: GpuPod, container: Container, *, by_kai: bool) -> Violation | None:
    if (variable := container.env[VISIBLE_DEVICES]).value in NO_DEVICES:
        return None
    how = f"to {quote(variable.raw)}" if variable.source == "value" else "from a value that we cannot see"
    remedy = "drop it; the device plugin sets it" if container in pod.devices_of else f"drop it, and {_REQUEST_GPUS}"
    return Violation(
        f"{container} sets {VISIBLE_DEVICES} {how}, which shows it GPUs that it does not hold",
        remedy,
        variable.path,
        container,
        certainty=certain_unless(by_kai and variable.source == "configMapKeyRef"),
        key=f"{VISIBLE_DEVICES} {how}",
    )


def _mount_route(container: Container, mount: gpu_access.DeviceMount) -> _Route:
    if mount.host_path:
        problem = f"{container} mounts the host's {clip(mount.host_path)}, which exposes its GPU devices"
    else:
        problem = f"{container} mounts {clip(mount.target)}, which the container toolkit takes as a request for GPUs"
    way = _Way.ALL_DEVICES_MOUNT if mount.has_all_devices else _Way.GPU_MOUNT
    return _Route(way, Violation(problem, f"drop the mount, and {_REQUEST_GPUS}", mount.path, container))


def _privilege_route(container: Container, privilege: str, interest: str) -> _Route:
    whole = privilege == "privileged"
    words = "is privileged" if whole else f"adds the capability {privilege}"
    problem = f"{container} {words}, so can use every GPU of its node, and the pod {interest}"
    path = (*container.path, "securityContext", "privileged" if whole else "capabilities")
    return _Route(_Way.PRIVILEGE, Violation(problem, "drop that; a GPU request needs no privilege", path, container))


def _runs_on_each_node(pod: GpuPod, context: RuleContext, *, strict: bool) -> bool:
    """Whether it is a DaemonSet's. Anyone can write an ownerReference, so if strict, a controller must have sent it."""
    if not strict:
        return pod.is_daemon
    if not is_pod(pod.object):
        return bool(pod.kind.per_node)
    return context.request.origin is Origin.CONTROLLER and pod.is_daemon


def _interest_in_gpus(pod: GpuPod, context: RuleContext, *, strict: bool) -> str:
    """What ties the pod to GPUs, such as "asks for GPUs". If nothing does, it is "", and privilege is allowed."""
    if context.uses_gpus(pod):
        return "asks for GPUs"
    daemon = _runs_on_each_node(pod, context, strict=strict)
    selector, terms = pod.node_selector(), pod.node_terms()
    if daemon and terms:  # the controller pins a pod to each node in turn, which is no choice of its author's
        terms = [tuple(each for each in term if each.key != NODE_NAME) for term in terms]
    preferred = _preferred_terms(pod) if strict else []
    if any(requires_gpu_label(each, context.catalogue) for each in chain(selector, *terms or (), *preferred)):
        return "selects GPU nodes"
    if daemon and not strict:
        return ""
    if strict and (interest := _indirect_interest(pod, context)):
        return interest
    if node_name := as_text(pod.spec.get("nodeName")):
        selector = (from_node_name(node_name), *selector)
    # One term that picks GPU nodes is enough to get there: the others may be decoys.
    choices = [[term] for term in (*(terms or [()]), *preferred)] if strict else [terms or [()]]
    return "selects GPU nodes" if singles_out_gpu_nodes(selector, choices, context.inventory) else ""


def _preferred_terms(pod: GpuPod) -> list[NodeSelectorTerm]:
    return [from_node_term(as_map(each).get("preference")) for each in as_list(dig(pod.spec, _PREFERRED))]


def _indirect_interest(pod: GpuPod, context: RuleContext) -> str:
    """What lets a pod onto a GPU node, but is no proof that its author wants the cards."""
    for toleration in map(as_map, as_list(pod.spec.get("tolerations"))):
        key, value = as_text(toleration.get("key")), as_text(toleration.get("value"))
        if context.families.find(key) or NAMES_A_GPU.search(f"{key} {value}"):
            return f"tolerates the GPU taint {quote(key)}"
    if NAMES_A_GPU.search(runtime := as_text(pod.spec.get("runtimeClassName"))):
        return f"has the runtime class {quote(runtime)}"
    known = pod_claims(pod, context.claims, context.families)
    for claim in map(as_map, as_list(pod.spec.get("resourceClaims"))):
        if (name := as_text(claim.get("name"))) not in known:
            return f"has the claim {quote(name)}, which may be for GPUs"
    return ""


class _HonestNeeds:
    """Tells the routes that an honest pod needs, or that reach nobody else's cards.

    This takes the author's word, so it silences advice, and changes no more than the remedy of a denial.
    """

    def __init__(self, pod: GpuPod, context: RuleContext) -> None:
        self._pod = pod
        self._context = context

    def explain(self, route: _Route) -> bool:
        pod, container = self._pod, route.violation.container
        if self._explain_every_route:
            return True
        if container is None:
            path = route.violation.path
            cards = gpu_access.cards_for_sidecar(str(path[-1]), label_text(dig(pod.object, path)))
            return cards is not None and cards <= self._cards_held
        if route.way is _Way.VARIABLE:
            filled = gpu_access.is_filled_by_scheduler(container.env[VISIBLE_DEVICES], pod)
            return filled and not self._context.skips_scheduler(pod)
        if route.way is _Way.ALL_DEVICES_MOUNT:
            return not self._wants_gpus and not NAMES_A_GPU.search(as_text(pod.spec.get("runtimeClassName")))
        if route.way is _Way.PRIVILEGE:
            sets_up_pod = container.role is INIT and container not in pod.devices_of  # with a sysctl, say
            return not self._wants_gpus or sets_up_pod or gpu_access.mounts_for_others(container)
        return False

    @lazy
    def _explain_every_route(self) -> bool:
        pod, context = self._pod, self._context
        if gpu_access.is_for_other_accelerators(pod):
            return True
        if Trait.GPU in pod.traits:
            return holds_whole_node(pod, context.inventory)
        claimed = list(chain.from_iterable(pod_claims(pod, context.claims, context.families).values()))
        if claimed:
            # A claim with adminAccess watches cards without holding them, and one for all leaves none.
            return all(each.admin_access or each.devices == ALL_DEVICES for each in claimed)
        return gpu_access.is_node_agent(pod)

    @lazy
    def _wants_gpus(self) -> bool:
        return bool(_interest_in_gpus(self._pod, self._context, strict=False))

    @lazy
    def _cards_held(self) -> int:
        return int(sum(self._pod.total_cards().values()))
