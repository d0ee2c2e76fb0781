"""Cluster facts from files: --cluster and load_cluster."""

import json

import pytest

import gpuwarden
from gpuwarden.cluster.facts.table import NAMESPACES, NODES, RESOURCE_CLAIMS, WATCHED_KINDS
from gpuwarden.documents.writer import dump_yaml
from gpuwarden.policy.loading import load_policy_and_cluster
from tests.chart import of_kind, render
from tests.support import GPU, as_list, claim, custom, node, pod, policy_file, run, write

TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
NODE_OBJECTS = [node("small", {GPU: 2}), node("large", {GPU: 4})]
DEV = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "dev", "labels": {"tier": "dev"}}}
OTHER = custom("v1", "ConfigMap", {})
POLICIES = (
    policy_file("fits", rules={"no-node-fits": "deny"}),
    policy_file(
        "dev", match={"namespaceSelector": {"matchLabels": {"tier": "dev"}}}, rules={"max-gpus": {"perPod": 1}}
    ),
)


@pytest.fixture
def policy(tmp_path):
    return write(tmp_path / "policies/policy.yaml", *POLICIES)


@pytest.fixture
def cluster(tmp_path):
    return write(tmp_path / "cluster.yaml", as_list([*NODE_OBJECTS, DEV, OTHER]))


def typed(kind, items):
    bare = [{key: value for key, value in each.items() if key not in ("apiVersion", "kind")} for each in items]
    return {"apiVersion": "v1", "kind": f"{kind}List", "items": bare}


def node_names(pools):
    return sorted(each.name for pool in pools for each in pool.nodes)


def denials(obj, *arguments):
    result = run("check", "-", "--format=json", *arguments, stdin=json.dumps(obj))
    return [each["rule"] for each in json.loads(result.stdout)["findings"] if each["action"] == "deny"]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(as_list([*NODE_OBJECTS, OTHER, DEV])),
        dump_yaml([typed("Node", NODE_OBJECTS), typed("Namespace", [DEV]), as_list([])]),
        dump_yaml([OTHER, DEV, node("large", {GPU: 8}), *NODE_OBJECTS]).replace("\n", "\r\n"),
    ],
    ids=["a-list", "typed-lists", "documents-of-which-the-last-counts"],
)
def test_each_spelling_gives_the_same_verdicts(tmp_path, policy, text):
    given = "--policy", policy, "--cluster", write(tmp_path / "c.yaml", text)
    assert denials(pod({GPU: 4}), *given) == []
    assert denials(pod({GPU: 5}), *given) == ["no-node-fits"]
    assert denials(pod({GPU: 2}), *given, "-n", "dev") == ["max-gpus"]


def test_a_folder_may_hold_other_files_and_paths_add_up(tmp_path):
    write(tmp_path / "git/nodes/small.yml", NODE_OBJECTS[0])
    write(tmp_path / "git/values.yaml", "replicas: 3")
    write(tmp_path / "git/empty.yaml", "")
    write(tmp_path / "git/README.md", "{")
    write(tmp_path / "git/template.yaml", "{{- if .Values.x }}\nkind: Node\n{{- end }}")
    more = write(tmp_path / "more.json", as_list(NODE_OBJECTS)), write(tmp_path / "other.json", OTHER)
    loaded = gpuwarden.load_cluster(tmp_path / "git", *more)
    assert node_names(loaded.of(NODES).all_seen()) == ["large", "small"]
    assert (loaded.of(NODES).complete, loaded.of(NAMESPACES).complete) == (True, False)


@pytest.mark.parametrize("items", [[], None])
def test_an_empty_typed_list_says_that_there_are_none(tmp_path, items):
    loaded = gpuwarden.load_cluster(write(tmp_path / "c.yaml", {**typed("Namespace", []), "items": items}))
    assert (loaded.of(NAMESPACES).complete, list(loaded.of(NAMESPACES).all_seen())) == (True, [])
    assert not loaded.of(NODES).complete


