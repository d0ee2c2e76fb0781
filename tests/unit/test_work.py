"""The work of a review is counted over the object and the cluster together."""

from datetime import date

import pytest
from msgspec.structs import replace

from benchmarks import capacity, growth, workload
from gpuwarden import limits
from gpuwarden.cluster.facts.queues import LOCAL_QUEUES
from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.cluster.facts.table import LIMIT_RANGES, RESOURCE_CLAIMS
from gpuwarden.cluster.inventory.pool import NodeSpec, Pool, PoolSpec
from gpuwarden.documents.source import Source
from gpuwarden.engine import Request, evaluate, review
from gpuwarden.kube.selectors import Requirement
from gpuwarden.policy.loading import compile_policy
from gpuwarden.rules.context import Origin
from gpuwarden.work import Meter
from tests.cases import CASES, IDS

GPU = "nvidia.com/gpu"
TODAY = date(2027, 1, 1)


def policy_of(rules="{}", more="", pools=""):
    head = "apiVersion: gpuwarden.io/v1\nmetadata: {name: p}\n"
    text = f"{head}kind: GPUPolicy\nspec: {{rules: {rules}, {more}}}\n"
    text += f"---\n{head}kind: GPUInventory\nspec: {{pools: [{pools}]}}\n" if pools else ""
    return compile_policy([Source.decode("p.yaml", text.encode())])


def cluster_of(objects):
    return NO_CLUSTER.with_objects(objects, listed=True)


def job(containers=1, parallelism=2, gpus="1", **spec):
    listed = [{"name": f"c{n}", "image": "x", "resources": {"limits": {GPU: gpus}}} for n in range(containers)]
    template = {"spec": {"containers": listed, **spec}}
    return capacity.made("batch/v1", "Job", "j", {"parallelism": parallelism, "template": template})


def told(obj, policy, cluster=NO_CLUSTER, old=None):
    verdict = evaluate(obj, Request("team", TODAY, old=old), policy, cluster)
    assert not verdict.crashes
    return {(each.rule, each.action) for each in verdict.findings}


@pytest.fixture
def meters(monkeypatch):
    made = []
    monkeypatch.setattr(review, "Meter", lambda: made.append(Meter()) or made[-1])
    return made


WIDE_RANGE = cluster_of(growth.limit_ranges(1, 1000) + growth.quotas(1, 0))


def test_advice_goes_quiet_past_the_bound():
    assert told(job(), policy_of(), WIDE_RANGE) == {("quota-exceeded", "warn")}
    assert told(job(1000), policy_of(), WIDE_RANGE) == set()


def test_a_denial_that_cannot_finish_is_a_refusal():
    assert told(job(1000), policy_of("{quota-exceeded: deny}"), WIDE_RANGE) == {("size-limit", "deny")}


@pytest.mark.parametrize("axis", ["servers", "script", "flags"])
def test_judging_launches_is_counted_too(axis):
    rule = "bad-argument" if axis == "flags" else "launcher-gpu-count"
    few, many = (growth.grown([axis], scale) for scale in (0.002, 1))
    assert (rule, "warn") in told(few, policy_of())
    assert all(action == "warn" for _, action in told(many, policy_of()))
    strict = policy_of("{bad-argument: deny, launcher-gpu-count: deny, llm-too-large: deny, llm-mismatch: deny}")
    assert told(many, strict) == {("size-limit", "deny")}


def test_a_sweep_of_200_runs_is_judged_within_the_allowance_for_advice(meters):
    flags = " ".join(f"--option-{n} {n}" for n in range(19))
    sweep = job()
    sweep["spec"]["template"]["spec"]["containers"][0]["command"] = [
        *("sh", "-c"),
        f"torchrun --nproc-per-node 2 train.py {flags}\n" * 200,
    ]
    assert told(sweep, policy_of()) == {("launcher-gpu-count", "warn")}
    assert meters[-1].advising < limits.MAX_ADVICE_STEPS / 2


def test_a_fix_that_cannot_finish_is_a_refusal():
    padded = job(affinity=growth.affinity(500))
    assert told(padded, policy_of(), cluster_of(growth.node_pools(100))) == {("size-limit", "deny")}


def test_winding_down_and_trials_are_still_admitted():
    rules = "{quota-exceeded: deny}"
    assert told(job(1000, 1), policy_of(rules), WIDE_RANGE, old=job(1000)) == {("size-limit", "warn")}
    assert told(job(1000, 3), policy_of(rules), WIDE_RANGE, old=job(1000)) == {("size-limit", "deny")}
    assert told(job(1000), policy_of(rules, "enforcement: warn"), WIDE_RANGE) == {("size-limit", "warn")}


