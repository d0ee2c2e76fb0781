"""How large a cluster can become, and what an update may do."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER, Facts
from gpuwarden.cluster.facts.table import NODES
from tests.cases.capacity import LARGE, POOL, STALLS, THREE, pytorch, serving
from tests.support import GPU, actions, compiled, findings_of, judge, node, pod

CLUSTER = NO_CLUSTER.with_objects(THREE, listed=True)
STRICT = {LARGE: "deny", STALLS: "deny"}
KARPENTER = {"karpenter.sh/nodepool": "gpu"}


def most(shape, pools=(), nodes=(), up_to=70):
    """The most replicas that draw no finding; None if all pass."""
    policy, cluster = compiled(pools=pools), NO_CLUSTER.with_objects(nodes, listed=True)
    too_many = (n for n in range(1, up_to) if findings_of(judge(serving(n, shape), policy, cluster=cluster), LARGE))
    return next((n - 1 for n in too_many), None)


def kind_of_node(gpus, cpu=64, **bounds):
    amounts = {GPU: gpus, "cpu": cpu}
    return {"name": f"gpu-{gpus}-{cpu}", "nodeGroup": "gpu", "labels": KARPENTER, "allocatable": amounts, **bounds}


@pytest.mark.parametrize(
    ("gpus", "sizes", "bounds", "expected"),
    [
        (1, [1, 4, 8], {"limits": {GPU: 12}}, 12),
        (3, [4], {"limits": {GPU: 12}}, 3),
        (1, [8], {"limits": {GPU: 12}}, 8),
        (3, [4, 16], {"limits": {GPU: 12}}, 3),
        (1, [4], {"limits": {"example.com/other": 1}}, None),
        (2, [4, 8], {"maxNodes": 2}, 8),
        (2, [4, 8], {"maxNodes": 2, "limits": {GPU: 8}}, 4),
        (1, [4, 8], {}, None),
    ],
)
def test_pools_of_a_group_share_its_bounds(gpus, sizes, bounds, expected):
    assert most(pod({GPU: gpus}), [kind_of_node(size, **bounds) for size in sizes]) == expected


def test_running_nodes_count_once():
    running = [node(f"n{at}", {GPU: 4}, KARPENTER) for at in range(2)]
    assert most(pod({GPU: 4}), [kind_of_node(8, limits={GPU: 16})], running) == 4
    listed = POOL | {"nodes": [{"name": "n0"}, {"name": "spare"}]}
    assert most(pod({GPU: 8}), [listed], THREE) == 4


def test_a_cloud_node_outside_every_bounded_pool_leaves_the_size_open():
    other = node("other", {GPU: 2}, {"eks.amazonaws.com/nodegroup": "small"})
    assert most(pod({GPU: 2}), [POOL | {"maxNodes": 2}], [other]) is None
    assert most(pod({GPU: 4}), [POOL | {"maxNodes": 2}], [other]) == 4


@given(
    st.lists(st.tuples(st.sampled_from([2, 4, 8]), st.integers(8, 40)), min_size=1, max_size=3, unique=True),
    st.integers(1, 2),
    st.integers(1, 8),
    st.integers(8, 16),
    st.integers(40, 90),
)
def test_no_mix_of_nodes_within_the_limits_holds_more_than_the_bound(sizes, gpus, cpu, gpu_limit, cpu_limit):
    def total(mix, of):
        return sum(count * of(*size) for count, size in zip(mix, sizes, strict=True))

    best = max(
        total(mix, lambda has_gpus, has_cpu: min(has_gpus // gpus, has_cpu // cpu))
        for mix in itertools.product(range(9), repeat=len(sizes))
        if total(mix, lambda has, _: has) <= gpu_limit and total(mix, lambda _, has: has) <= cpu_limit
    )
    policy = compiled(pools=[kind_of_node(*size, limits={GPU: gpu_limit, "cpu": cpu_limit}) for size in sizes])
    shape = pod({GPU: gpus, "cpu": cpu})
    assert not findings_of(judge(serving(best, shape), policy), LARGE)
    assert findings_of(judge(serving(gpu_limit // gpus + 1, shape), policy), LARGE)


def test_stale_nodes_bound_nothing():
    stale = CLUSTER.with_facts(NODES, Facts(CLUSTER.of(NODES).last_seen, listed=True, stale=True))
    for replicas in (3, 4):
        assert actions(judge(serving(replicas), cluster=CLUSTER), LARGE, STALLS)
        assert not actions(judge(serving(replicas), cluster=stale), LARGE, STALLS)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (serving(6), serving(5), {LARGE: "warn"}),
        (serving(5), serving(6), {LARGE: "deny"}),
        (serving(5), serving(3), {STALLS: "warn"}),
        (serving(3), serving(3), {STALLS: "warn"}),
        (serving(2), serving(3), {STALLS: "deny"}),
        (pytorch(5), pytorch(3), {LARGE: "warn"}),
    ],
)
def test_scaling_down_is_never_refused(old, new, expected):
    assert actions(judge(new, old=old, cluster=CLUSTER, rules=STRICT), LARGE, STALLS) == expected
