"""What each rule catches and passes. Run against the engine, and again through the real API server."""

import json
from typing import NamedTuple

from tests.support import GPU, LEGACY, PRIVILEGED, SHARE, V, affinity, container, custom, need, pod, workload


class Case(NamedTuple):
    rule: str
    action: str | None  # None: the rule has nothing to say
    pod: dict
    says: tuple = ()
    options: object = None


def share(core=None, memory=None, cards=None, key="mgpu-core", **annotations):
    limits = {name: value for name, value in ((V + key, core), (V + "mgpu-memory", memory)) if value is not None}
    notes = {V + name.replace("_", "-"): value for name, value in annotations.items()}
    if cards is not None:
        notes |= {V + "multiple-mgpu-train": cards, V + "mgpu-compute-policy": "fixed-share"}
    return pod(limits, annotations=notes)


def keeping_apart(weight=1, **term):
    preferred = [{"weight": weight, "podAffinityTerm": {"topologyKey": "zone", **term}}]
    old = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    return pod({LEGACY: 1}, annotations={OLD_ANNOTATION: json.dumps(old)})


def variable(value=None, **source):
    return {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", **(source or {"value": value})}]}


def mounting(host_path, limits, at="/usr/local/nvidia", **fields):
    mounts = {"volumeMounts": [{"name": "v", "mountPath": at, **fields}]}
    return pod(limits, main=mounts, volumes=[{"name": "v", "hostPath": {"path": host_path}}])


def sidecar(name, gpus=0):
    return container({GPU: gpus} if gpus else None, name=name, restartPolicy="Always")


def others(count):
    return [container(name=f"c{at}") for at in range(count)]


ONE, T4, K80 = {GPU: 1}, {"accelerator": "nvidia-tesla-t4"}, {"accelerator": "nvidia-tesla-k80"}
OLD_ANNOTATION = "scheduler.alpha.kubernetes.io/affinity"
OLD_LABEL = "alpha.kubernetes.io/nvidia-gpu-name"
OLD_AFFINITY = {OLD_ANNOTATION: json.dumps(affinity([need(OLD_LABEL, "In", "Tesla K80", "Tesla P100")]))}
FAMILIES = [
    *(GPU, "nvidia.com/gpu.shared", "nvidia.com/mig-1g.5gb", "amd.com/gpu", "amd.com/cpx_nps4", "gpu.intel.com/i915"),
    *("gpu.intel.com/xe", "habana.ai/gaudi", "aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "google.com/tpu"),
]
TYPOS = {
    **dict.fromkeys(("nvidia.com/gpus", "nvidia.com/GPU", "gpu", "GPUs", "nvidia/gpu", "nvidia-gpu"), GPU),
    **dict.fromkeys(("nvida.com/gpu", "nvidia.io/gpu", "nvidia.com/gup", "nividia.com/gpu", "nvidia.com.gpu"), GPU),
    "amd.com/gpus": "amd.com/gpu",
    "nvidia.com/gpu-shared": "nvidia.com/gpu.shared",
    "habana.ai/guadi": "habana.ai/gaudi",
    V + "mgpu-cores": V + "mgpu-core",
}
NEIGHBOURS = [
    *("nvidia.com/pgpu", "nvidia.com/vgpu", "nvidia.com/gpumem", "nvidia.com/hostdev", "intel.com/gpu"),
    *("nvidia.com/gpu-4gb", "amd.com/npu", "example.com/gpu", "gpu.intel.com/i915_monitoring", "rdma/hca"),
]
INIT_STEPS = [sidecar("s1", 1), container({GPU: 4}, name="warm"), sidecar("s2", 1)]
FIVE_IN_ALL = pod(ONE, more=[container(ONE, name="b")], initContainers=INIT_STEPS)
ALLOWED = {"models": ["t4", "l4"]}
BYPASSES = [
    *(pod(main=variable(value)) for value in ("all", "0,1", "GPU-8d0f")),
    pod(ONE, main=variable("all")),
    pod(initContainers=[container(name="i", **variable(valueFrom={"fieldRef": {"fieldPath": "metadata.name"}}))]),
    *(
        mounting("/dev/null", None, at)
        for at in ("/var/run/nvidia-container-devices/0", "/run//./nvidia-container-devices/cdi/a")
    ),
    *(mounting(path, None) for path in ("/dev/nvidia0", "//dev/./nvidiactl", "/dev/", "/")),
    mounting("/dev", None, subPath="nvidia-uvm"),
    pod(annotations={"cdi.k8s.io/x": "nvidia.com/gpu=all"}),
    pod(annotations={"nvidia.cdi.k8s.io": "management.nvidia.com/gpu=all"}),
    pod(annotations={"nvidia.cdi.k8s.io/container.train": "nvidia.com/gpu=0"}),
    pod(annotations={"devices.gke.io/container.train": "- path: /dev/nvidia0"}),
    pod(ONE, main={"securityContext": PRIVILEGED}),
    pod(main={"securityContext": PRIVILEGED}, nodeSelector=T4),
    pod(main={"securityContext": PRIVILEGED}, affinity=affinity([need("nvidia.com/gpu.present", "Exists")])),
    pod(
        main={"securityContext": {"capabilities": {"add": ["CAP_SYS_ADMIN"]}}},
        tolerations=[{"key": GPU, "operator": "Exists"}],
    ),
]
NO_BYPASSES = [
    pod(main={"securityContext": PRIVILEGED}, nodeSelector={"nvidia.com/gpu.present": "false"}),
    *(pod(main=variable(value)) for value in ("void", "none", "")),
    pod(main={"securityContext": PRIVILEGED}, nodeSelector={"disk": "ssd"}),
    mounting("/dev/shm", ONE),
    mounting("/", None, subPath="etc"),
    workload(mounting("/", None), "DaemonSet"),
    pod(annotations={"cdi.k8s.io/x": "example.com/nic=1"}),
]

CASES = [
    *(Case("request-without-limit", "deny", pod(None, {n: 2}), ('"train"', f"2 {n}", "limits")) for n in FAMILIES),
    Case("request-without-limit", "fix", pod(None, ONE), options="fix"),
    Case("request-without-limit", "deny", pod(None, {LEGACY: 1}), ("1 nvidia.com/gpu",)),
    Case("request-without-limit", None, pod(ONE)),
    Case("request-limit-mismatch", "deny", pod({GPU: 2}, ONE), ('"train"', "1 nvidia.com/gpu", "limit of 2", "equal")),
    Case("request-limit-mismatch", "deny", pod({GPU: 0}, ONE)),
    Case("request-limit-mismatch", "deny", pod({LEGACY: 2}, {LEGACY: 1})),
    *(Case("request-limit-mismatch", None, pod({GPU: 2}, {GPU: same})) for same in (2, "2", "2000m", "2e0", " 2 ")),
    *(Case("fractional-gpu", "deny", pod({n: "500m"}), ('"train"', f"0.5 {n}", "ask for 1")) for n in FAMILIES),
    Case("fractional-gpu", "deny", pod({LEGACY: 1.5}), ("1.5", "ask for 2")),
    Case("fractional-gpu", "deny", pod(initContainers=[container({GPU: 0.5}, name="i")]), ('init container "i"',)),
    *(Case("fractional-gpu", None, pod({GPU: whole})) for whole in ("1000m", 0.9999, 0)),
    Case("invalid-quantity", "deny", pod({GPU: "1Gi"}), ('"train"', "1Gi", "such as 1")),
    Case("invalid-quantity", "deny", pod({GPU: 1073741824}), ("1Gi",)),
    Case("invalid-quantity", "deny", pod({GPU: -1}), ("-1", "negative")),
    Case("invalid-quantity", "warn", pod({GPU: 8000}), ("8000",)),
    Case("invalid-quantity", None, pod({GPU: 1000})),
    *(Case("resource-name-typo", "deny", pod({n: 1}), ('"train"', n, f"write {to}")) for n, to in TYPOS.items()),
    *(Case("resource-name-typo", None, pod({name: 1})) for name in NEIGHBOURS),
    Case("legacy-resource", "fix", pod({LEGACY: 1})),
    Case("legacy-resource", "fix", pod({LEGACY: 1, GPU: "1000m"})),
    Case("legacy-resource", "deny", pod({LEGACY: 1}), ('"train"', "use nvidia.com/gpu"), "deny"),
    Case("legacy-resource", None, pod({LEGACY: 0})),
    Case("legacy-conflict", "deny", pod({LEGACY: 1, GPU: 2}), ('"train"', "1 alpha", "2 nvidia.com/gpu", "keep only")),
    Case("legacy-conflict", None, pod({LEGACY: 2, GPU: 2})),
    Case("driver-host-mount", "fix", mounting("/usr/lib/nvidia-375/bin/", {LEGACY: 1})),
    Case("driver-host-mount", "fix", mounting("/usr/lib/x86_64-linux-gnu/libcuda.so.1", {LEGACY: 1})),
    Case("driver-host-mount", "warn", mounting("/usr/lib/nvidia-384", ONE), options="deny"),
    Case("driver-host-mount", None, mounting("/home/kubernetes/bin/nvidia", {LEGACY: 1})),
    Case("driver-host-mount", None, mounting("/usr/lib/nvidia-384", None)),
    Case("legacy-affinity", "fix", pod({LEGACY: 1}, annotations=OLD_AFFINITY)),
    Case("legacy-affinity", "fix", pod({LEGACY: 1}, nodeSelector={OLD_LABEL: "Tesla-K80"})),
    Case("legacy-affinity", "warn", pod(ONE, annotations=OLD_AFFINITY), (OLD_ANNOTATION,)),
    Case("legacy-affinity", "warn", pod({LEGACY: 1}, annotations={OLD_ANNOTATION: "{"}), (OLD_ANNOTATION, "JSON")),
    Case("legacy-affinity", "fix", keeping_apart(labelSelector={"matchLabels": {"a": "b"}}, namespaces=["ml"])),
    Case("legacy-affinity", "warn", keeping_apart(weight=0)),
    Case("legacy-affinity", "warn", keeping_apart(weight="10")),
    Case("legacy-affinity", "warn", keeping_apart(topologyKey="a zone")),
    Case("legacy-affinity", "warn", keeping_apart(namespaces="ml")),
    Case("legacy-affinity", "warn", keeping_apart(labelSelector={"matchExpressions": [need("a", "In")]})),
    Case("legacy-affinity", "warn", keeping_apart(labelSelector={"matchLabels": {"a": "\ud800"}})),
    Case("legacy-affinity", None, pod({LEGACY: 1}, nodeSelector=K80)),
    Case(
        "mgpu-privileged", "deny", pod(SHARE, more=[container(name="b", securityContext=PRIVILEGED)]), ('"b"', "drop")
    ),
    Case("mgpu-privileged", None, pod(ONE, main={"securityContext": PRIVILEGED})),
    Case("mgpu-rdma", "deny", pod(SHARE, more=[container({V + "rdma": 1}, name="b")]), ('"b"', "1 vke", "drop RDMA")),
    Case("mgpu-rdma", None, pod({**SHARE, V + "rdma": 0})),
    Case("mgpu-rdma", None, pod({GPU: 1, V + "rdma": 1})),
    Case("mgpu-core", "deny", share(120, 2048), ('"train"', "120", "multiple of 100")),
    Case("mgpu-core", "deny", share(0.3, 2048), ("0.3", "30")),
    Case("mgpu-core", "deny", share(None, 2048), ("no core",)),
    *(Case("mgpu-core", None, good) for good in (share(1, 256), share(100), share(800), share(120, 2048, "2"))),
    Case("mgpu-memory", "deny", share(30, "4Gi"), ('"train"', "4Gi", "write 4096")),
    Case("mgpu-memory", "deny", share(30, 255), ("255", "256")),
    Case("mgpu-memory", "deny", share(30), ("no memory",)),
    *(Case("mgpu-memory", None, good) for good in (share(30, 256), share(30, 8000), share(30, "4Ki"), share(200))),
    *(Case("mgpu-multi-card", "deny", share(120, 2048, n), (f'"{n}"', "1 to 8")) for n in ("0", "9", "two", "")),
    Case("mgpu-multi-card", "deny", share(125, 2048, "2"), ("125", "multiple of 2")),
    Case("mgpu-multi-card", "deny", share(240, 2048, "2"), ("120 on each",)),
    Case("mgpu-multi-card", "deny", share(120, 1024, "2"), ("512 on each",)),
    Case("mgpu-multi-card", "deny", share(30, 2048, multiple_mgpu_trian="2"), ('"trian"', "train")),
    Case("mgpu-multi-card", "deny", share(60, 2048, "2", key="reclaimed-mgpu-core"), ("offline",)),
    Case("mgpu-multi-card", "deny", share(120, 2048, container_multiple_gpu="2,2"), ("one count for each",)),
    Case("mgpu-multi-card", None, share(120, 2048, container_multiple_gpu="2")),
    Case("mgpu-multi-card", None, share(120, 2048, "2")),
    Case("mgpu-compute-policy", "deny", share(30, 4096, mgpu_compute_policy="fixed"), ('"fixed"', "fixed-share")),
    Case(
        "mgpu-compute-policy",
        "deny",
        share(5, 4096, key="reclaimed-mgpu-core", mgpu_compute_policy="native-burst-share"),
    ),
    Case("mgpu-compute-policy", None, share(30, 4096, mgpu_compute_policy="native-burst-share")),
    Case("mgpu-container-count", "deny", pod(SHARE, more=others(5)), ("6 containers", "5 or fewer")),
    Case("mgpu-container-count", "deny", pod(SHARE, more=others(4), initContainers=[sidecar("s")])),
    Case("mgpu-container-count", None, pod(SHARE, more=others(4), initContainers=[container(name="i")])),
    Case("mgpu-recommended", "warn", share(33, 4096), ("33", "35")),
    Case("mgpu-recommended", "warn", share(30, 512), ("512", "1024")),
    Case("mgpu-recommended", "warn", share(200, 4096), options="deny"),
    Case("mgpu-recommended", None, share(5, 1024)),
    Case("mgpu-affinity", "fix", pod(SHARE)),
    Case("mgpu-affinity", "deny", pod(SHARE, nodeSelector={"vke.node.gpu.schedule": "nvidia"}), ("agree",)),
    Case("mgpu-affinity", None, pod(SHARE, nodeSelector={"vke.node.gpu.schedule": "mgpu"})),
    Case("max-gpus", "deny", pod({GPU: 5}), ('"train"', "5 GPUs", "4 or fewer"), {"perContainer": 4}),
    Case("max-gpus", "deny", pod({LEGACY: 5}), options={"perPod": 4}),
    Case("max-gpus", "deny", pod({GPU: 3, "amd.com/gpu": 2}), options={"perPod": 4}),
    Case("max-gpus", "deny", share(500), options={"perPod": 4}),
    Case("max-gpus", "deny", FIVE_IN_ALL, ("5 GPUs",), {"perPod": 4}),
    Case("max-gpus", None, FIVE_IN_ALL, options={"perPod": 5}),
    Case("max-gpus", None, pod({GPU: 64})),
    Case("max-containers", "deny", pod(ONE, more=others(3)), ("4 containers", "3 or fewer"), {"max": 3}),
    Case("max-containers", None, pod(more=others(3)), options={"max": 3}),
    Case("accelerator-affinity", "fix", pod(ONE, labels=T4)),
    Case("accelerator-affinity", "fix", pod(ONE), options={"default": ["nvidia-tesla-k80"]}),
    Case("accelerator-affinity", "warn", pod(ONE, labels={"accelerator": "nvidia"}), ('label "accelerator"',)),
    Case("accelerator-affinity", "warn", pod(ONE, annotations={"gpuwarden.io/accelerator": ","}), ("io/accelerator",)),
    Case("accelerator-affinity", "warn", pod(ONE, annotations={"gpuwarden.io/min-gpu-memory": "40"}), ("40Gi",)),
    Case("accelerator-affinity", "warn", pod(ONE, annotations={"gpuwarden.io/accelerators": "t4"}), ("no effect",)),
    Case("accelerator-affinity", None, pod(labels=T4)),
    Case(
        "accelerator-affinity",
        "warn",
        {**workload(pod(ONE)), "metadata": {"name": "p", "annotations": {"gpuwarden.io/accelerator": "t4"}}},
        ("move it",),
    ),
    Case("request-without-limit", "warn", pod(None, {"deviceclass.resource.kubernetes.io/gpu.nvidia.com": 1})),
    Case("accelerator-affinity", None, pod(ONE, labels=T4, nodeSelector={"accelerator": "Tesla-T4"})),
    Case("accelerator-affinity", None, pod({"google.com/tpu": 4}), options={"default": ["t4"]}),
    Case("accelerator-affinity", None, pod(ONE, nodeSelector=K80), options={"default": ["t4"]}),
    Case("accelerator-conflict", "deny", pod(ONE, labels=T4, nodeSelector=K80), ("tesla-t4", "tesla-k80", "agree")),
    Case("accelerator-conflict", "deny", pod(ONE, labels=T4, nodeSelector={"nvidia.com/gpu.product": "NVIDIA-L4"})),
    Case("accelerator-conflict", "deny", pod(ONE, labels=T4, affinity=affinity([need("accelerator", "DoesNotExist")]))),
    Case("accelerator-conflict", "deny", pod(ONE, labels=T4, annotations={"gpuwarden.io/min-gpu-memory": "40Gi"})),
    Case(
        "accelerator-conflict",
        None,
        pod(ONE, labels=T4, affinity=affinity([need("accelerator", "In", "k80")], [need("a", "Exists")])),
    ),
    Case(
        "accelerator-conflict",
        None,
        pod(ONE, labels=T4, nodeSelector={"k8s.amazonaws.com/accelerator": "nvidia-tesla"}),
    ),
    Case("accelerator-conflict", None, pod(ONE, labels=T4, nodeSelector={"accelerator": "t4"})),
    Case("accelerator-allowed", "deny", pod(ONE, labels=K80), ("tesla-k80", "t4, l4"), ALLOWED),
    Case("accelerator-allowed", "deny", pod(ONE, nodeSelector=K80), ("tesla-k80",), ALLOWED),
    Case("accelerator-allowed", "fix", pod(ONE), options=ALLOWED),
    Case("accelerator-allowed", None, pod(ONE, labels=T4), options=ALLOWED),
    Case("accelerator-allowed", None, pod({"amd.com/gpu": 1}), options=ALLOWED),
    Case("runtime-class", "fix", pod(ONE), options={"name": "nvidia"}),
    Case("runtime-class", "deny", pod(ONE), ("runtimeClassName: nvidia",), {"mode": "deny", "name": "nvidia"}),
    Case("runtime-class", None, pod({"amd.com/gpu": 1}), options={"name": "nvidia"}),
    Case("runtime-class", None, pod(), options={"name": "nvidia"}),
    Case("misplaced-resource", "deny", pod(annotations={GPU: "1"}), ("1 nvidia.com/gpu", "resources.limits")),
    Case("shared-memory", "warn", pod({GPU: 2}), ('"train"', "/dev/shm")),
    Case("shared-memory", None, pod({GPU: 2}, hostIPC=True)),
    Case("shared-memory", None, pod({"google.com/tpu": 4})),
    Case("mig-profile", "deny", pod({"nvidia.com/mig-2g10gb": 1}), ('"train"', "mig-2g.10gb")),
    Case("mig-profile", "deny", pod({"nvidia.com/mig-1g.5gb+me": 1}), ("mig-1g.5gb.me",)),
    Case("mig-profile", "deny", pod({"nvidia.com/MIG-1g.5GB": 1}), ("mig-1g.5gb",)),
    Case("mig-profile", "warn", pod({"nvidia.com/mig-7g.79gb": 1})),
    *(
        Case("mig-profile", None, pod({f"nvidia.com/mig-{p}": 1}))
        for p in ("1g.5gb.me", "1g.10gb.shared", "1c.3g.20gb")
    ),
    Case("mig-multiple", "warn", pod({"nvidia.com/mig-1g.5gb": 1, "nvidia.com/mig-2g.10gb": 1}), ("2 MIG slices",)),
    Case("mig-multiple", None, pod({"nvidia.com/mig-1g.5gb": 1})),
    Case("shared-gpu-count", "warn", pod({GPU + ".shared": 4}), ("ask for 1",)),
    Case("shared-gpu-count", None, pod({GPU: 4})),
    *(Case("gpu-bypass", "deny", route, options="deny") for route in BYPASSES),
    *(Case("gpu-bypass", None, harmless, options="deny") for harmless in NO_BYPASSES),
    Case("gpu-bypass", "warn", pod(main=variable("all")), ('"train"', '"all"', "resources.limits")),
    Case("hide-unrequested-gpus", "fix", pod(), options="fix"),
    Case("hide-unrequested-gpus", "fix", pod(ONE, more=others(1)), ('"c0"',), "fix"),
    Case("hide-unrequested-gpus", None, pod(ONE), options="fix"),
    Case("hide-unrequested-gpus", None, pod(annotations={"gpu-fraction": "0.5"}), options="fix"),
    Case("hide-unrequested-gpus", None, pod({"tencent.com/vcuda-core": 50}), options="fix"),
    Case("hide-unrequested-gpus", None, pod()),
    Case("shared-gpu-value", "deny", pod({"nvidia.com/gpumem": "16Gi"}), ('"train"', "16Gi", "MiB", "write 16384")),
    Case("shared-gpu-value", "deny", pod({"aliyun.com/gpu-mem": "8Gi"}), ("GiB", "write 8")),
    Case(
        "shared-gpu-value", "deny", pod({"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-cores": 101}), ("100 or less",)
    ),
    Case("shared-gpu-value", "deny", pod({"nvidia.com/gpumem-percentage": 0.5}), ("write 50",)),
    Case(
        "shared-gpu-value",
        "deny",
        pod({"nvidia.com/gpumem": 3000}, main={"securityContext": PRIVILEGED}),
        ("privileged",),
    ),
    Case("shared-gpu-value", "warn", pod({"nvidia.com/gpucores": 150})),
    Case("shared-gpu-value", None, pod({GPU: 1, "nvidia.com/gpumem": 3000, "nvidia.com/gpucores": 100})),
    *(
        Case("shared-gpu-value", "deny", pod(annotations={"gpu-fraction": v}), ("below 1",))
        for v in ("1", "0", "500m", "nan")
    ),
    Case("shared-gpu-value", "deny", pod(annotations={"gpu-memory": "4Gi"}), ('write "4096"',)),
    Case("shared-gpu-value", "deny", pod(annotations={"gpu-memory": "1", "gpu-fraction": "0.5"}), ("keep one",)),
    Case("shared-gpu-value", "deny", pod(ONE, annotations={"gpu-fraction": "0.5"}), ("keep one",)),
    Case("shared-gpu-value", "deny", pod(annotations={"gpu-fraction-num-devices": "2"}), ("no share",)),
    Case("shared-gpu-value", None, pod(annotations={"gpu-fraction": "0.25", "gpu-fraction-num-devices": "2"})),
    Case(
        "max-gpus",
        "deny",
        pod(annotations={"gpu-fraction": "0.5", "gpu-fraction-num-devices": "3"}),
        options={"perPod": 2},
    ),
    Case("max-containers", "deny", pod({"aliyun.com/gpu-mem": 2}, more=others(1)), options={"max": 1}),
]


def rules_of(case):
    return {} if case.options is None else {case.rule: case.options}


IDS = [f"{case.rule}-{case.action}-{at}" for at, case in enumerate(CASES)]


def known_kinds(resources):
    """One object of each kind that is built in, with these resources in one container."""
    main = {"name": "c", "image": "i", "resources": resources}
    pod_template = {"spec": {"containers": [main]}}
    group = {"template": pod_template}
    return [
        custom("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": {"Worker": group}}),
        custom("kubeflow.org/v1", "TFJob", {"tfReplicaSpecs": {"PS": group}}),
        custom("kubeflow.org/v1", "MPIJob", {"mpiReplicaSpecs": {"Worker": group}}),
        custom("kubeflow.org/v1", "Notebook", group),
        custom("trainer.kubeflow.org/v1", "TrainJob", {"trainer": {"resourcesPerNode": resources}}),
        custom("ray.io/v1", "RayCluster", {"workerGroupSpecs": [{}, group]}),
        custom("ray.io/v1", "RayJob", {"submitterPodTemplate": pod_template}),
        custom("ray.io/v1", "RayService", {"rayClusterConfig": {"headGroupSpec": group}}),
        custom("jobset.x-k8s.io/v1", "JobSet", {"replicatedJobs": [{"template": {"spec": group}}]}),
        custom(
            "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", {"leaderWorkerTemplate": {"workerTemplate": pod_template}}
        ),
        custom("batch.volcano.sh/v1", "Job", {"tasks": [group]}),
        custom("argoproj.io/v1", "Workflow", {"templates": [{"name": "t", "script": {"resources": resources}}]}),
        custom("argoproj.io/v1", "Rollout", group),
        custom("serving.kserve.io/v1", "InferenceService", {"predictor": {"model": {"resources": resources}}}),
        custom("serving.knative.dev/v1", "Service", group),
        custom("sparkoperator.k8s.io/v1", "SparkApplication", {"executor": group}),
    ]
