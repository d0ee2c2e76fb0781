"""GPU entries, and choices of nodes, that Kubernetes will never see."""

from collections.abc import Iterator

from gpuwarden.catalogue.families import ResourceFamilies
from gpuwarden.cluster.inventory.gpu_nodes import requires_gpu_label
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig, dotted
from gpuwarden.kube.locations import PodShape
from gpuwarden.kube.misplaced_fields import MisplacedField, misplaced_scheduling_fields
from gpuwarden.kube.pod import REQUIRED_AFFINITY, Container
from gpuwarden.kube.quantity import quantity_or_none
from gpuwarden.kube.schedulers import is_default, is_runai, scheduler_of
from gpuwarden.kube.selectors import from_labels, from_node_term
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.registry import MatchCondition, Options, Pods, further_check, rule
from gpuwarden.rules.requests.amounts import shown
from gpuwarden.rules.violation import Violation, certain_unless
from gpuwarden.wording import clip, nearest, quote
from gpuwarden.workload.gpu_access import NAMES_A_GPU
from gpuwarden.workload.gpu_pod import GpuPod, Trait

# Fields that are in their place, and either cannot hold a resource name or may hold one as a label.
_SPEC_FIELDS = frozenset(
    ("containers", "initContainers", "ephemeralContainers", "nodeSelector", "affinity", "tolerations", "volumes",
     "overhead", "topologySpreadConstraints", "securityContext", "imagePullSecrets", "labels", "annotations",
     "metadata")
)  # fmt: skip
_CONTAINER_FIELDS = frozenset(
    ("resources", "env", "envFrom", "args", "command", "ports", "volumeMounts", "securityContext", "lifecycle",
     "livenessProbe", "readinessProbe", "startupProbe", "nodeSelector")
)  # fmt: skip
_SECTIONS = ("limits", "requests")
_WITHOUT = {
    "nodeSelector": "it may land on other nodes",
    "affinity": "it may land on other nodes",
    "tolerations": "those taints still keep it out",
}
_DEEPEST = 4
_DEEPEST_TEMPLATE = 9  # from a CronJob's spec to a container's limits
# Only an annotation can bring a pod without GPUs here: the API server drops an entry in any other wrong place.
_RESOURCE_AS_ANNOTATION = MatchCondition(
    pod=["@ANNOTATIONS@.exists(k, @READS_AS_REQUEST@ && k.matches('^(@RESOURCES@)$'))"]
)


