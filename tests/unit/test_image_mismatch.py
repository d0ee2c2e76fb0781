"""What an image's name tells, and where a pod with it can land."""

import pytest

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.kube.container import Container
from gpuwarden.workload.launch.images import build_of
from tests.support import GPU, STALE_NODES, affinity, custom, findings_of, judge, need, node, pod

CUDA_13 = "pytorch/pytorch:2.9.1-cuda13.0-cudnn9-runtime"
DRIVER = "nvidia.com/cuda.driver-version.major"
V100, A100 = "Tesla-V100-SXM2-16GB", "NVIDIA-A100-SXM4-40GB"
V100_POOL = {"name": "old", "gpuModel": "v100", "allocatable": {GPU: 4}}


@pytest.mark.parametrize(
    ("image", "told"),
    [
        ("nvidia/cuda:12.4.1-base-ubuntu22.04", "nvidia 12.4"),
        ("mirror.example:5000/hub/nvidia/cuda:13.0.0-devel@sha256:00", "nvidia 13.0"),
        ("nvidia/cuda", "nvidia"),
        ("notnvidia/cuda:13.0.0", None),
        ("nvidia/cuda-tools:13.0.0", None),
        ("nvcr.io/nvidia/pytorch:25.07-py3", "nvidia 12"),
        ("nvcr.io/nvidia/pytorch:25.08-py3", "nvidia 13"),
        ("nvcr.io/nvidia/pytorch:31.01-py3", "nvidia"),
        ("nvcr.io/nvidia/tritonserver:25.10-vllm-python-py3", "nvidia 13"),
        ("nvcr.io/nvidia/tritonserver:25.10-trtllm-python-py3", "nvidia 12"),
        ("nvcr.io/nvidia/tritonserver:25.10-py3-sdk", None),
        ("vllm/vllm-openai:v0.19.1", "nvidia"),
        ("vllm/vllm-openai:v0.20.1", "nvidia 13"),
        ("vllm/vllm-openai:v0.20.1-cu129", "nvidia 12.9"),
        ("vllm/vllm-openai:latest", "nvidia"),
        ("vllm/vllm-openai-rocm:v0.21.0", "amd"),
        ("ghcr.io/llm-d/llm-d-cuda:v0.9.0", "nvidia"),
        ("ghcr.io/ggml-org/llama.cpp:server-cuda13-b11459", "nvidia 13"),
        ("localai/localai:v3.9.0-gpu-nvidia-cuda-12", "nvidia 12"),
        ("lmsysorg/sglang:latest", None),
        ("rocm/dev-ubuntu-22.04:6.4-complete", "amd 6.4"),
        ("rocm/vllm:rocm6.2_mi300_ubuntu20.04", "amd 6.2"),
        ("team/app:v2_cuda-11.8_ubuntu", "nvidia 11.8"),
        ("team/app:cuda-13", None),
        ("team/app:barracuda13.0", None),
        ("team/app:2019-cu13-cu12", None),
        ("team/app:cuda12.8-rocm6.4", None),
        ("team/app-cuda13:1.0", None),
        ("team/app:cu130-" + "x" * 200, None),
    ],
)
def test_what_a_name_tells(image, told):
    build = build_of(Container({"image": image}, ()).image)
    assert (build and f"{build.vendor} {build.version or ''}".strip()) == told


def gpu_node(name, product=A100, labels=None, taints=(), gpus=4):
    return node(name, {GPU: gpus}, {"nvidia.com/gpu.product": product, **(labels or {})}, taints)


def training(image=CUDA_13, gpus=1, env=None, **spec):
    variables = [{"name": name, "value": value} for name, value in (env or {}).items()]
    return pod({GPU: gpus}, main={"image": image, "env": variables}, **spec)


def found(obj, *objects, cluster=None, **policy):
    cluster = cluster or NO_CLUSTER.with_objects(objects, listed=True)
    return findings_of(judge(obj, cluster=cluster, rules={"image-mismatch": "deny"}, **policy), "image-mismatch")


def said(*arguments, **policy):
    return [finding.action for finding in found(*arguments, **policy)]


def test_only_nodes_that_the_pod_can_land_on_count():
    old, new = gpu_node("old", V100, gpus=2), gpu_node("new")
    tainted = gpu_node("old", V100, taints=[{"key": "retired", "effect": "NoSchedule"}])
    assert said(training(), old, new) == ["warn"]
    assert said(training(nodeName="old"), old, new) == ["deny"]
    assert said(training(nodeSelector={"kubernetes.io/hostname": "new"}), old, new) == []
    assert said(training(gpus=4), old, new) == []
    assert said(training(), tainted, new) == []


def test_an_unknown_card_is_not_reported_and_may_do():
    unknown = gpu_node("odd", "Prototype")
    assert said(training(), unknown) == []
    assert said(training(), unknown, gpu_node("old", V100)) == ["warn"]


def test_a_card_that_the_catalogue_lacks_is_known_by_its_labels():
    labels = {"nvidia.com/gpu.compute.major": "6", "nvidia.com/gpu.compute.minor": "1"}
    (finding,) = found(training(), gpu_node("desk", "GeForce-GTX-1080", labels))
    assert "GeForce-GTX-1080, 6.1" in finding.problem
    assert finding.location == ("spec", "containers", 0, "image")


