"""How many pods a template stands for, in the kinds where that takes more than reading one field.

Each counter takes the object and the path of a template, and follows that kind's controller.
"""

import math
from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, dig
from gpuwarden.kube.quantity import quantity_or_none
from gpuwarden.kube.selectors import label_text
from gpuwarden.regex import regex

_MAX_INT32 = 2**31 - 1
_DIGITS = regex(r"[0-9]{1,10}")
_MIN_PARALLELISM: KeyPath = ("metadata", "annotations", "kueue.x-k8s.io/job-min-parallelism")
_KSERVE_GPU = regex(r"(nvidia|amd|intel)\.com/gpu|habana\.ai/gaudi|nvidia\.com/mig-.*")


class Size(Struct, frozen=True):
    """The numbers of a PodSet, which explains them."""

    count: int | None
    path: KeyPath
    least: int | None
    most: int | None
    job_path: KeyPath | None = None


def fixed(count: int | None, path: KeyPath) -> Size:
    return Size(count, path, count, count)


def read_count(obj: JsonMap, path: KeyPath, default: int | None) -> int | None:
    """The default where the field is absent; None where it holds anything but a whole number."""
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
    """The same for a number that is written as text, as in an annotation."""
    if (value := dig(obj, path)) is None:
        return default
    return int(text) if _DIGITS.fullmatch(text := label_text(value)) else None


def total(counts: Iterable[int | None]) -> int | None:
    result = 0
    for count in counts:
        if count is None:
            return None
        result += count
    return result


def smaller(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else min(first, second)


def _larger(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else max(first, second)


def _times(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first * second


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
    return replace(fixed(_times(jobs, job.count), job.path if jobs == 1 else path), job_path=job.job_path)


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
    least = read_count(obj, low, read_count(obj, high, count))
    return Size(count, path, smaller(count, least), _larger(count, read_count(obj, high, least)))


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
    groups, size_path = read_count(obj, ("spec", "replicas"), 1), (*template[:-1], "size")
    in_group = read_count(obj, size_path, 1)
    if template[-1] == "leaderTemplate":
        in_group = 1
    elif in_group and type(dig(obj, (*template[:-1], "leaderTemplate"))) is dict:
        in_group -= 1  # the size includes the leader, which otherwise uses the workers' template
    count = _times(groups, in_group)
    path = size_path if groups == 1 and template[-1] != "leaderTemplate" else ("spec", "replicas")
    return Size(count, path, 0 if groups == 0 else in_group, count)


def _volcano_job(obj: JsonMap, template: KeyPath) -> Size:
    path = (*template[:-1], "replicas")
    count = read_count(obj, path, 0)
    return Size(count, path, smaller(count, read_count(obj, (*template[:-1], "minAvailable"), count)), count)


def _inference_service(obj: JsonMap, component: KeyPath) -> Size:
    if component[:2] == ("spec", "predictor") and type(dig(obj, (*component[:2], "workerSpec"))) is dict:
        return _multi_node_predictor(obj, component)
    path = (*component, "minReplicas")
    count = _larger(read_count(obj, path, 1), 1)  # one that scales to zero still needs a pod to answer
    return Size(count, path, 1, _larger(count, read_count(obj, (*component, "maxReplicas"), None) or None))


def _multi_node_predictor(obj: JsonMap, component: KeyPath) -> Size:
    """KServe makes as many pods as it takes to hold tensorParallelSize x pipelineParallelSize GPUs."""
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
                if _KSERVE_GPU.fullmatch(name) and type(amount := quantity_or_none(raw)) is int and amount > 0:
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

    def setting(field: KeyPath, conf_key: str, default: int | None) -> tuple[int | None, KeyPath]:
        conf = ("spec", "sparkConf", conf_key)
        if dig(obj, field) is None and dig(obj, conf) is not None:
            return read_text_count(obj, conf, None), conf
        return read_count(obj, field, default), field

    def dynamic(name: str, default: int | None) -> tuple[int | None, KeyPath]:
        return setting(("spec", "dynamicAllocation", name), f"spark.dynamicAllocation.{name}", default)

    switches = (("spec", "dynamicAllocation", "enabled"), ("spec", "sparkConf", "spark.dynamicAllocation.enabled"))
    is_dynamic = any(label_text(dig(obj, switch)) == "true" for switch in switches)
    instances = setting(("spec", "executor", "instances"), "spark.executor.instances", 0 if is_dynamic else 1)
    if not is_dynamic:
        return fixed(*instances)
    # Spark starts with the largest of the three.
    starts = (instances, dynamic("initialExecutors", 0), dynamic("minExecutors", 0))
    count, path = max(starts, key=lambda start: math.inf if start[0] is None else start[0])
    return Size(count, path, dynamic("minExecutors", 0)[0], _larger(count, dynamic("maxExecutors", None)[0]))


COUNTERS: dict[tuple[str, str], Callable[[JsonMap, KeyPath], Size]] = {
    ("batch", "Job"): _job,
    ("batch", "CronJob"): _job,
    ("batch.volcano.sh", "Job"): _volcano_job,
    ("jobset.x-k8s.io", "JobSet"): _job_set,
    ("kubeflow.org", "MPIJob"): _mpi_job,
    ("kubeflow.org", "PyTorchJob"): _pytorch_job,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _leader_worker_set,
    ("ray.io", "RayCluster"): _ray,
    ("ray.io", "RayJob"): _ray,
    ("ray.io", "RayService"): _ray,
    ("serving.knative.dev", "Service"): _knative_service,
    ("serving.kserve.io", "InferenceService"): _inference_service,
    ("sparkoperator.k8s.io", "SparkApplication"): _spark_application,
    ("trainer.kubeflow.org", "TrainJob"): _train_job,
}
