"""`gpuwarden inventory eksctl`, `gke` and `mig-parted`, and the table of instance types."""

import json

import pytest

from gpuwarden.catalogue.instance_types import InstanceTypes
from gpuwarden.documents.reader import read_value
from tests.support import GPU, actions, judge, pod, policy_file, run, write

TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
A100 = ("--gpu-model", "a100.40gb", "--gpus", 4)


def imported(command, given, *flags):
    result = run("inventory", command, "-", *flags, stdin=json.dumps(given))
    assert result.exit_code == 0, result.output
    return {pool["name"]: pool for pool in read_value(result.stdout)["spec"]["pools"]}, result.stderr


def refusal(command, given, *flags):
    result = run("inventory", command, "-", *flags, stdin=json.dumps(given))
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def fits(pools, obj):
    return not actions(judge(obj, pools=list(pools.values())), "no-node-fits")


def eksctl(*groups, key="managedNodeGroups"):
    return {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", key: list(groups)}


def gke(name, machine, accelerator=None, **fields):
    config = {"machineType": machine, "diskSizeGb": 100, "accelerators": [accelerator] if accelerator else []}
    return {"name": name, "config": config, **fields}


def mig(**configs):
    return {"version": "v1", "mig-configs": configs}


def sliced(slices, devices="all", **more):
    return {"devices": devices, "mig-enabled": True, "mig-devices": slices, **more}


def test_the_table():
    types = InstanceTypes()
    p5 = types.find("aws", "p5.48xlarge")
    assert (p5.resource, p5.gpus, p5.gpu_memory, p5.efa) == (GPU, 8, 81920, 32)
    assert types.find("azure", "standard_nd96isr_mi300x_v5").resource == "amd.com/gpu"
    assert types.find("gcp", "p5.48xlarge") is None
    assert {each.cloud for each in types.of_cloud("gcp")} == {"gcp"}


def test_an_eksctl_group():
    group = {"name": "train", "instanceType": "p4de.24xlarge", "maxSize": 3, "efaEnabled": True, "volumeSize": 500}
    pools, told = imported("eksctl", eksctl({**group, "labels": {"team": "ml"}, "taints": [TAINT]}, {"name": "system"}))
    train = pools["train"]
    assert train["allocatable"] == {GPU: 8, "cpu": 96, "memory": "1179648Mi", "vpc.amazonaws.com/efa": 4}
    assert (train["gpuModel"], train["maxNodes"], train["taints"]) == ("a100-80gb", 3, [TAINT])
    assert {"team": "ml", "eks.amazonaws.com/nodegroup": "train"}.items() <= train["labels"].items()
    assert ("allocatable" in pools["system"], told) == (False, "")
    assert [fits(pools, pod({GPU: count}, tolerations=[{"operator": "Exists"}])) for count in (8, 9)] == [True, False]


def test_an_unquoted_boolean_is_spelt_one_way():
    group = "{name: g, labels: {a: TRUE, b: 'TRUE'}, taints: [{key: a, value: True, effect: NoSchedule}]}"
    result = run("inventory", "eksctl", "-", stdin=f"kind: ClusterConfig\nnodeGroups: [{group}]")
    (pool,) = read_value(result.stdout)["spec"]["pools"]
    assert (pool["labels"]["a"], pool["labels"]["b"], pool["taints"][0]["value"]) == ("true", "TRUE", "true")


def test_the_types_of_one_group_share_its_size():
    mixed = {"instanceTypes": ["g5.xlarge", "g5.12xlarge"]}
    group = {"name": "g", "instancesDistribution": mixed, "desiredCapacity": 2, "taints": {GPU: "present:NoSchedule"}}
    pools, _ = imported("eksctl", eksctl(group, key="nodeGroups"))
    found = [(each["allocatable"][GPU], each["nodeGroup"], each["maxNodes"], each["taints"]) for each in pools.values()]
    assert found == [(1, "g", 2, [TAINT]), (4, "g", 2, [TAINT])]


@pytest.mark.parametrize(
    ("command", "given"),
    [
        ("eksctl", eksctl({"name": "new", "instanceType": "p9.96xlarge"})),
        ("eksctl", eksctl({"name": "new", "launchTemplate": {"id": "lt-1"}})),
        ("eksctl", eksctl({"name": "new", "instanceSelector": {"gpus": 1}})),
        ("gke", [gke("new", "a9-highgpu-16g")]),
    ],
)
def test_an_unknown_type_is_named_and_keeps_no_pod_out(command, given):
    pools, told = imported(command, given)
    assert "instanceTypes in a --policy" in told
    assert fits(pools, pod({GPU: 16, "memory": "9Ti"}, nodeSelector={"nvidia.com/gpu.product": "NVIDIA-H200"}))


@pytest.mark.parametrize("name", ["p9.96xlarge", "g5.xlarge"])
def test_a_policy_extends_and_overrides_the_table(tmp_path, name):
    policy = write(tmp_path / "p.yaml", policy_file(instanceTypes=[{"cloud": "aws", "name": name, "gpus": 2}]))
    pools, told = imported("eksctl", eksctl({"name": "g", "instanceType": name}), "--policy", policy)
    assert (pools["g"]["allocatable"], told) == ({GPU: 2}, "")


def test_gke_pools():
    cards = {"acceleratorType": "nvidia-tesla-a100", "acceleratorCount": "2"}
    shared = {"gpuSharingStrategy": "TIME_SHARING", "maxSharedClientsPerGpu": "3"}
    parts = {**cards, "gpuPartitionSize": "3g.20gb", "gpuSharingConfig": shared}
    listed = [
        gke("zonal", "a2-highgpu-2g", cards, locations=["a", "b"], autoscaling={"enabled": True, "maxNodeCount": 4}),
        gke("parts", "a2-highgpu-2g", parts, autoscaling={"enabled": True, "totalMaxNodeCount": 5}),
        gke("fixed", "a3-highgpu-8g", initialNodeCount=1),
    ]
    pools, told = imported("gke", listed)
    assert [(each["allocatable"][GPU], each.get("maxNodes")) for each in pools.values()] == [(2, 8), (12, 5), (8, None)]
    assert pools["parts"]["sharing"] == {"strategy": "time-slicing", "replicas": 3, "failRequestsGreaterThanOne": True}
    assert ("taints" in pools["zonal"], told) == (False, "")
    with_plain, _ = imported("gke", {"nodePools": [*listed, gke("default", "e2-medium")]})
    assert (with_plain["zonal"]["taints"], "taints" in with_plain["default"]) == ([TAINT], False)


def test_mig_parted_configurations():
    file = mig(
        some=[sliced({"1g.5gb": 2, "3g.20gb": 1}, [0, 1]), {"devices": [2, 3], "mig-enabled": False}],
        small=[sliced({"1g.5gb": 7})],
        other=[sliced({"3g.40gb": 2})],
    )
    pools, told = imported("mig-parted", {"kind": "ConfigMap", "data": {"config.yaml": json.dumps(file)}}, *A100)
    assert {name: pool["allocatable"] for name, pool in pools.items()} == {
        "some": {"nvidia.com/mig-1g.5gb": 4, "nvidia.com/mig-3g.20gb": 2, GPU: 2},
        "small": {"nvidia.com/mig-1g.5gb": 28},
    }
    assert "not for this node: other" in told
    single = imported("mig-parted", file, *A100, "--config=small", "--mig-strategy=single")[0]["small"]
    assert (single["allocatable"], single["migProfile"]) == ({GPU: 28}, "1g.5gb")
    assert "3g.40gb" in refusal("mig-parted", file, *A100, "--config=other")
    assert "needs mixed" in refusal("mig-parted", file, *A100, "--config=some", "--mig-strategy=single")


def test_a_device_filter_is_never_guessed_between():
    ids = {"0x20B210DE": 7, "0x20B010DE": 4}
    file = mig(all=[sliced({"1g.10gb": count}, **{"device-filter": [each]}) for each, count in ids.items()])
    large = ("--gpu-model", "a100.80gb", "--gpus", 1)
    assert imported("mig-parted", file, *A100)[0]["all"]["allocatable"] == {"nvidia.com/mig-1g.10gb": 16}
    assert "--device-id" in refusal("mig-parted", file, *large)
    pools, _ = imported("mig-parted", file, *large, "--device-id=0x20b210de")
    assert pools["all"]["allocatable"] == {"nvidia.com/mig-1g.10gb": 7}


@pytest.mark.parametrize(
    ("command", "given", "flags", "said"),
    [
        ("eksctl", {"kind": "Pod"}, (), "holds no ClusterConfig"),
        ("eksctl", eksctl(), (), "has no nodeGroups"),
        ("eksctl", eksctl({"name": "g", "maxSize": "many"}), (), "maxSize: expected a whole number"),
        ("eksctl", eksctl({"name": "g", "instancetype": "g5.xlarge"}), (), 'did you mean "instanceType"'),
        ("eksctl", eksctl({"name": "g", "taints": {"a": "b:Never"}}), (), '"Never"'),
        ("eksctl", eksctl({"name": "g"}, {"name": "g"}), (), "another node group"),
        ("gke", [], (), "holds no node pool"),
        ("gke", [3], (), "is no node pool"),
        ("gke", [gke("g", "n1-standard-4", {"acceleratorType": "nvidia-l4"})], (), "acceleratorCount"),
        ("mig-parted", mig(), A100, "is empty"),
        ("mig-parted", mig(a=[sliced({"big": 1})]), A100, "is not a profile"),
        ("mig-parted", mig(a=[sliced({"1g.5gb": 1})], b=[sliced({"3g.20gb": 2, "1g.5gb": 1})]), A100, ": b: "),
        ("mig-parted", mig(a=[sliced({"1g.5gb": 1})]), ("--gpu-model=t4", "--gpus=1"), "has no MIG"),
    ],
)
def test_bad_input_is_named(command, given, flags, said):
    assert said in refusal(command, given, *flags)