def test_nodes_that_an_autoscaler_may_start_may_do():
    spec = {"nodeClassRef": {"group": "other.example", "name": "default"}, "requirements": []}
    node_pool = custom("karpenter.sh/v1", "NodePool", {"template": {"spec": spec}})
    assert said(training(), node_pool) == []
    assert said(training(), node_pool, gpu_node("old", V100)) == ["warn"]


def test_stale_nodes_are_not_used_but_the_selector_still_is():
    assert said(training(), pools=[V100_POOL]) == ["deny"]
    assert said(training(), pools=[V100_POOL], cluster=STALE_NODES) == []
    assert said(training(nodeSelector={"accelerator": "v100"}), cluster=STALE_NODES) == ["deny"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"labels": {"accelerator": "nvidia-tesla-v100"}}, ["deny"]),
        ({"nodeSelector": {"node.kubernetes.io/instance-type": "p3.2xlarge"}}, ["deny"]),
        ({"nodeSelector": {"accelerator": "nvidia"}}, []),
        ({"affinity": affinity([need("accelerator", "In", "v100", "l4")])}, ["warn"]),
        ({"affinity": affinity([need("accelerator", "In", "v100")], [need("zone", "Exists")])}, ["warn"]),
        ({"affinity": affinity([need("accelerator", "In", "v100", "l4"), need("accelerator", "NotIn", "v100")])}, []),
        ({"affinity": affinity([need("accelerator", "NotIn", "v100")])}, []),
    ],
)
def test_without_nodes_the_pod_itself_tells(spec, expected):
    assert said(training(**spec)) == expected


def test_a_queue_may_choose_the_good_nodes():
    queued = training(labels={"kueue.x-k8s.io/queue-name": "q"})
    assert said(queued, gpu_node("old", V100), gpu_node("new")) == []
    assert said(queued, gpu_node("old", V100)) == ["deny"]


@pytest.mark.parametrize(
    ("image", "labels", "expected"),
    [
        (CUDA_13, {DRIVER: "575"}, ["warn"]),
        (CUDA_13, {DRIVER: "580"}, []),
        (CUDA_13, {DRIVER: "latest"}, []),
        (CUDA_13, {"nvidia.com/cuda.runtime.major": "12"}, ["warn"]),
        ("team/app:cu129", {DRIVER: "525"}, []),
        ("team/app:cu121", {DRIVER: "470"}, ["warn"]),
    ],
)
def test_a_driver_counts_by_major_version_and_only_warns(image, labels, expected):
    assert said(training(image), gpu_node("a", labels=labels)) == expected


@pytest.mark.parametrize(
    "env", [{"VLLM_ENABLE_CUDA_COMPATIBILITY": "1"}, {"LD_LIBRARY_PATH": "/usr/local/cuda/compat"}]
)
def test_forward_compatibility_excuses_the_driver(env):
    assert said(training(env=env), gpu_node("a", labels={DRIVER: "570"})) == []


def test_nodes_of_one_pool_have_their_own_drivers():
    nodes = [gpu_node("a", labels={DRIVER: "570"}), gpu_node("b", labels={DRIVER: "580"}), gpu_node("c")]
    assert "may land on" in found(training(), *nodes)[0].problem
    assert "can land only on" in found(training(nodeName="a"), *nodes)[0].problem
    assert said(training(nodeName="b"), *nodes) == said(training(nodeName="c"), *nodes) == []


def test_a_message_names_a_few_of_many_pools():
    (finding,) = found(training(), pools=[{**V100_POOL, "name": f"p{at}"} for at in range(50)])
    assert finding.problem.endswith('pool "p2" (V100, 7.0) and others')


def test_a_policy_says_what_an_image_is_and_wins_over_its_name():
    def with_entry(image, **entry):
        return said(training(image), pools=[V100_POOL], images=[{"image": image, **entry}])

    assert with_entry("team/app:1", cuda="13.0") == ["deny"]
    assert with_entry("team/app:1", rocm="6.4") == ["deny"]
    assert with_entry(CUDA_13, cuda="12.8") == []
    assert with_entry(CUDA_13, launcher="vllm") == ["deny"]


def test_a_card_that_is_too_old_is_told_before_the_driver():
    (finding,) = found(training(), gpu_node("old", V100, {DRIVER: "535"}), gpu_node("new", labels={DRIVER: "570"}))
    assert "compute capability" in finding.problem


def test_a_share_of_a_card_is_reported_only_where_no_card_will_do():
    share = pod({GPU: 1, "nvidia.com/gpumem": 4000}, main={"image": CUDA_13})
    assert said(share, gpu_node("old", V100), node("plain")) == ["deny"]
    assert said(share, gpu_node("old", V100), gpu_node("new")) == []


def test_an_instance_type_that_the_policy_adds_tells_the_card():
    obj = training(nodeSelector={"node.kubernetes.io/instance-type": "p9.48xlarge"})
    added = {"cloud": "aws", "name": "p9.48xlarge", "gpus": 8, "model": "v100"}
    assert not findings_of(judge(obj), "image-mismatch")
    (finding,) = findings_of(judge(obj, instanceTypes=[added]), "image-mismatch")
    assert "can land only on a card that it selects (V100, 7.0)" in finding.message