def test_advice_cannot_use_up_the_steps_of_a_rule_that_decides():
    policy = policy_of("{no-node-fits: warn, gpu-toleration: 'off', quota-exceeded: deny}")
    cluster = cluster_of([*growth.node_pools(50), *growth.quotas(1, 0)])
    assert told(job(affinity=growth.affinity(500)), policy, cluster) == {("quota-exceeded", "deny")}


@pytest.mark.parametrize(("rules", "refused"), [("{}", False), ("{max-gpus: {perWorkload: 4}}", True)])
def test_claims_count_too(rules, refused):
    claiming = job(gpus="0", resourceClaims=growth.AXES["claims"][3](900))
    assert (("size-limit", "deny") in told(claiming, policy_of(rules), cluster_of(growth.claims(900)))) == refused


def test_a_rule_that_refuses_even_in_warn_mode_must_finish(monkeypatch):
    policy = policy_of(pools=f"{{name: a, allocatable: {{{GPU}: 8}}, sharing: {{strategy: mps}}}}")
    assert ("shared-gpu-count", "deny") in told(job(gpus="2"), policy)
    monkeypatch.setattr(limits, "MAX_STEPS", 1)
    assert told(job(gpus="2"), policy) == {("size-limit", "deny")}


IN_A_CLUSTER = {name: case for name, case in zip(IDS, CASES, strict=True) if case.cluster or case.pools}


@pytest.mark.parametrize("case", IN_A_CLUSTER.values(), ids=IN_A_CLUSTER)
def test_no_allowance_admits_what_is_denied_and_advice_changes_no_outcome(case, monkeypatch):
    whole = case.verdict()
    monkeypatch.setattr(limits, "MAX_ADVICE_STEPS", 0)
    unadvised = case.verdict()
    assert (unadvised.allowed, unadvised.object) == (whole.allowed, whole.object)
    for steps in (0, 30, 300):
        monkeypatch.setattr(limits, "MAX_STEPS", steps)
        cut = case.verdict()
        assert not cut.crashes
        assert not cut.allowed or (whole.allowed and cut.object == whole.object)


def overfull(kind, namespace, objects=()):
    cluster = cluster_of(objects)
    return cluster.with_newer(kind, replace(cluster.of(kind), listed=True, overfull=frozenset([namespace])))


def test_filling_a_namespace_with_queues_is_no_way_past_require_queue():
    assert ("require-queue", "deny") in told(job(), policy_of("{require-queue: deny}"), overfull(LOCAL_QUEUES, "team"))


@pytest.mark.parametrize(("namespace", "action"), [("team", "deny"), ("other", "warn")])
def test_filling_a_namespace_with_claims_is_no_way_past_a_cap(namespace, action):
    claiming = job(gpus="0", resourceClaims=growth.AXES["claims"][3](2))
    request = Request("team", TODAY, origin=Origin.API)
    verdict = evaluate(claiming, request, policy_of("{max-gpus: {perPod: 4}}"), overfull(RESOURCE_CLAIMS, namespace))
    assert [each.action for each in verdict.findings if each.rule == "max-gpus"] == [action]


def test_limit_ranges_that_are_not_kept_may_give_what_a_quota_demands():
    quotas = growth.in_team("ResourceQuota", 1, {"hard": {"limits.cpu": "8"}})
    assert told(job(), policy_of(), overfull(LIMIT_RANGES, "other", quotas)) == {("quota-exceeded", "warn")}
    assert told(job(), policy_of(), overfull(LIMIT_RANGES, "team", quotas)) == set()


def test_real_workloads_stay_far_below_the_bound_and_count_the_same_with_warm_caches(meters):
    cluster, policy = cluster_of(capacity.cluster_objects(200, 20, 50)), growth.strict_policy(declared=0)
    objects = [*map(workload.named, range(24)), capacity.job(0), capacity.deployment(0)]
    for obj in objects * 2:
        evaluate(obj, Request("team-1", TODAY), policy, cluster)
    counts = [(each.advising, each.deciding) for each in meters]
    assert counts[: len(objects)] == counts[len(objects) :]
    assert all(advice < limits.MAX_ADVICE_STEPS / 10 and rest < limits.MAX_STEPS / 10 for advice, rest in counts)
    assert any(rest for _, rest in counts)


@pytest.mark.parametrize("operator", ["Gt", "Lt"])
@pytest.mark.parametrize("values", [("-9",), ("2",), ("3",), ("99",), ("x",), (), ("1", "2")])
def test_the_index_of_numbers_agrees_with_each_node(operator, values):
    racks = ["2", "02", "-1", "x", None, "7"]
    nodes = tuple(NodeSpec(name=f"n{at}", labels={"rack": rack} if rack else {}) for at, rack in enumerate(racks))
    pool = Pool(PoolSpec(name="p", nodes=nodes), policy_of().catalogue, declared=False)
    need = Requirement("rack", operator, values)
    assert pool.meeting(need) == sum(1 << at for at, rack in enumerate(racks) if need.accepts(rack))
