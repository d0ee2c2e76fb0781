"""How many pods a template stands for, in the kinds where that takes more than reading one field.

A row's `counter` names an entry of COUNTERS. Each repeats the arithmetic of that kind's controller.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.kinds import CounterName
from gpuwarden.kube.quantity import quantity_or_none
from gpuwarden.kube.schedulers import VOLCANO_SCHEDULER
from gpuwarden.kube.selectors import label_text
from gpuwarden.limits import MAX_POD_TEMPLATES
from gpuwarden.regex import regex

_MAX_INT32 = 2**31 - 1
_DIGITS = regex(r"[0-9]{1,10}")
_MIN_PARALLELISM: KeyPath = ("metadata", "annotations", "kueue.x-k8s.io/job-min-parallelism")
_RBG_PATTERNS = ("standalonePattern", "leaderWorkerPattern", "customComponentsPattern")
_RBG_PATCHES: dict[str | int, tuple[str, str]] = {
    "leaderWorkerPattern": ("leaderTemplatePatch", "workerTemplatePatch"),
    "leaderWorkerSet": ("patchLeaderTemplate", "patchWorkerTemplate"),
}
_RBG_WORKLOAD_TYPE: KeyPath = ("annotations", "rbg.workloads.x-k8s.io/role-workload-type")
_USUAL_GPUS = regex(r"(nvidia|amd|intel)\.com/gpu|habana\.ai/gaudi|nvidia\.com/mig-.*")


class Size(Struct, frozen=True):
    """How many pods a template stands for. PodSet explains each field."""

    count: int | None
    path: KeyPath
    least: int | None
    most: int | None
    job_path: KeyPath | None = None
    runs_later: bool = False


PodCounter = Callable[[JsonMap, Sequence[KeyPath]], Iterable[Size]]


def fixed(count: int | None, path: KeyPath) -> Size:
    """The size of pods that are all needed, and that no autoscaler adds to."""
    return Size(count, path, count, count)


def read_count(obj: JsonMap, path: KeyPath, default: int | None) -> int | None:
    """A whole number at this path: the default where the field is absent, and None where it holds anything else."""
    value: Json = obj
    for step in path:
        if not isinstance(value, dict | list):
            return None
        value = dig(value, (step,))
        if value is None:
            return default
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return int(value) if is_whole and 0 <= value <= _MAX_INT32 else None


def read_text_count(obj: JsonMap, path: KeyPath, default: int | None) -> int | None:
    """As `read_count`, for a number that may be written as text, as in an annotation."""
    if (value := dig(obj, path)) is None:
        return default
    return int(text) if _DIGITS.fullmatch(text := label_text(value)) else None


def total(counts: Iterable[int | None]) -> int | None:
    """The sum, or None if any count is unknown."""
    result = 0
    for count in counts:
        if count is None:
            return None
        result += count
    return result


def smaller(first: int | None, second: int | None) -> int | None:
    """The lesser count, or None if either is unknown."""
    return None if first is None or second is None else min(first, second)


def _larger(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else max(first, second)


def _times(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first * second


def product(obj: JsonMap, factors: Iterable[tuple[KeyPath, int]]) -> Size:
    """Multiply fields, each given with its default. A finding points at the largest."""
    counts = {path: read_count(obj, path, default) for path, default in factors}
    return fixed(reduce(_times, counts.values()), max(counts, key=lambda path: counts[path] or 0))


def repeated(size: Size, copies: Size) -> Size:
    """The size of several copies of a group of pods. Each copy is scheduled by itself, so one is enough to run."""
    path = size.path if copies.count == 1 else copies.path
    least = 0 if copies.count == 0 else size.least
    most = 0 if 0 in (size.most, copies.most) else _times(size.most, copies.most)
    return replace(size, count=_times(size.count, copies.count), path=path, least=least, most=most)


def _one_by_one(count: int | None, path: KeyPath) -> Size:
    """The size of pods that start independently, so that one is enough to run."""
    return Size(count, path, smaller(count, 1), count)


def _autoscaled(obj: JsonMap, bounds: KeyPath) -> Size:
    """The replicas that an autoscaler keeps between `minReplicas` and `maxReplicas`."""
    low = read_count(obj, (*bounds, "minReplicas"), 1)
    return Size(low, (*bounds, "minReplicas"), low, _larger(low, read_count(obj, (*bounds, "maxReplicas"), None)))


def _job(obj: JsonMap, template: KeyPath) -> Size:
    job = template[:-1]
    parallelism = read_count(obj, (*job, "parallelism"), 1)
    count = smaller(parallelism, read_count(obj, (*job, "completions"), parallelism))
    # Kueue may admit a Job with fewer pods. A CronJob holds the annotation in its job template.
    least = smaller(count, read_text_count(obj, (*job[:-1], *_MIN_PARALLELISM), count) or count)
    return Size(count, (*job, "parallelism" if count == parallelism else "completions"), least, count, job)


def _job_set(obj: JsonMap, template: KeyPath) -> Size:
    job, path = _job(obj, template), (*template[:3], "replicas")
    jobs = read_count(obj, path, 1)
    later = any(as_map(each).get("status") == "Complete" for each in as_list(dig(obj, (*template[:3], "dependsOn"))))
    size = fixed(_times(jobs, job.count), job.path if jobs == 1 else path)
    return replace(size, job_path=job.job_path, runs_later=later)


def _mpi_job(obj: JsonMap, template: KeyPath) -> Size:
    path = (*template[:-1], "replicas")
    return fixed(read_count(obj, path, 0 if "Worker" in template else 1), path)


def _pytorch_job(obj: JsonMap, template: KeyPath) -> Size:
    path = (*template[:-1], "replicas")
    count = read_count(obj, path, 1)
    if "worker" not in (str(step).lower() for step in template):
        return fixed(count, path)
    # Where only one of the two bounds is given, the other takes its value.
    low, high = ("spec", "elasticPolicy", "minReplicas"), ("spec", "elasticPolicy", "maxReplicas")
    nodes = read_count(obj, low, read_count(obj, high, count))
    is_scaled = dig(obj, ("spec", "elasticPolicy", "metrics")) is not None  # only then is there an autoscaler
    most = _larger(count, read_count(obj, high, nodes)) if is_scaled else count
    # The bounds are torchrun's, to which a master is a node too. The first worker hosts the rendezvous.
    has_master = any(role.lower() == "master" for role in as_map(dig(obj, template[:-2])))
    if nodes and has_master and (dig(obj, low) or dig(obj, high)):
        nodes = max(nodes - 1, 1)
    return Size(count, path, smaller(count, nodes), most)


def _train_job(obj: JsonMap, resources: KeyPath) -> Size:
    path = ("spec", "trainer", "numNodes")
    return fixed(read_count(obj, path, None), path)  # the default is in the runtime, another object


def _ray(obj: JsonMap, template: KeyPath) -> Size:
    group = template[:-1]
    if template[-1] == "submitterPodTemplate":
        return fixed(1 if dig(obj, (*group, "submissionMode")) in (None, "", "K8sJobMode") else 0, template)
    if "workerGroupSpecs" not in group:
        return fixed(1, group)
    if dig(obj, (*group, "suspend")) is True:
        return fixed(0, (*group, "suspend"))
    wanted = read_count(obj, (*group, "replicas"), 0)
    low = read_count(obj, (*group, "minReplicas"), 0)
    high = read_count(obj, (*group, "maxReplicas"), _MAX_INT32)
    hosts = read_count(obj, (*group, "numOfHosts"), 1)
    replicas = smaller(_larger(wanted, low), high)
    field = "replicas" if replicas in (wanted, None) else "minReplicas" if replicas == low else "maxReplicas"
    count, path = _times(replicas, hosts), (*group, field)
    if dig(obj, (*group[:-2], "enableInTreeAutoscaling")) is not True:
        return fixed(count, path)
    return Size(count, path, _times(smaller(low, high), hosts), None if high == _MAX_INT32 else _times(high, hosts))


def _leader_worker_set(obj: JsonMap, template: KeyPath) -> Size:
    groups_path, size_path = (*template[:-2], "replicas"), (*template[:-1], "size")
    # A DisaggregatedSet's role that is scaled from outside starts with one group, whatever it says.
    is_external = dig(obj, (*template[:-3], "scaling", "mode")) == "External"
    groups = 1 if is_external else read_count(obj, groups_path, 1)
    in_group = read_count(obj, size_path, 1)
    if template[-1] == "leaderTemplate":
        in_group = 1
    elif in_group and type(dig(obj, (*template[:-1], "leaderTemplate"))) is dict:
        in_group -= 1  # the size includes the leader, which otherwise uses the workers' template
    count = _times(groups, in_group)
    path = size_path if groups == 1 and template[-1] != "leaderTemplate" else groups_path
    return Size(count, path, 0 if groups == 0 else in_group, None if is_external else count)


def _volcano_job(obj: JsonMap, template: KeyPath) -> Size:
    task = template[:-1]
    count = read_count(obj, (*task, "replicas"), 0)
    partitions, size = (
        read_count(obj, (*task, "partitionPolicy", key), 0) for key in ("minPartitions", "partitionSize")
    )
    least = read_count(obj, (*task, "minAvailable"), count if partitions == 0 else _times(partitions, size))
    return Size(count, (*task, "replicas"), smaller(count, least), count)


def _inference_service(obj: JsonMap, component: KeyPath) -> Size:
    if component[:2] == ("spec", "predictor") and type(dig(obj, (*component[:2], "workerSpec"))) is dict:
        return _multi_node_predictor(obj, component)
    path = (*component, "minReplicas")
    count = _larger(read_count(obj, path, 1), 1)  # one that scales to zero still needs a pod to answer
    return Size(count, path, 1, _larger(count, read_count(obj, (*component, "maxReplicas"), None) or None))


def _multi_node_predictor(obj: JsonMap, component: KeyPath) -> Size:
    """The number of heads or workers. KServe makes enough for tensorParallelSize x pipelineParallelSize GPUs."""
    head, worker = component[:2], (*component[:2], "workerSpec")
    path = (*worker, "pipelineParallelSize")
    gpus = _times(read_count(obj, (*worker, "tensorParallelSize"), None), read_count(obj, path, None))
    head_gpus, worker_gpus = _kserve_gpus(as_map(dig(obj, head))), _kserve_gpus(as_map(dig(obj, worker)))
    heads, workers = 1, None  # what the object leaves out comes from its ServingRuntime
    if gpus and head_gpus >= gpus:
        workers = 0
    elif gpus and worker_gpus:
        workers = -(-gpus // worker_gpus) - 1
        if not head_gpus and gpus % worker_gpus == 0:
            # The head is given a worker's GPUs, which its own spec does not show: count it as a worker.
            heads, workers = 0, workers + 1
    return fixed(heads, head) if component == head else fixed(workers, path)


def _kserve_gpus(component: JsonMap) -> int:
    containers = [component.get("model"), *as_list(component.get("containers"))[:1]]
    for container in containers:
        for section in ("requests", "limits"):
            for name, raw in as_map(dig(container, ("resources", section))).items():
                if _USUAL_GPUS.fullmatch(name) and type(amount := quantity_or_none(raw)) is int and amount > 0:
                    return amount
    return 0


def _knative_service(obj: JsonMap, template: KeyPath) -> Size:
    def scale(bound: str, default: int) -> tuple[int | None, KeyPath]:
        annotations = (*template, "metadata", "annotations")
        path = (*annotations, f"autoscaling.knative.dev/{bound}-scale")
        if dig(obj, path) is None:
            path = (*annotations, f"autoscaling.knative.dev/{bound}Scale")
        return read_text_count(obj, path, default), path

    (low, low_path), (initial, initial_path), (high, _) = scale("min", 0), scale("initial", 1), scale("max", 0)
    count = _larger(_larger(low, initial), 1)  # one that scales to zero still needs a pod to answer
    if high:  # 0 means no limit
        count = smaller(count, high)
    return Size(count, low_path if count in (low, 1) else initial_path, 1, high or None)


def _spark_application(obj: JsonMap, template: KeyPath) -> Size:
    if "executor" not in template:
        return fixed(1, template[:-1])
    spec = template[: template.index("executor")]

    def setting(field: KeyPath, conf_key: str, default: int | None) -> tuple[int | None, KeyPath]:
        conf = (*spec, "sparkConf", conf_key)
        if dig(obj, field) is None and dig(obj, conf) is not None:
            return read_text_count(obj, conf, None), conf
        return read_count(obj, field, default), field

    def dynamic(name: str, default: int | None) -> tuple[int | None, KeyPath]:
        return setting((*spec, "dynamicAllocation", name), f"spark.dynamicAllocation.{name}", default)

    switches = ((*spec, "dynamicAllocation", "enabled"), (*spec, "sparkConf", "spark.dynamicAllocation.enabled"))
    is_dynamic = any(label_text(dig(obj, switch)) == "true" for switch in switches)
    usual = 2 if obj.get("kind") == "SparkConnect" else 1  # Spark's own default, or the operator's
    instances = setting((*spec, "executor", "instances"), "spark.executor.instances", 0 if is_dynamic else usual)
    if not is_dynamic:
        return fixed(*instances)
    # Spark starts with the largest of the three.
    starts = (instances, dynamic("initialExecutors", 0), dynamic("minExecutors", 0))
    count, path = max(starts, key=lambda start: math.inf if start[0] is None else start[0])
    return Size(count, path, dynamic("minExecutors", 0)[0], _larger(count, dynamic("maxExecutors", None)[0]))


def _llm_inference_service(obj: JsonMap, pod_spec: KeyPath) -> Size:
    workload = pod_spec[:-1]  # the spec, or its prefill
    fields = as_map(dig(obj, workload))
    is_scaled = fields.get("scaling") is not None
    groups = _autoscaled(obj, (*workload, "scaling")) if is_scaled else product(obj, [((*workload, "replicas"), 1)])
    if pod_spec[-1] == "template":
        return repeated(fixed(1, pod_spec), groups)
    parallelism = (*workload, "parallelism")
    data, local, pipeline = (read_count(obj, (*parallelism, key), 0) for key in ("data", "dataLocal", "pipeline"))
    if data is None or local is None or pipeline is None:
        return fixed(None, parallelism)
    if data or local:
        workers = max((data or 1) // (local or 1), 1) - 1  # a preset supplies the leader, if `template` does not
    else:
        workers = max(pipeline, 1) - (fields.get("template") is not None)
    return repeated(fixed(workers, parallelism), groups)


def _nim_service(obj: JsonMap, pod_spec: KeyPath) -> Size:
    spec = pod_spec[:1]
    is_scaled = dig(obj, (*spec, "scale", "enabled")) is True
    groups = _autoscaled(obj, (*spec, "scale", "hpa")) if is_scaled else product(obj, [((*spec, "replicas"), 1)])
    path = (*spec, "multiNode", "parallelism", "pipeline")
    nodes = _larger(read_count(obj, path, 1), 1)
    return repeated(fixed(nodes, groups.path if nodes == 1 else path), groups)


def _dynamo(obj: JsonMap, path: KeyPath) -> Size:
    component = path[:3] if path[1:2] in (("services",), ("components",)) else path[:1]
    replicas = product(obj, [((*component, "replicas"), 1)])
    if dig(obj, (*component, "multinode")) is None:
        return _one_by_one(replicas.count, replicas.path)
    return repeated(product(obj, [((*component, "multinode", "nodeCount"), 2)]), replicas)


def _grove(obj: JsonMap, pod_spec: KeyPath) -> Size:
    spec = pod_spec[:-1]
    count = _larger(read_count(obj, (*spec, "replicas"), 1), 1)  # Grove reads 0 as 1
    least = smaller(count, read_count(obj, (*spec, "minAvailable"), count))
    most = _larger(count, read_count(obj, (*spec, "autoScalingConfig", "maxReplicas"), count))
    clique = Size(count, (*spec, "replicas"), least, most)
    name, groups = dig(obj, (*spec[:-1], "name")), ("spec", "template", "podCliqueScalingGroups")
    # No clique is in two groups, so a valid object has no more groups than cliques.
    for at, group in enumerate(as_list(dig(obj, groups))[:MAX_POD_TEMPLATES]):
        if name in as_list(as_map(group).get("cliqueNames")):
            copies = product(obj, [((*groups, at, "replicas"), 1)])
            high = read_count(obj, (*groups, at, "scaleConfig", "maxReplicas"), copies.count)
            return repeated(clique, replace(copies, most=_larger(copies.count, high)))
    return clique


def _model_serving(obj: JsonMap, template: KeyPath) -> Size:
    role = template[:-1]
    replicas = (*role, "replicas")
    in_replica = (*role, "workerReplicas") if template[-1] == "workerTemplate" else None
    size = product(obj, [(replicas, 1), *([(in_replica, 0)] if in_replica else [])])
    if dig(obj, ("spec", "schedulerName")) not in (None, "", VOLCANO_SCHEDULER):
        return replace(size, least=0)  # no other scheduler is given a gang
    floor = ("spec", "template", "gangPolicy", "minRoleReplicas", as_text(dig(obj, (*role, "name"))))
    needed = read_count(obj, floor, read_count(obj, replicas, 1))
    return replace(size, least=smaller(size.count, _times(needed, read_count(obj, in_replica, 0) if in_replica else 1)))


def _role_based_group(obj: JsonMap, templates: Sequence[KeyPath]) -> Iterator[Size]:
    """Count a role's pods at the layers, of its template and patches, whose GPUs they get. The other layers get 0."""
    known, counts = set(templates), dict.fromkeys(templates, fixed(0, ("spec", "roles")))
    devices = {path: _devices_in(dig(obj, path)) for path in templates}
    gpus = {path: {each for each in devices[path] if _USUAL_GPUS.fullmatch(each[1])} for path in templates}
    shared = {label_text(dig(obj, (*path[:-1], "name"))): path for path in templates if "roleTemplates" in path}
    for at in range(len(as_list(dig(obj, ("spec", "roles"))))):
        for size, layers in layered_pods(obj, ("spec", "roles", at), shared):
            written = [layer for layer in layers if layer in known]
            in_force = [
                layer
                for at, layer in enumerate(written)
                if gpus[layer] and all(gpus[layer].isdisjoint(gpus[above]) for above in written[at + 1 :])
            ]
            for counted in in_force or [layer for layer in written if devices[layer]][-1:] or written[:1]:
                counts[counted] = _one_by_one(total((counts[counted].count, size.count)), size.path)
    return (counts[path] for path in templates)


