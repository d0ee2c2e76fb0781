"""What rules see of a server that an operator builds, and what is kept of a ServingRuntime."""

import json

import msgspec
import pytest
from msgspec.structs import replace

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.cluster.facts.table import CLUSTER_SERVING_RUNTIMES, SERVING_RUNTIMES
from gpuwarden.documents.problems import InputError
from gpuwarden.json_values import dotted
from gpuwarden.kube.locations import pod_locations
from gpuwarden.rules.context import runtimes_in
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.launch.operated_pod_builder import OperatedPodBuilder
from gpuwarden.workload.launch.operated_pods import OperatedPod
from gpuwarden.workload.launch.reading import Readings
from gpuwarden.workload.launch.shell import Budget
from tests.cases.operated_servers import (
    COUNT,
    FORMS,
    KNOWN,
    LIVENESS,
    PREFILL,
    PROBE,
    dynamo,
    env,
    holding,
    inference_service,
    llm_service,
    patch,
    role_based_group,
    runtime,
    serving,
)
from tests.support import compiled, custom, findings_of, judge, run, with_value, write

POLICY = compiled()
URI = "hf://example/chat"


def cluster_of(*objects):
    return NO_CLUSTER.with_objects(objects, listed=True)


def pods_as_run(obj, cluster=NO_CLUSTER, steps=10_000):
    builder = OperatedPodBuilder(obj, POLICY.families, lambda: runtimes_in(cluster, "default"), Budget(steps))
    return [builder.as_run(GpuPod(obj, at, POLICY.families)) for at in pod_locations(obj, POLICY.workloads)]


def launch_in(obj, *runtimes, pod=0):
    container = pods_as_run(obj, cluster_of(*runtimes))[pod].containers[0]
    (launch,) = Readings(POLICY.launchers).of(container).launches
    return launch


def places(obj, rule, *runtimes):
    return [dotted(each.location) for each in findings_of(judge(obj, cluster=cluster_of(*runtimes)), rule)]


@pytest.mark.parametrize(
    "container",
    [
        {"args": ["--model", "/mnt/models"]},
        {"args": ["--model=/mnt/models/"]},
        {"command": ["sh", "-c"], "args": ["vllm serve --model /mnt/models"]},
    ],
)
def test_the_llm_is_the_one_that_kserve_downloads(container):
    model = launch_in(inference_service(storageUri=URI), runtime(**container)).flag("--model")
    assert (model.text, model.spelling, dotted(model.path)) == (URI, "storageUri", "spec.predictor.model.storageUri")


@pytest.mark.parametrize("uri", ["pvc://models/chat", "hf://example/chat:v2", "s3://user:password@host/chat"])
def test_any_other_llm_stays_a_folder(uri):
    assert launch_in(inference_service(storageUri=uri), runtime()).flag("--model").text == "/mnt/models"


def test_a_predictors_own_container_names_its_llm_in_a_variable():
    server = runtime(env=env(STORAGE_URI=URI), **holding(1))["spec"]["containers"]
    obj = custom("serving.kserve.io/v1beta1", "InferenceService", {"predictor": {"containers": server}})
    launch = launch_in(obj)
    assert (launch.flag("--model").text, launch.flags_complete) == (URI, True)


@pytest.mark.parametrize(
    ("obj", "complete"),
    [
        (llm_service(2), True),
        (llm_service(2, spec={"baseRefs": [{"name": "preset"}]}), False),
        (llm_service(2, spec={"worker": {}}), False),
        (llm_service(2, args=["'unclosed"]), False),
        (inference_service(image="vllm/vllm-openai", runtime="unknown"), False),
        (inference_service(), True),
        (dynamo(2), True),
        (dynamo(2, multinode={"nodeCount": 2}), False),
    ],
)
def test_flags_are_complete_only_if_nothing_unseen_may_add_one(obj, complete):
    assert launch_in(obj, *KNOWN).flags_complete == complete


def test_a_decode_server_leaves_its_port_to_the_proxy():
    split = llm_service(spec={"prefill": PREFILL})
    assert [launch_in(llm_service()).port, launch_in(split).port, launch_in(split, pod=1).port] == [8000, 8001, 8000]


