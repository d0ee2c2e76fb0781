"""What `policy validate` says of a policy that loads and yet will not do what its author meant, and its hints."""

import pytest

from tests.support import GPU, inventory_file, node, policy_file, run, write

CAPACITY = "karpenter.sh/capacity-type"


def named(api_version, kind, name, spec=None, **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec or {}}


def queue(name, namespace):
    return named("kueue.x-k8s.io/v1beta1", "LocalQueue", name, {"clusterQueue": "all"}, namespace=namespace)


CLUSTER = [
    named("v1", "Namespace", "nlp", labels={"cost-centre": "1", "team": "nlp"}),
    named("v1", "Namespace", "vision", labels={"project": "cats"}),
    named("v1", "Namespace", "kube-system"),
    named("scheduling.k8s.io/v1", "PriorityClass", "batch-low"),
    queue("training", "nlp"),
]


@pytest.fixture
def warnings(tmp_path):
    def of(*files, cluster=()):
        flags = ["--cluster", write(tmp_path / "cluster.yaml", *cluster)] if cluster else []
        result = run("policy", "validate", "--strict", write(tmp_path / "policy.yaml", *files), *flags)
        assert result.exit_code == bool(result.stderr), result.output
        return result.stderr.splitlines()

    return of


def says(lines, fragment):
    return [fragment in line for line in lines] == ([True] if fragment else [])


@pytest.mark.parametrize(
    ("options", "match", "fragment"),
    [
        ({"priorityClassName": "batch-lwo"}, {}, 'no PriorityClass "batch-lwo"; did you mean "batch-low"?'),
        ({"priorityClassName": "urgent"}, {}, "create it"),
        ({"priorityClassName": "system-node-critical"}, {}, ""),
        ({"priorityClassName": "urgent", "mode": "off"}, {}, ""),
        ({"priorityClassName": "batch-low", "queue": "training", "labelsFromNamespace": ["project"]}, {}, ""),
        ({"queue": "trianing"}, {}, 'matches has a LocalQueue "trianing"; did you mean "training"?'),
        ({"queue": "training"}, {"namespaces": ["nlp", "vision"]}, 'in namespace "vision"; create it'),
        ({"queue": "training"}, {"namespaces": ["v*"]}, 'matches has a LocalQueue "training"'),
        ({"queue": "training"}, {"namespaces": ["to-come"]}, ""),
        ({"labelsFromNamespace": ["cost-center"]}, {}, 'label "cost-center"; did you mean "cost-centre"?'),
        ({"labelsFromNamespace": ["project"]}, {"namespaceSelector": {"matchLabels": {"team": "nlp"}}}, "label them"),
        ({"labelsFromNamespace": ["kubernetes.io/metadata.name"]}, {}, ""),
        ({"labelsFromNamespace": ["project"]}, {"namespaces": ["to-come-*"]}, ""),
    ],
)
def test_a_default_that_the_cluster_lacks(warnings, options, match, fragment):
    policy = policy_file(match=match, rules={"set-defaults": options})
    assert says(warnings(policy, cluster=CLUSTER), fragment)
    assert warnings(policy) == warnings(policy, cluster=[node("only-a-node")]) == []


def test_a_namespace_need_not_have_a_queue_that_another_policy_replaces(warnings):
    both = policy_file("both", match={"namespaces": ["nlp", "vision"]}, rules={"set-defaults": {"queue": "training"}})
    own = policy_file("own", priority=1, match={"namespaces": ["vision"]}, rules={"set-defaults": {"queue": "own"}})
    assert warnings(both, own, cluster=[*CLUSTER, queue("own", "vision")]) == []


@pytest.mark.parametrize(
    ("priority", "match", "fragment"),
    [
        (2, {}, 'no LocalQueue "training" in namespace "vision"'),
        (0, {}, ""),
        (2, {"namespaceSelector": {"matchLabels": {"team": "nlp"}}}, ""),
    ],
)
def test_a_policy_that_selects_pods_needs_its_queue_only_where_it_wins(warnings, priority, match, fragment):
    match = {"namespaces": ["nlp", "vision"], "podSelector": {"matchLabels": {"tier": "batch"}}, **match}
    some = policy_file("some", priority=priority, match=match, rules={"set-defaults": {"queue": "training"}})
    own = policy_file("own", priority=1, match={"namespaces": ["vision"]}, rules={"set-defaults": {"queue": "own"}})
    assert says(warnings(some, own, cluster=[*CLUSTER, queue("own", "vision")]), fragment)


SPOT = {"name": "spot", "labels": {CAPACITY: "spot", "pool": "research"}, "allocatable": {GPU: 8}}
RESERVED = {"name": "reserved", "labels": {CAPACITY: "on-demand", "pool": "serving"}, "allocatable": {GPU: 8}}