@rule(
    "misplaced-resource",
    "A GPU entry or node selector at the wrong level, or under a misspelt key",
    subject=Pods(when=[Trait.ANY], sent_if=_RESOURCE_AS_ANNOTATION),
    blames="nesting",
    example=Example(pod_yaml("", resources="limit:\n  nvidia.com/gpu: 1"), pod_yaml()),
)
def misplaced_resource(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """A GPU counts only under a container's `resources.limits`. Anywhere else the pod is refused by
    kubectl or, worse, runs without one.

    Likewise, a GPU pod's `nodeSelector`, `affinity` and `tolerations` count only in the pod's spec. On the
    workload, beside the template's `spec` or in a container they are lost, and the pod may get any card.

    These are unknown fields. `kubectl apply` asks for strict validation, so the API server refuses the object.
    For a client that does not ask, it drops the field with a warning. Either way no webhook sees the field, so
    most of these are found only offline. A custom resource whose schema keeps unknown fields does reach us with them.

    An entry beside a real request only warns, as does one that may be a custom resource's own, or an annotation
    that another scheduler may read. Run:ai's scheduler does read a MIG profile there. A lost choice of nodes only
    warns if it names no GPU label or taint, or if the pod's spec has that field too. It is quiet on a kind that
    [hands it down](kinds.md#what-pods-inherit) to its pods.
    """
    if pod.shape is PodShape.BLOCK:
        return
    if not context.request.from_api:
        yield from _run_together(pod, context)
        if not pod.partial and not pod.containers and (lost := _lost_containers(pod, context)):
            yield lost
            return
    for path, container, certain in _strays(pod, context):
        name, value = str(path[-1]), dig(pod.object, path)
        if quantity_or_none(value) == 0:
            continue
        where = dotted(path[len(container.path if container else pod.path) : -1])
        if "annotations" in path[-2:-1]:
            place = "the pod has it as an annotation"
        elif container:
            place = f"{container} has it {f'under {where}' if where else 'as a field of its own'}"
        else:
            place = f"the pod has it under {dotted(('spec', where)).rstrip('.')}"
        yield Violation(
            f"{shown(value, context)} {clip(name)} is not requested, as {place}",
            "move it to a container's resources.limits",
            path,
            container,
            certainty=certain_unless(
                not certain
                or (container in pod.devices_of if container else Trait.GPU in pod.traits and "resources" not in path)
            ),
        )


@further_check("misplaced-resource", Pods())
def lost_choice_of_nodes(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    if pod.partial or not context.request.from_api:
        yield from (_lost_field(pod, field, context) for field in misplaced_scheduling_fields(pod))


def _lost_field(pod: GpuPod, field: MisplacedField, context: RuleContext) -> Violation:
    name, holder = str(field.path[-1]), field.path[:-1]
    if field.container:
        place = f"in {field.container}"
    else:
        place = f"under {clip(dotted(holder))}" if holder else "at the top of the object"
    is_decisive = _names_gpus(name, dig(pod.object, field.path), context) and not pod.spec.get(name)
    return Violation(
        f"the pod never gets the {name} {place}, so {_WITHOUT[name]}",
        f"move it to {clip(dotted(pod.path))}",
        field.path,
        field.container,
        certainty=certain_unless(field.may_be_read or not is_decisive),
    )


def _names_gpus(field: str, value: Json, context: RuleContext) -> bool:
    """Whether this nodeSelector or affinity requires a GPU's label, or these tolerations are for a GPU's taint."""
    if field == "tolerations":
        keys = (as_text(as_map(each).get("key")) for each in as_list(value))
        return any(context.families.find(key) or NAMES_A_GPU.search(key) for key in keys)
    required = as_list(dig(value, (*REQUIRED_AFFINITY[1:], "nodeSelectorTerms")))
    terms = [from_labels(value)] if field == "nodeSelector" else map(from_node_term, required)
    return any(requires_gpu_label(each, context.catalogue) for term in terms for each in term)


def _lost_containers(pod: GpuPod, context: RuleContext) -> Violation | None:
    """Finds the request of a pod with no containers, under a wrong key on the way to them."""
    proper = (*pod.path, "containers")
    for depth, expected in enumerate(proper):
        above = proper[:depth]
        others = _unplaced(as_map(dig(pod.object, above)), frozenset((str(expected), "metadata", "status")))
        for path in _search(others, above, context.families, _DEEPEST_TEMPLATE):
            value, key = dig(pod.object, path), str(path[depth])
            if path[-2:-1] in (("limits",), ("requests",)) and quantity_or_none(value) != 0:
                misspelt = nearest(key, [str(expected)], cutoff=0.7)
                return Violation(
                    f"{shown(value, context)} {clip(str(path[-1]))} is not requested, "
                    f"as Kubernetes looks for no containers under {clip(dotted((*above, key)))}",
                    f"rename {quote(key)} to {expected}" if misspelt else f"move the container to {dotted(proper)}",
                    (*above, key),
                )
    return None


def _run_together(pod: GpuPod, context: RuleContext) -> Iterator[Violation]:
    """Finds entries with no plain space after their colon, which YAML reads as one piece of text."""
    for container in pod.containers:
        for section in _SECTIONS:
            value = container.resources.get(section)
            for text in value if type(value) is dict else as_text(value).split(" "):
                name, colon, _ = text.partition(":")
                if colon and context.families.find(name):
                    problem = f"{container} has {quote(text)} under {section}, which is text and not a request"
                    yield Violation(
                        problem, "put a plain space after the colon", (*container.resources_path, section), container
                    )


def _strays(pod: GpuPod, context: RuleContext) -> Iterator[tuple[KeyPath, Container | None, bool]]:
    """Each GPU entry that is out of place: its path, its container, and whether nothing else could read it there."""
    families = context.families
    scheduler = scheduler_of(pod.spec)
    for key, value in pod.annotations.items():
        family = families.find(key)
        if family and quantity_or_none(value) and not (family.scheme == "mig" and is_runai(scheduler)):
            yield pod.annotation_path(key), None, not pod.partial and is_default(scheduler)
    # What the API server sends has no unknown fields.
    if context.request.from_api and not pod.partial:
        if "resources" in pod.spec:
            yield from (
                (path, None, True) for path in _search(pod.spec["resources"], (*pod.path, "resources"), families)
            )
        return
    is_template = pod.path[-1:] == ("spec",) and not pod.location.substitutes
    inline = {step for path in pod.location.container_paths for step in path[len(pod.path) :][:1]}
    for key in sorted(pod.spec.keys() - _SPEC_FIELDS - inline):
        if not pod.partial or key in ("resources", *_SECTIONS) or families.find(key):
            for path in _search({key: pod.spec[key]}, pod.path, families):
                yield path, None, is_template
    for container in pod.containers:
        for path in _search(_unplaced(container.raw, _CONTAINER_FIELDS), container.path, families):
            yield path, container, is_template
        resources: Json = container.raw.get("resources")
        proper = frozenset(key for key in _SECTIONS if type(as_map(resources).get(key)) is dict)
        stray = _unplaced(resources, proper) if type(resources) is dict else resources
        for path in _search(stray, container.resources_path, families):
            yield path, container, pod.has_spec and not pod.location.substitutes
        for section in sorted(proper):
            nested = {key: value for key, value in resources[section].items() if type(value) is dict}
            for path in _search(nested, (*container.resources_path, section), families):
                yield path, container, pod.has_spec


def _unplaced(fields: JsonMap, known: frozenset[str]) -> JsonMap:
    return {key: value for key, value in fields.items() if key not in known}


def _search(value: Json, path: KeyPath, families: ResourceFamilies, depth: int = _DEEPEST) -> Iterator[KeyPath]:
    items = value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    for step, item in items:
        if isinstance(item, dict | list):
            if depth:
                yield from _search(item, (*path, step), families, depth - 1)
        elif type(step) is str and "/" in step and families.find(step):
            yield (*path, step)