@pytest.mark.parametrize(
    ("name", "model", "tag"),
    [("vllm", {}, "v1"), ("vllm", {"runtimeVersion": "v2"}, "v2"), ("kserve-huggingfaceserver", {}, "v1-gpu")],
)
def test_the_image_has_the_tag_that_kserve_gives_it(name, model, tag):
    cluster = cluster_of(runtime(name=name, image="example/server:v1"))
    (pod,) = pods_as_run(inference_service(runtime=name, **model), cluster)
    assert pod.containers[0].image.tag == tag


def test_a_finding_points_at_the_field_that_the_author_wrote():
    assert places(inference_service(4), COUNT, *KNOWN) == ["spec.predictor.model.args[0]"]
    assert places(inference_service(), COUNT, runtime(args=["-tp=4"])) == ["spec.predictor.model.runtime"]
    assert places(llm_service(4), COUNT) == ["spec.parallelism.tensor"]
    group = role_based_group(holding(1) | {"livenessProbe": LIVENESS}, patch(**serving(1)))
    assert places(group, PROBE) == ["spec.roleTemplates[0].template.spec.containers[0].livenessProbe"]


def test_a_fault_in_a_shared_template_is_told_once():
    group = role_based_group(serving(4) | holding(1), patch(), patch(), patch())
    assert places(group, COUNT) == ["spec.roleTemplates[0].template.spec.containers[0].command[3]"]


def test_a_list_that_a_patch_replaces_is_not_merged():
    group = role_based_group(holding(1), patch(**serving(4), **{"$patch": "replace"}))
    assert places(group, COUNT) == []


def test_one_large_template_is_not_merged_into_every_role():
    group = role_based_group(holding(1) | {"args": ["x" * 300_000]}, *[patch()] * 50)
    assert sum(isinstance(each, OperatedPod) for each in pods_as_run(group)) == 3


def test_a_cluster_runtime_is_not_used_while_the_namespaces_own_are_stale():
    cluster = cluster_of(runtime("ClusterServingRuntime"))
    stale = cluster.with_facts(SERVING_RUNTIMES, replace(cluster.of(SERVING_RUNTIMES), stale=True))
    found = [len(findings_of(judge(inference_service(4), cluster=each), COUNT)) for each in (cluster, stale)]
    assert found == [1, 0]


def test_a_cluster_runtime_is_selected_only_if_all_runtimes_are_known():
    some, model = [runtime("ClusterServingRuntime")], inference_service(4, runtime=None)
    assert places(model, COUNT, *some) == []
    assert places(model, COUNT, *some, runtime(name="off", spec={"disabled": True})) != []