def layered_pods(obj: JsonMap, role: KeyPath, shared: dict[str, KeyPath]) -> Iterator[tuple[Size, list[KeyPath]]]:
    """Each sort of pod of a RoleBasedGroup's role: how many there are, and the paths of its layers, lowest first."""
    fields, replicas = as_map(dig(obj, role)), ((*role, "replicas"), 1)
    pattern = next(((*role, key) for key in _RBG_PATTERNS if fields.get(key) is not None), role)  # v1alpha1 has none
    base = shared.get(label_text(dig(obj, (*pattern, "templateRef", "name"))), (*pattern, "template"))
    layers = [base, (*pattern, "templateRef", "patch"), (*role, "templatePatch")]
    group = (*role, "leaderWorkerSet") if pattern == role else pattern
    made_as = dig(fields, ("workload", "kind")) or dig(fields, _RBG_WORKLOAD_TYPE)
    is_plain = as_text(made_as).endswith(("Deployment", "StatefulSet")) if made_as else pattern == role
    if not is_plain and group[-1] in _RBG_PATCHES and dig(obj, group) is not None:
        leader, worker = _RBG_PATCHES[group[-1]]
        leaders, size = product(obj, [replicas]), read_count(obj, (*group, "size"), 1)
        yield leaders, [*layers, (*group, leader)]
        yield repeated(fixed(size and size - 1, (*group, "size")), leaders), [*layers, (*group, worker)]
    elif not is_plain and (components := as_list(dig(obj, (*pattern, "components")))):
        for component in ((*pattern, "components", at) for at in range(len(components))):
            yield product(obj, [replicas, ((*component, "size"), 1)]), [(*component, "template")]
    else:
        yield product(obj, [replicas]), layers


