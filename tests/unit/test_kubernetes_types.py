"""What we write and read, against the types of the Kubernetes versions whose API server the tests do not run."""

import ast
import re
import sys
from functools import cache
from itertools import pairwise

import pytest
import yaml

from gpuwarden.cluster.facts.table import FACT_KINDS
from gpuwarden.install.probe import trial_pod
from gpuwarden.install.registration import Registration, definition
from gpuwarden.install.sandbox.objects import default_pools, node_objects
from gpuwarden.install.vap import Export
from gpuwarden.json_values import dig
from gpuwarden.kube import kinds
from tests.cases import CASES
from tests.chart import CHART, render
from tests.kubernetes_types import NEWEST, OLDER, item_of, types_of
from tests.support import GPU, ROOT, TODAY, compiled, policy_file

SOURCE = ROOT / "webhook/gpuwarden"
VERSIONS = [*OLDER, NEWEST]
each_version = pytest.mark.parametrize("version", VERSIONS)
POLICY = {
    "rules": {
        "max-gpus": {"perPod": 4},
        "max-containers": {"max": 4},
        "gpu-nodes-reserved": "deny",
        "hide-unrequested-gpus": "fix",
    }
}
PEERS = [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.1.0.0/16"]}}]
EVERY_OPTION = {
    "policies": {"a.yaml": policy_file(**POLICY)},
    "imagePullSecrets": [{"name": "pull"}],
    "webhook": {
        "excludeNamespaces": ["x"],
        "namespaceExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}],
        "annotations": {"a": "b"},
        "closeSideDoors": True,
        "closeWorkloads": True,
    },
    "hostNetwork": True,
    "port": 9443,
    "nodeSelector": {"a": "b"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "podAnnotations": {"a": "b"},
    "autoscaling": {"enabled": True},
    "networkPolicy": {"enabled": True, "webhookFrom": PEERS, "metricsFrom": PEERS},
    "serviceMonitor": {"enabled": True},
    "prometheusRule": {"enabled": True},
    "audit": {"enabled": True},
    "tenantView": {"enabled": True, "groups": ["system:authenticated"]},
}
OTHER_CHOICES = [
    {"certificate": {"mode": "cert-manager"}, "enforcement": "warn", "priorityClassName": "own"},
    {"certificate": {"mode": "secret", "secretName": "s", "caBundle": "-----BEGIN CERTIFICATE-----"}},
]


def test_the_check_finds_each_kind_of_fault():
    types, spec = types_of(NEWEST), {"containers": [{"image": 1}], "workloadRef": {}, "tolerations": {}}
    assert types.faults({"apiVersion": "v1", "kind": "Pod", "spec": spec}) == [
        "Pod.spec.containers[] lacks name",
        "Pod.spec.containers[].image is no str",
        "Pod.spec.workloadRef is unknown",
        "Pod.spec.tolerations is no List[core_v1.Toleration]",
    ]
    assert types.faults({"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget"})
    assert types_of("1.35").at("core_v1.Pod", ["spec", "workloadRef", "name"]) == "str"


# What we write


@cache
def chart_objects():
    """tests/cluster/test_own_programs.py shows that the chart is the same on every version from 1.34."""
    choices = [{}, EVERY_OPTION, *(EVERY_OPTION | each for each in OTHER_CHOICES)]
    return [obj for values in choices for obj in render(values, f"{NEWEST}.0")]


def test_every_kind_and_switch_of_the_chart_is_among_those_checked():
    templates = "".join(path.read_text() for path in (CHART / "templates").glob("*.yaml"))
    assert set(re.findall(r"^kind: (\w+)$", templates, re.MULTILINE)) <= {each["kind"] for each in chart_objects()}
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    off = [name for name in values if dig(values, (name, "enabled")) is False]
    assert all(dig(EVERY_OPTION, (name, "enabled")) for name in off)


@cache
def objects_that_commands_write():
    policy = compiled(**POLICY)
    registration = Registration("https://h", "", close_side_doors=True, close_workloads=True)
    exported = Export(policy, (), TODAY).objects
    assert exported
    return [*registration.configurations(policy), *exported, trial_pod({GPU: 1}), *node_objects(default_pools())]


@each_version
@pytest.mark.parametrize("objects", [chart_objects, objects_that_commands_write])
def test_our_objects_are_valid(version, objects):
    types = types_of(version)
    ours = [each for each in objects() if not each["apiVersion"].startswith(("cert-manager.io/", "monitoring.coreos"))]
    assert [fault for each in ours for fault in types.faults(each)] == []


def test_roles_and_webhooks_name_resources_that_some_version_has():
    known = {(api.rpartition("/")[0], plural) for each in VERSIONS for api, plural in types_of(each).resources}
    holders = [holder for each in chart_objects() for holder in (each, *each.get("webhooks", ()))]
    named = {
        (group, resource.partition("/")[0])
        for rule in (rule for holder in holders for rule in holder.get("rules") or ())
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        if types_of(NEWEST).is_built_in(f"{group}/")
    }
    assert ("batch", "jobs") in named
    assert named - known == set()


@cache
def patched_objects():
    return [(case.obj, verdict.object) for case in CASES if (verdict := case.verdict()).steps]


@each_version
def test_no_patch_of_any_case_adds_a_fault(version):
    types = types_of(version)
    pairs = [(old, new) for old, new in patched_objects() if (old.get("apiVersion"), old.get("kind")) in types.kinds]
    assert len(pairs) > 50
    assert {fault for old, new in pairs for fault in set(types.faults(new)) - set(types.faults(old))} == set()


# What we read

# The kinds of fact that not every version has.
ONLY_IN = {"PodGroup": ("1.36", "1.37"), "Workload": ("1.35",)}


@each_version
def test_each_kind_of_fact_is_served_with_its_fields(version):
    types = types_of(version)
    built_in = [kind for kind in FACT_KINDS if types.is_built_in(kind.api_versions[0])]
    assert len(built_in) > 10
    for kind in built_in:
        served = [each for each in kind.api_versions if (each, kind.kind) in types.kinds]
        assert bool(served) == (version in ONLY_IN.get(kind.kind, VERSIONS)), kind.kind
        for api_version in served:
            assert types.resources[api_version, kind.plural] == kind.namespaced
            for path in kind.fields:
                assert types.at(types.kinds[api_version, kind.kind], path.split(".")), (api_version, kind.kind, path)


@each_version
@pytest.mark.parametrize("row", [kinds.POD, *kinds.BUILT_IN], ids=lambda row: row.kind)
def test_each_path_in_the_table_of_kinds_leads_to_the_right_type(version, row):
    types, api_version = types_of(version), f"{row.group}/v1".lstrip("/")
    paths = {
        "core_v1.PodTemplateSpec": row.templates,
        "core_v1.PodSpec": row.pod_specs,
        "int": [*(each for each in row.counts.values() if type(each) is str), row.deadline, row.ttl],
        "bool": [row.suspend],
        "dict": row.queue_labels,
    }
    assert (api_version, row.plurals[0]) in types.resources
    for wanted, written in paths.items():
        for path in set(written) - {None, kinds.ON_THE_POD}:
            assert types.at(types.kinds[api_version, row.kind], path.split(".")) == wanted, path


def pod_expressions():
    """The CEL that the API server runs on Pods, with its strings taken out."""
    table = definition()
    found = [each["condition"] for each in table["entries"] if "condition" in each and not each.get("takesWorkloads")]
    found += table["switchedOn"].values()
    for policy in objects_that_commands_write():
        for part in ("variables", "validations"):
            found += [each["expression"] for each in dig(policy, ("spec", part), ())]
    return re.sub(r"'[^']*'", "''", " ".join(found)).replace("variables.pod", "object")


@each_version
def test_cel_selects_only_fields_of_a_pod(version):
    types, text = types_of(version), pod_expressions()
    paths = re.findall(r"\b(?:object|oldObject)((?:\.\w+\b(?!\())+)", text)
    assert ".spec.containers" in paths
    assert {path for path in paths if not types.at("core_v1.Pod", path.split(".")[1:])} == set()
    # What a macro's variable stands for is not followed, so its fields need only be somewhere in a Pod.
    selected = set(re.findall(r"(?<!variables)\.([a-zA-Z]\w*)\b(?!\()", text))
    of_the_request, of_our_own_maps = {"userInfo", "username"}, {"c", "n", "text", "amounts", "cards", "first"}
    assert selected - types.names_below("core_v1.Pod") == of_the_request | of_our_own_maps


class Watched(dict):
    """A map of a known type, which notes each key that is asked for, whether or not it is there."""

    def get(self, key, default=None):
        self.asked.add((self.type_name, key))
        return super().get(key, default)

    def __getitem__(self, key):
        self.asked.add((self.type_name, key))
        return super().__getitem__(key)

    def __contains__(self, key):
        self.asked.add((self.type_name, key))
        return super().__contains__(key)


def watched(value, type_name, types, asked):
    if type(value) is list and item_of(type_name):
        return [watched(each, item_of(type_name), types, asked) for each in value]
    if type(value) is not dict or (fields := types.fields.get(type_name)) is None:
        return value
    copy = Watched({key: watched(each, fields.get(key, ""), types, asked) for key, each in value.items()})
    copy.type_name, copy.asked = type_name, asked
    return copy


# Where code that serves several kinds, or an older form, asks a type for a key that it does not have.
ASKED_IN_VAIN = {
    r"core_v1\.(LimitRange|ResourceQuota)\w*": {"containers", "initContainers", "resources", "name", "groupName"},
    r"\w+\.(\w+Spec|Pod)": {"managedBy", "runPolicy", "completionMode", "volumeClaimTemplates"},
    r"\w+\.ResourceClaimTemplate": {"status"},
    r"\w+\.Device(Sub)?Request": {"exactly", "deviceClassName", "adminAccess"},  # v1beta1 has no `exactly`
    r"resource_v1\.Device": {"basic"},  # v1beta1's
    r"core_v1\.PodResourceClaim": {"source"},  # before 1.31
}


def test_the_rules_ask_only_for_fields_that_some_version_has(monkeypatch):
    asked, newest = set(), types_of(NEWEST)

    def watch(obj):
        return watched(obj, newest.kinds.get((obj.get("apiVersion"), obj.get("kind")), ""), newest, asked)

    cases = [case._replace(obj=watch(case.obj), cluster=[*map(watch, case.cluster)]) for case in CASES]
    # Our code tests `type(value) is dict`, which no subclass passes.
    for name, module in list(sys.modules.items()):
        if name.startswith("gpuwarden."):
            monkeypatch.setattr(module, "type", lambda it: dict if type(it) is Watched else type(it), raising=False)
    for case in cases:
        case.verdict()
    unknown = {
        (type_name, key)
        for type_name, key in asked
        if not any(key in types_of(each).fields.get(type_name, ()) for each in VERSIONS)
        and not any(key in keys and re.fullmatch(pattern, type_name) for pattern, keys in ASKED_IN_VAIN.items())
    }
    assert len(asked) > 300
    assert {("core_v1.PodSchedulingGroup", "podGroupName"), ("batch_v1.JobSpec", "scheduling")} <= asked
    assert unknown == set()


@cache
def words_of_the_source():
    """Each word of a string in our code that has no space, and each word of our tables."""
    texts = [path.read_text() for path in SOURCE.rglob("*.yaml")]
    for path in SOURCE.rglob("*.py"):
        constants = (node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant))
        texts += [each for each in constants if type(each) is str and " " not in each]
    return set(re.findall(r"\w+", " ".join(texts)))


# Fields whose name our source holds, and which a version dropped or gave another type. Each has been looked at.
CHANGED = {
    # We read neither, and so take such a DeviceTaintRule to select more devices than it does.
    "1.35": {f"resource_v1alpha3.DeviceTaintSelector.{name}" for name in ("deviceClassName", "selectors")},
    "1.36": {"core_v1.PodSpec.workloadRef"},  # schedulingGroup takes its place, and both are read
    "1.37": {"core_v1.NodeAllocatableResourceClaimStatus.resources"},  # we read no part of this type
}


@pytest.mark.parametrize(("before", "version"), list(pairwise(VERSIONS)))
def test_no_field_that_any_of_our_source_names_has_gone_unnoticed(before, version):
    old, new = types_of(before).fields, types_of(version).fields
    changed = {
        f"{type_name}.{name}"
        for type_name in old.keys() & new.keys()  # a type that has gone is a changed field or a kind that has gone
        for name, was in old[type_name].items()
        if new[type_name].get(name) != was and name in words_of_the_source()
    }
    assert changed == CHANGED[version]


@each_version
def test_no_stable_kind_has_gone(version):
    stable = {each for each in types_of(VERSIONS[0]).kinds if re.search(r"v\d+$", each[0])}
    assert ("discovery.k8s.io/v1", "EndpointSlice") in stable
    assert stable <= types_of(version).kinds.keys()