def test_no_secret_of_a_runtime_is_kept():
    probe = {"httpGet": {"path": "/health?k=sesame", "port": 80, "httpHeaders": [{"name": "A", "value": "sesame"}]}}
    whole = runtime(
        command=["sh", "-c", "HF_TOKEN=sesame vllm serve m --api-key sesame"],
        args=["--api-key", "sesame", "sesame", "--hf-token=sesame", "https://me:sesame@example.com", "$(MY_TOKEN)"],
        env=env(HF_TOKEN="sesame", MY_TOKEN="sesame", ANYTHING="sesame", DB_PASSWORD="7357", NUM_SHARD="2"),
        envFrom=[{"secretRef": {"name": "sesame"}}],
        livenessProbe=probe,
        startupProbe={"exec": {"command": ["login", "sesame"]}},
        spec={"volumes": [{"name": "v", "secret": {"secretName": "sesame"}}]},
    )
    whole["spec"]["containers"].append({"name": "proxy", "args": ["sesame"]})
    whole["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "sesame"}
    trimmed, fact = SERVING_RUNTIMES.trimmed(whole), SERVING_RUNTIMES.read(whole)
    kept = json.dumps(trimmed) + msgspec.json.encode(fact).decode()
    assert ("sesame" in kept, "7357" in kept, '"NUM_SHARD", "value": "2"' in kept) == (False, False, True)
    assert SERVING_RUNTIMES.read(trimmed) == fact


@pytest.mark.parametrize(
    "prelude",
    [
        "echo sesame | docker login --password-stdin",
        "echo -n 'root:sesame' | chpasswd",
        'if [[ $A == b ]]; then printf "%s" "$USER:sesame"; fi',
        "env A=1 mc alias set store https://example.com me sesame",
        "helm registry login example.com -p sesame",
        "python3 -m login --quiet=1 me sesame",
    ],
)
def test_a_password_with_no_name_is_not_kept_and_the_server_is_still_judged(prelude):
    whole = runtime(command=["sh", "-c", f"{prelude}; export N=4; vllm serve example/chat -tp $N"], args=[])
    trimmed = SERVING_RUNTIMES.trimmed(whole)
    assert ("sesame" in json.dumps(trimmed), "vllm serve example/chat -tp $N" in json.dumps(trimmed)) == (False, True)
    assert SERVING_RUNTIMES.read(trimmed) == SERVING_RUNTIMES.read(whole)
    assert places(inference_service(), COUNT, whole) != []


def test_a_program_that_a_policy_may_know_keeps_its_subcommand_and_its_flags():
    kept = SERVING_RUNTIMES.read(runtime(command=["acme", "serve"], args=["--model", "a/b", "sesame"])).container
    assert [*kept["command"], *kept["args"]] == ["acme", "serve", "--model", "a/b", "$(...)"]


def test_a_huge_runtime_stays_unknown():
    huge = runtime("ClusterServingRuntime", args=["x" * 20_000])
    assert len(msgspec.json.encode(CLUSTER_SERVING_RUNTIMES.read(huge))) < 200
    assert places(inference_service(4), COUNT, huge) == []


def test_check_learns_a_runtime_from_another_file(tmp_path):
    write(tmp_path / "model.yaml", inference_service(4))
    write(tmp_path / "runtime.yaml", runtime())
    assert f"[{COUNT}]" in run("check", str(tmp_path)).output


def paths_in(value, path=()):
    items = value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    for key, item in items:
        yield (*path, key)
        yield from paths_in(item, (*path, key))


@pytest.mark.parametrize("junk", [None, "text", 7, [], [None, {}], {"a": []}], ids=repr)
def test_a_malformed_field_breaks_no_rule(junk):
    for obj in (form(4, 1) for form in FORMS.values()):
        for path in paths_in(obj["spec"], ("spec",)):
            assert judge(with_value(obj, path, junk), POLICY, cluster=cluster_of(*KNOWN)).crashes == []
    whole = runtime(env=env(A="1"), livenessProbe=LIVENESS, spec={"protocolVersions": ["v1"]}, **holding(1))
    for path in paths_in(whole["spec"], ("spec",)):
        cluster = cluster_of(with_value(whole, path, junk))
        assert judge(inference_service(4, runtime=None), POLICY, cluster=cluster).crashes == []


def chat_kind(**server):
    row = {"group": "ml.example.com", "kind": "ChatService", "templates": ["spec.pools[].template"]}
    return [row | {"servers": [{"pods": ["spec.pools[].template"], **server}]}]


def test_a_policy_describes_its_own_operators_server():
    policy = compiled(workloads=chat_kind(command=["vllm", "serve", "m"], flags={"-tp": "spec.pools[].shards"}))
    pools = [{"shards": shards, "template": patch(**holding(2))} for shards in (2, 4)]
    (finding,) = findings_of(judge(custom("ml.example.com/v1", "ChatService", {"pools": pools}), policy), COUNT)
    assert "vLLM with pools[1].shards 4, but holds 2" in finding.problem


@pytest.mark.parametrize(
    ("server", "told"),
    [
        ({"pods": ["spec.template"]}, "spec.template"),
        ({"flags": {"-tp": "spec.others[].shards"}}, "up to its last"),
        ({"llm": ["spec.uri"]}, "give llmFolder too"),
    ],
)
def test_a_mistake_in_servers_is_named(server, told):
    with pytest.raises(InputError, match=told):
        compiled(workloads=chat_kind(**server))
