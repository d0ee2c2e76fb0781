"""Tells whether a launcher may use other pods' GPUs, though none of its flags says so.

Each sign has two forms: one in the workload, and one in the bare pods that its controller makes.
"""

import re
from collections.abc import Callable

from gpuwarden.json_values import as_list, as_map, as_text, dig
from gpuwarden.kube.pod import Container, mounts, normal_path
from gpuwarden.kube.selectors import label_text
from gpuwarden.lazy import lazy
from gpuwarden.regex import regex
from gpuwarden.work import spend
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.launch.commands import Command, Script
from gpuwarden.workload.launch.sizes import GpuUse

_GROUP_LABEL, _GROUP_SIZE = "leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/size"
_CLUSTER_LABELS = frozenset(("ray.io/cluster", "ray.io/node-type", "training.kubeflow.org/job-role"))
_CLUSTER_VARIABLES = ("RAY_ADDRESS", "RAY_NODE_COUNT")  # KServe sets the second
_RAY_PORT = 6379
_STEPS_PER_COMMAND = 15
_JOINING_SCRIPT = regex(r"(?<![a-z])ray(?![a-z])|multi.?node|cluster")
# Beside a template in a custom resource, these make its operator spread one server over several pods.
_WORKER_FIELDS = ("worker", "workerSpec", "multinode", "multiNode")
_NUMBERED_LABELS = frozenset(("statefulset.kubernetes.io/pod-name", "batch.kubernetes.io/job-completion-index"))


def group_size(pod: GpuPod) -> int | None:
    """The pods in each group of its LeaderWorkerSet, where that is known."""
    if pod.kind.runtime == "leaderWorkerSet":
        size = label_text(as_map(dig(pod.object, pod.path[:-2])).get("size", 1))
    else:
        size = label_text(pod.annotations.get(_GROUP_SIZE))
    return int(size) if re.fullmatch(r"[1-9][0-9]{0,5}", size) else None


class Peers:
    """The signs that a pod works with others. Finding them reads scripts, so ask only when a count seems wrong."""

    def __init__(self, pod: GpuPod, read: Callable[[Container], Script]) -> None:
        self._pod = pod
        self._read = read

    def may_share(self, use: GpuUse, container: Container) -> bool:
        """Whether the launch may use the GPUs of other pods."""
        launch = use.launch
        if "hostfile" in launch.launcher.settings:  # it starts its processes on the hosts in a file, if there is one
            nodes = launch.setting("nodes")
            if (nodes is not None and nodes.number != 1) or self._in_cluster:
                return True
            return _may_have_file(container, launch.launcher.default_hostfile)
        if use.nodes or (launch.setting("processes") and launch.launcher.counting != "allPods"):
            return False
        if self._operator_spreads_it:
            return True
        if not launch.complete and self._is_numbered:
            return True
        if launch.launcher.spans_pods_only_by_flag:
            return False
        if self._in_cluster or any(map(launch.variable, _CLUSTER_VARIABLES)):
            return True
        # What we cannot read may join a cluster, and accelerate finds a config file without being told.
        in_sight = launch.launcher.server and self._read(container).complete
        return self._is_numbered and not in_sight

    @lazy
    def _operator_spreads_it(self) -> bool:
        pod = self._pod
        # The keys of Dynamo's `services` are the author's own names.
        paths = (pod.path[:depth] for depth in range(len(pod.path) + 1))
        holders = (as_map(dig(pod.object, path)) for path in paths if path[-1:] != ("services",))
        return pod.partial and any(holder.get(field) is not None for holder in holders for field in _WORKER_FIELDS)

    @lazy
    def _in_cluster(self) -> bool:
        """Whether Ray, MPI, PyTorch or a LeaderWorkerSet joins it to other pods."""
        pod = self._pod
        if (pod.kind.runtime == "leaderWorkerSet" or _GROUP_LABEL in pod.labels) and group_size(pod) != 1:
            return True
        if pod.kind.runtime in ("ray", "mpi", "pytorch"):
            return True
        return not _CLUSTER_LABELS.isdisjoint(pod.labels) or any(map(self._runs_ray, pod.containers))

    @lazy
    def _is_numbered(self) -> bool:
        """Whether it is one of several pods that can find each other by name."""
        pod = self._pod
        if pod.kind.stable_names:
            return True
        job = as_map(dig(pod.object, pod.path[:-2]))
        named = bool(pod.spec.get("subdomain")) or not _NUMBERED_LABELS.isdisjoint(pod.labels)
        return named or job.get("completionMode") == "Indexed" or self._in_cluster

    def _runs_ray(self, container: Container) -> bool:
        ports = (as_map(port).get("containerPort") for port in as_list(container.raw.get("ports")))
        commands = self._read(container).commands
        spend(_STEPS_PER_COMMAND * len(commands))
        return _RAY_PORT in ports or any(map(joins_cluster, commands))


def joins_cluster(command: Command) -> bool:
    """Whether a command runs Ray, or a script whose name says that it starts or joins a cluster."""
    if command.program in ("ray", "ray.scripts.scripts"):
        return True
    names = (word.text.rpartition("/")[2].lower() for word in command.words[:3])
    return any(name.endswith((".sh", ".py")) and _JOINING_SCRIPT.search(name) for name in names)


def _may_have_file(container: Container, path: str | None) -> bool:
    """Whether the container mounts this file or its folder, or names it in its command."""
    if path is None:
        return False
    mounted = (normal_path(as_text(mount.get("mountPath"))) for _, mount in mounts(container))
    return not {path, path.rpartition("/")[0]}.isdisjoint(mounted) or any(
        path in word.text for word in container.argv.words
    )