@pytest.mark.parametrize(
    ("options", "fragment"),
    [
        ({"matchLabels": {CAPACITY: "Spot"}}, 'capacity-type=Spot; did you mean "spot"?'),
        ({"matchLabels": {"pol": "research"}}, 'did you mean "pool"?'),
        ({"matchLabels": {CAPACITY: "spot", "pool": "serving"}}, "add it to the inventory"),
        ({"matchExpressions": [{"key": "pool", "operator": "DoesNotExist"}]}, "pool DoesNotExist"),
        ({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["research", "to-come"]}]}, ""),
        ({"matchLabels": {"topology.kubernetes.io/zone": "a"}}, ""),
    ],
)
def test_a_selector_that_no_pool_meets(warnings, options, fragment):
    policy = policy_file(rules={"allowed-nodes": options})
    assert says(warnings(policy, inventory_file(SPOT, RESERVED)), fragment)
    assert warnings(policy) == []


@pytest.mark.parametrize(
    ("labels", "wanted", "fragment"),
    [
        ({"zone": "east-1a"}, "east-1b", "no known pool"),
        ({"zone": "east-1a", CAPACITY: "spot"}, "east-1b", ""),
        ({"zone": "east-1a", CAPACITY: "spot"}, "East-1a", 'did you mean "east-1a"?'),
    ],
)
def test_an_autoscaler_may_add_what_no_running_node_has(warnings, labels, wanted, fragment):
    policy = policy_file(rules={"allowed-nodes": {"matchLabels": {"zone": wanted}}})
    assert says(warnings(policy, cluster=[node("n", {GPU: 8}, labels)]), fragment)


TEAM = {"matchLabels": {"team": "vision"}}


@pytest.mark.parametrize(
    ("grant", "base", "is_lost"),
    [
        ({}, {}, True),
        ({"match": {"namespaces": ["vision"]}, "expires": "2999-01-01"}, {}, True),
        (
            {"match": {"namespaces": ["team-a*"]}},
            {"match": {"namespaces": ["team-*"], "excludeNamespaces": ["x"]}},
            True,
        ),
        ({"match": {"namespaceSelector": TEAM, "podSelector": TEAM}}, {"match": {"namespaceSelector": TEAM}}, True),
        ({"priority": 1}, {}, False),
        ({}, {"priority": 1}, False),
        ({}, {"expires": "2999-01-01"}, False),
        ({}, {"match": {"excludeNamespaces": ["vision"]}}, False),
        ({}, {"match": {"podSelector": {"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]}}}, False),
        ({"match": {"namespaces": ["vision", "nlp"]}}, {"match": {"namespaces": ["vision"]}}, False),
        ({}, {"rules": {"max-gpus": {"perPod": 8}}}, False),
        ({}, {"rules": {"max-gpus": {"perWorkload": 48}}}, False),
    ],
)
def test_an_option_that_loses_everywhere_by_its_policys_name(warnings, grant, base, is_lost):
    found = warnings(
        policy_file("a-grant", rules={"max-gpus": {"perWorkload": 48}}, **grant),
        policy_file("base", **{"rules": {"max-gpus": {"perWorkload": 16}}, **base}),
    )
    assert says(found, 'policy "base" overrides perWorkload' if is_lost else "")


def test_a_mode_can_lose_to_another_policy_in_each_namespace(warnings):
    teams = [policy_file(name, match={"namespaces": [name]}, rules={"shared-memory": "deny"}) for name in "bc"]
    both = policy_file("a", match={"namespaces": ["b", "c"]}, rules={"shared-memory": "off"})
    assert says(warnings(both, *teams), '"b", "c" overrides mode')


@pytest.mark.parametrize(
    ("rule", "quiet", "fragment"),
    [("no-node-fits", True, "has none"), ("no-node-fits", False, ""), ("gpu-toleration", True, "")],
)
def test_quiet_needs_a_fix(warnings, rule, quiet, fragment):
    assert says(warnings(policy_file(rules={rule: {"quiet": quiet}})), fragment)


@pytest.mark.parametrize(
    ("spec", "fragment"),
    [
        ({"rules": {"gpu-toleration": "quiet"}}, "write {quiet: true}"),
        ({"rules": {"no-node-fits": {"mode": "quiet"}}}, "write audit"),
        ({"quiet": True}, "it goes on a rule"),
        ({"mode": "warn"}, "enforcement: warn"),
        ({"rules": {"set-defaults": "fix"}}, "needs one of the options queue, ttlSecondsAfterFinished, "),
        ({"rules": {"set-defaults": {"nodeSelector": {"a": "b"}}}}, "write allowed-nodes: {matchLabels:"),
        ({"rules": {"allowed-nodes": {"affinity": {}}}}, "write allowed-nodes: {matchLabels:"),
        ({"rules": {"max-runtime": {"warnInteractive": False}}}, "needs the option seconds or warnInteractive"),
        ({"rules": {"allowed-nodes": {"matchLabels": {}}}}, "needs the option matchLabels or matchExpressions"),
        ({"rules": {"set-defaults": {"queue": "", "labels": {}}}}, "needs one of the options queue, "),
    ],
)
def test_a_setting_in_the_wrong_place_gets_one_error_that_says_the_right_one(tmp_path, spec, fragment):
    result = run("policy", "validate", write(tmp_path / "policy.yaml", policy_file(**spec)))
    assert result.exit_code == 2
    assert says(result.stderr.splitlines(), fragment)
