"""Where quotas come from, when they are left out, and how many pods they hold."""

import json

import msgspec
import pytest

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER, Facts
from gpuwarden.cluster.facts.table import LIMIT_RANGES, RESOURCE_QUOTAS
from gpuwarden.cluster.scheduling.quota import QuotaRoom, pods_within_quota
from gpuwarden.kube.locations import PodLocation, PodShape
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.quota import read_limit_range, read_quota
from tests.cases.quotas import CPU, DEVICES, FOUR, GPUS, TEMPLATE, claiming, job, limit_range, pytorch, quota
from tests.support import GPU, actions, findings_of, judge, pod, run, write

RULE = "quota-exceeded"
WITH_FOUR = NO_CLUSTER.with_objects([FOUR], listed=True)


def kinds_told(*arguments):
    findings = json.loads(run("check", "--format=json", *arguments).stdout)["findings"]
    return [each["message"].split()[0] for each in findings if each["rule"] == RULE]


def test_a_checked_quota_counts_unless_its_namespace_is_a_guess(tmp_path):
    nameless = write(tmp_path / "nameless.yaml", quota({GPUS: 4}, namespace=""))
    large = write(tmp_path / "job.yaml", job({GPU: 8}))
    assert kinds_told(large, write(tmp_path / "named.yaml", FOUR)) == ["Job"]
    assert kinds_told(large, nameless) == []
    assert kinds_told(large, nameless, "--namespace=ml") == ["Job"]
    assert kinds_told(large, f"--cluster={nameless}") == ["Job"]


def test_one_fault_is_told_once(tmp_path):
    assert len(findings_of(judge(pytorch(3, {GPU: 8}), cluster=WITH_FOUR), RULE)) == 1
    objects = quota({DEVICES: 1}), TEMPLATE, claiming("resourceClaimTemplateName", 3)
    assert kinds_told(write(tmp_path / "all.yaml", *objects)) == ["the"]


def test_stale_facts_say_nothing():
    stale = WITH_FOUR.with_newer(RESOURCE_QUOTAS, Facts(stale=True))
    assert actions(judge(job({GPU: 8}), cluster=stale), RULE) == {}
    no_defaults_seen = NO_CLUSTER.with_objects([CPU], listed=True).with_facts(LIMIT_RANGES, Facts(stale=True))
    assert actions(judge(job({GPU: 1}), cluster=no_defaults_seen), RULE) == {}


def test_a_lowered_quota_leaves_a_stored_pod_alone_and_lets_a_workload_shrink():
    def update(old, new):
        return actions(judge(new, old=old, cluster=WITH_FOUR, rules={RULE: "deny"}), RULE)

    assert update(pod({GPU: 8}), pod({GPU: 8})) == {}
    assert update(pytorch(5), pytorch(3)) == {RULE: "warn"}
    assert update(pytorch(3), pytorch(5)) == {RULE: "deny"}


def test_the_tightest_key_bounds_the_pods():
    one = Pod(pod({GPU: 2}), PodLocation(PodShape.POD, ("spec",)))
    quotas = {"team": read_quota(quota({GPUS: 7, "limits.cpu": 5}))}
    assert pods_within_quota(one, quotas, {}) == QuotaRoom(3, "team", GPUS, 7)
    defaults = {"d": read_limit_range(limit_range({"default": {"cpu": 2}}))}
    assert pods_within_quota(one, quotas, defaults) == QuotaRoom(2, "team", "limits.cpu", 5)
    assert pods_within_quota(one, {"team": read_quota(quota({GPUS: 7}, scopes=["Terminating"]))}, {}) is None


@pytest.mark.parametrize(("kind", "obj"), [(RESOURCE_QUOTAS, CPU), (LIMIT_RANGES, limit_range({"max": {"cpu": 0.5}}))])
def test_a_fact_ignores_status_and_survives_json(kind, obj):
    assert kind.trimmed({**obj, "status": {"used": {GPUS: 1}}}) == kind.trimmed(obj)
    assert msgspec.json.decode(msgspec.json.encode(kind.read(obj)), type=kind.shape) == kind.read(obj)


@pytest.mark.parametrize(
    ("obj", "says"),
    [
        (quota({GPUS: "four"}), '"four" is not a quantity'),
        (quota([GPUS]), "hard must be a map"),
        (quota({GPUS: 1}, scopes="Terminating"), "scopes must be a list"),
        (limit_range({"max": {"cpu": [1]}}), "cpu: a list is not a quantity"),
    ],
)
def test_a_malformed_one_is_an_error_as_a_fact_and_ignored_among_checked_files(tmp_path, obj, says):
    bad, large = write(tmp_path / "bad.yaml", obj), write(tmp_path / "job.yaml", job({GPU: 8}))
    result = run("check", f"--cluster={bad}", large)
    assert (result.exit_code, says in result.output) == (2, True)
    assert kinds_told(large, bad) == []
