"""`shared-memory` speaks only where the container works on its GPUs and nothing else would mount /dev/shm."""

import json

import pytest

from tests.support import GPU, custom, findings_of, judge, pod, run, workload, write

TWO = {GPU: 2}
MOUNT = {"volumeMounts": [{"name": "shm", "mountPath": "/dev/shm/"}]}


def said(obj):
    verdict = judge(obj)
    assert not verdict.crashes
    return [each.message for each in findings_of(verdict, "shared-memory")]


def said_of_folder(folder):
    findings = json.loads(run("check", "--format=json", folder).stdout)["findings"]
    return [each for each in findings if each["rule"] == "shared-memory"]


@pytest.mark.parametrize(
    ("main", "warns"),
    [
        ({"command": ["/bin/sleep"], "args": ["1d"]}, False),
        ({"command": ["tail", "-f", "/dev/null"]}, False),
        ({"command": ["bash", "-c", "--"], "args": ['while true; do echo "$(date)" 2>&1; sleep 9; done']}, False),
        ({"command": ["sh", "-ec", "# wait; then stop\nnvidia-smi -L\ntrap 'exit 0' TERM; sleep 99 & wait"]}, False),
        ({"command": ["sh", "-c", "/usr/sbin/sshd && sleep 1d"]}, False),
        ({"command": ["sh", "-c", "echo ready; sleep inf"]}, False),
        ({"command": ["sh", "-c", "echo 'ready; attach now'; sleep inf"]}, False),
        ({"command": ["env", "A=1", "sleep", "inf"]}, False),
        ({"command": ["sh", "-c", "service ssh start; sleep $((60 * 60))"]}, False),
        ({"args": ["sleep", "inf"]}, False),
        ({"image": "example.test/pause:3"}, False),
        ({"command": ["sh", "-c", "LOSS=`python train.py`; sleep inf"]}, True),
        ({"command": ["sh", "-c", 'echo "$(echo $(python train.py))"']}, True),
        ({"command": ["sh", "-c", "sleep 1; echo 'never closed; python train.py"]}, True),
        ({"command": ["sh", "-c", "echo " + "$(echo " * 400 + ")" * 400]}, True),
        ({}, True),
        ({"command": ["sh", "-c", "sleep 5 && torchrun train.py; sleep 1d"]}, True),
        ({"command": ["sh", "-c", "echo $(python train.py)"]}, True),
        ({"command": ["python", "-c", "sleep"]}, True),
        ({"command": ["bash", "train.sh"]}, True),
        ({"command": ["sh", "-c", "ssh worker train"]}, True),
        ({"args": ["--model", "sleep"]}, True),
        ({"image": ""}, False),
    ],
)
def test_only_a_whole_container_that_works_is_warned(main, warns):
    assert bool(said(pod(TWO, main=main))) is warns


@pytest.mark.parametrize("command", [["sleep", "1d"], ["/usr/sbin/sshd", "-D"]])
def test_a_launcher_starts_work_in_idle_workers(command):
    worker = {"template": {"spec": pod(TWO, main={"command": command})["spec"]}}
    assert said(custom("kubeflow.org/v2beta1", "MPIJob", {"mpiReplicaSpecs": {"Worker": worker}}))


@pytest.mark.parametrize(
    ("limit", "warns"), [("64Mi", True), ("64M", True), ("65Mi", False), (0, False), (None, False)]
)
def test_a_mount_as_small_as_the_default(limit, warns):
    volume = {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": limit}}
    messages = said(pod(TWO, main=MOUNT, volumes=[volume]))
    assert [f"only {limit}, on which NCCL may fail" in each for each in messages] == [True] * warns


def test_only_kinds_whose_controller_adds_nothing_are_warned():
    template = {"template": {"spec": pod(TWO)["spec"]}}
    step = {"name": "t", "container": pod(TWO)["spec"]["containers"][0]}
    assert said(workload(pod(TWO), "CronJob"))
    assert said(custom("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", template))
    assert said(custom("argoproj.io/v1alpha1", "Workflow", {"templates": [step]}))
    assert not said(custom("argoproj.io/v1alpha1", "Workflow", {"templates": [step], "podSpecPatch": "{}"}))
    assert not said(custom("example.com/v1", "Job", template))
    assert not said(custom("ray.io/v1", "RayCluster", {"headGroupSpec": template}))
    assert not said(workload(pod(TWO), "PodTemplate"))


@pytest.mark.parametrize(
    ("runtimes", "warns"),
    [
        ({}, False),
        ({"ServingRuntime": {}}, True),
        ({"ClusterServingRuntime": {}}, True),
        ({"ClusterServingRuntime": MOUNT}, False),
        ({"ClusterServingRuntime": {}, "ServingRuntime": MOUNT}, False),
    ],
)
def test_an_inference_service_is_judged_with_its_runtime(tmp_path, runtimes, warns):
    model = {"runtime": "server", "resources": {"limits": TWO}}
    write(tmp_path / "a.yaml", custom("serving.kserve.io/v1beta1", "InferenceService", {"predictor": {"model": model}}))
    for kind, fields in runtimes.items():
        spec = {"containers": [{"name": "kserve-container", "image": "server", **fields}]}
        runtime = custom("serving.kserve.io/v1alpha1", kind, spec) | {"metadata": {"name": "server"}}
        write(tmp_path / f"{kind}.yaml", runtime)
    assert len(said_of_folder(tmp_path)) == warns


def test_an_inference_service_with_its_own_containers_needs_no_runtime():
    assert said(custom("serving.kserve.io/v1beta1", "InferenceService", {"predictor": pod(TWO)["spec"]}))


def test_a_patch_is_not_warned(tmp_path):
    write(tmp_path / "more.yaml", workload(pod(TWO)))
    assert said_of_folder(tmp_path)
    write(tmp_path / "kustomization.yaml", {"patches": [{"path": "more.yaml"}]})
    assert not said_of_folder(tmp_path)


@pytest.mark.parametrize(("runtime", "told"), [("llama_v1", True), ("llama-v1", False), ("${MY_RUNTIME}", False)])
def test_a_runtime_that_cannot_exist_mounts_nothing(runtime, told):
    model = {"runtime": runtime, "resources": {"limits": TWO}}
    assert bool(said(custom("serving.kserve.io/v1beta1", "InferenceService", {"predictor": {"model": model}}))) == told