def test_a_version_that_we_cannot_read_leaves_its_kind_incomplete(tmp_path):
    known, strange = claim({}, name="known"), claim({}, name="strange", version="v1alpha2")
    assert gpuwarden.load_cluster(write(tmp_path / "a.yaml", known)).of(RESOURCE_CLAIMS).complete
    claims = gpuwarden.load_cluster(write(tmp_path / "b.yaml", known, strange)).of(RESOURCE_CLAIMS)
    assert (list(claims.in_namespace("default")), claims.complete) == (["known"], False)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (None, "c.yaml: cannot be read"),
        ("# nothing\n", "c.yaml:1: is empty"),
        ("kind: Node\nmetadata: [\n", "c.yaml:2: "),
        ("NAME STATUS\nn1 Ready\n", "c.yaml:1: is no Kubernetes object"),
        (json.dumps(OTHER), "c.yaml: holds none of the kinds Node, Namespace"),
        ("apiVersion: v1\nkind: node\nmetadata: {name: a}\n", 'c.yaml:2: "node" is no kind; write Node'),
        ("apiVersion: V1\nkind: Node\nmetadata: {name: a}\n", "c.yaml:1: the apiVersion of a Node is v1"),
        ("apiVersion: v1\nkind: Node\nmetadata: {}\n", "c.yaml:3: the Node has no metadata.name"),
        ("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: a\n  labels: [a]\n", "c.yaml:5: labels must be a map"),
        (
            "apiVersion: v1\nkind: Node\nmetadata: {name: a}\nstatus:\n  allocatable: {cpu: many}\n",
            'c.yaml:5: cpu: "many" is not a quantity',
        ),
    ],
)
def test_a_file_that_cannot_be_used_is_an_error_with_its_place(tmp_path, text, says):
    if text is not None:
        write(tmp_path / "c.yaml", text)
    result = run("inventory", "show", "--cluster", tmp_path / "c.yaml")
    assert (result.exit_code, says in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(
    "command", ["check -", "fix -", "audit", "doctor", "policy show", "policy validate", "export vap", "sandbox true"]
)
def test_every_command_reads_it(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    words = command.split()
    at = 1 if words[0] == "sandbox" else len(words)
    result = run(*words[:at], "--cluster=absent.yaml", *words[at:], stdin="")
    assert (result.exit_code, "absent.yaml: cannot be read" in result.stderr) == (2, True), result.stderr


def test_fix_and_the_policy_commands_use_it(tmp_path, policy, cluster):
    tainted = write(tmp_path / "tainted.yaml", node("n", {GPU: 1}, taints=[TAINT]))
    fixing = write(tmp_path / "fixing.yaml", policy_file(rules={"gpu-toleration": "fix"}))
    assert (
        "tolerations"
        in run("fix", "-", "--policy", fixing, "--cluster", tainted, stdin=json.dumps(pod({GPU: 1}))).stdout
    )
    assert "2 pools" in run("policy", "validate", policy, "--cluster", cluster).stdout
    assert "lowest first: dev, fits." in run("policy", "show", policy, "-n", "dev", "--cluster", cluster).stdout
    assert "large" in run("inventory", "show", "--cluster", cluster).stdout


def test_a_policy_test_names_its_cluster_and_the_flag_replaces_it(tmp_path, policy):
    write(policy.parent / "facts/all.yaml", *NODE_OBJECTS, DEV)
    cases = [{"name": "too big", "object": pod({GPU: 5}), "expect": {"verdict": "deny"}}]
    write(policy.parent / "test.yaml", {**policy_file(cluster=["facts"], cases=cases), "kind": "GPUPolicyTest"})
    assert "1 case passed, 0 failed" in run("policy", "test", policy.parent).stdout
    assert run("policy", "validate", policy.parent).exit_code == 0
    roomy = write(tmp_path / "roomy.yaml", node("n", {GPU: 8}))
    assert "0 cases passed, 1 failed" in run("policy", "test", policy.parent, "--cluster", roomy).stdout


def test_a_node_in_both_a_node_list_and_the_cluster_counts_once(tmp_path, cluster):
    nodes = write(tmp_path / "nodes.yaml", as_list([NODE_OBJECTS[0], node("third", {GPU: 2})]))
    policy, snapshot = load_policy_and_cluster([], nodes, [cluster])
    assert node_names(pool.spec for pool in policy.inventory_in(snapshot).pools) == ["large", "small", "third"]


def test_judge_takes_a_cluster(policy, cluster):
    loaded, snapshot = gpuwarden.load_policy(policy), gpuwarden.load_cluster(cluster)
    assert isinstance(snapshot, gpuwarden.ClusterSnapshot)
    assert gpuwarden.judge(pod({GPU: 5}), loaded).allowed
    assert not gpuwarden.judge(pod({GPU: 5}), loaded, cluster=snapshot).allowed
    assert not gpuwarden.judge(pod({GPU: 2}), loaded, cluster=snapshot, namespace="dev").allowed
    with pytest.raises(TypeError, match="load_cluster"):
        gpuwarden.judge(pod(), cluster=str(cluster))


def test_the_chart_lets_the_webhook_watch_the_table_and_nothing_else():
    (role,) = of_kind(render({"certificate": {"mode": "cert-manager"}}), "ClusterRole")
    granted = {
        (group, resource, *rule["verbs"])
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    assert granted == {(kind.group, kind.plural, "list", "watch") for kind in WATCHED_KINDS}