def _devices_in(template: Json) -> set[tuple[str, str]]:
    """Each container's name, with each extended resource that it asks for."""
    return {
        (label_text(container.get("name")), name)
        for container in map(as_map, as_list(dig(template, ("spec", "containers"))))
        for section in ("limits", "requests")
        for name in as_map(dig(container, ("resources", section)))
        if "/" in name
    }


def _each(count_one: Callable[[JsonMap, KeyPath], Size]) -> PodCounter:
    """A counter for a kind in which each template can be counted by itself."""
    return lambda obj, templates: [count_one(obj, template) for template in templates]


COUNTERS: dict[CounterName, PodCounter] = {
    "dynamo": _each(_dynamo),
    "grove": _each(_grove),
    "inferenceService": _each(_inference_service),
    "job": _each(_job),
    "jobSet": _each(_job_set),
    "knative": _each(_knative_service),
    "leaderWorkerSet": _each(_leader_worker_set),
    "llmInferenceService": _each(_llm_inference_service),
    "modelServing": _each(_model_serving),
    "mpi": _each(_mpi_job),
    "nimService": _each(_nim_service),
    "pytorch": _each(_pytorch_job),
    "ray": _each(_ray),
    "roleBasedGroup": _role_based_group,
    "spark": _each(_spark_application),
    "trainer": _each(_train_job),
    "volcano": _each(_volcano_job),
}
