"""One count of a container's GPUs: by a known claim, it draws the same findings as by a limit."""

import pytest

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from tests.support import GPU, claim, container, judge, pod

RULES = ("cuda-visible-devices", "launcher-gpu-count", "shared-memory")
USES = {"resources": {"claims": [{"name": "g"}]}}
TEMPLATE = {"resourceClaimTemplateName": "c"}


def serving(size, visible=None):
    env = [] if visible is None else [{"name": "CUDA_VISIBLE_DEVICES", "value": visible}]
    return {"image": "vllm/vllm-openai", "args": ["--model", "m", "-tp", str(size)], "env": env}


def said(obj, *cluster, **options):
    verdict = judge(obj, cluster=NO_CLUSTER.with_objects(cluster, listed=True), **options)
    assert not verdict.crashes
    return {each.rule: (each.action, each.message) for each in verdict.findings if each.rule in RULES}


def by_claim(main, request, source=TEMPLATE, **spec):
    kind = "ResourceClaimTemplate" if source is TEMPLATE else "ResourceClaim"
    return said(pod(main=main | USES, resourceClaims=[{"name": "g", **source}], **spec), claim(request, kind=kind))


@pytest.mark.parametrize(
    ("main", "rules"), [(serving(4, "0,1,2,3"), RULES), (serving(1), RULES[1:]), (serving(2, "0"), RULES[::2])]
)
def test_two_gpus_by_claim_are_judged_as_two_by_limit(main, rules):
    limited = said(pod({GPU: 2}, main=main))
    assert sorted(limited) == list(rules)
    expected = {rule: (action, text.replace(GPU, "GPUs by claim")) for rule, (action, text) in limited.items()}
    assert by_claim(main, {"count": 2}) == expected


def test_an_unknown_claim_is_not_counted():
    assert said(pod(main=serving(4, "3") | USES, resourceClaims=[{"name": "g", **TEMPLATE}])) == {}


@pytest.mark.parametrize("main", [serving(1), serving(2, "0")])
def test_cards_that_others_may_use_are_neither_idle_nor_hidden(main):
    assert list(by_claim(main, {"count": 2}, {"resourceClaimName": "c"})) == ["shared-memory"]
    assert list(by_claim(main, {"count": 2}, more=[container(name="other", **USES)])) == ["shared-memory"]


@pytest.mark.parametrize("request_", [[{"count": 2}, {"count": 1}], {"count": 2, "deviceClassName": "mig.nvidia.com"}])
def test_alternatives_and_mig_slices_only_bound_the_count(request_):
    assert list(by_claim(serving(4, "0,1,2,3"), request_)) == ["launcher-gpu-count"]


def test_a_claim_of_another_device_leaves_the_limit_counted_and_an_unread_one_leaves_a_doubt():
    obj = pod(main=serving(4, "3"), resourceClaims=[{"name": "g", "resourceClaimName": "c"}])
    obj["spec"]["containers"][0]["resources"] = {"limits": {GPU: 1}, **USES["resources"]}
    denying = {"rules": dict.fromkeys(RULES, "deny")}
    known = said(obj, claim({"deviceClassName": "dra.net"}), **denying)
    assert {rule: action for rule, (action, _) in known.items()} == dict.fromkeys(RULES[:2], "deny")
    assert {rule: action for rule, (action, _) in said(obj, **denying).items()} == {"launcher-gpu-count": "warn"}
