"""That the advice of `why` would work, and how it is laid out."""

import pytest

from gpuwarden.diagnosis.reason import Explanation, Reason
from gpuwarden.kube.objects import ObjectReference
from gpuwarden.report.audit_report import AuditReport
from gpuwarden.report.html_page import audit_page
from gpuwarden.report.results import Result
from gpuwarden.report.why import explanation_lines, why_json
from gpuwarden.wording import clauses
from tests.cases.llms import H100, LARGE_LLM, SMALL_LLM
from tests.cases.model_servers import TGI, VLLM
from tests.cases.quotas import GPUS, quota
from tests.diagnosis import (
    NAMESPACE,
    NOW,
    causes,
    controller,
    explained,
    gpu_node,
    pending,
    reasons,
    running,
    stored,
    swept,
)
from tests.support import GPU, claim, compiled, pod
from tests.unit.test_why_devices import CLASS, holding, naming, resource_slice

BUSY = [gpu_node(), running(gpus=5)]
FRAGMENTED = [*BUSY, gpu_node("n2"), running("other", 5, "n2")]
TAINT = {"key": GPU, "effect": "NoSchedule"}


def vllm(*flags):
    return {"command": ["vllm", "serve", "example/chat", *flags]}


@pytest.mark.parametrize("cluster", [BUSY, FRAGMENTED])
@pytest.mark.parametrize(
    ("main", "may_shrink"),
    [
        ({}, True),
        (vllm(), True),
        (vllm("-tp", "2"), True),
        (vllm("-tp", "3"), True),
        (vllm("-tp", "4"), False),
        (vllm("-tp", "2", "-pp", "2"), False),
        (vllm("-tp", "4", "--distributed-executor-backend", "ray"), False),
        ({"command": ["sh", "-c", "vllm serve example/chat -tp $SIZE"]}, False),
        ({"command": ["torchrun", "--nproc-per-node=4", "train.py"]}, False),
        ({"command": ["torchrun", "--nproc-per-node=gpu", "train.py"]}, True),
    ],
)
def test_fewer_gpus_are_advised_only_if_the_launcher_could_start_with_them(cluster, main, may_shrink):
    [reason] = reasons(pending(gpus=4, main=main), *cluster)
    assert ("ask for at most 3" in reason.remedy) == may_shrink
    assert "ml/holder" in reason.remedy


def test_pods_of_one_shape_get_the_advice_that_suits_their_own_flags():
    found = swept(*BUSY, pending("a", 4), pending("b", 4, main=vllm("-tp", "4")), pending("c", 4))
    assert ["at most 3" in found[name].reasons[0].remedy for name in "abc"] == [True, False, True]


def test_less_cpu_is_still_advised_to_a_launcher():
    waiting = pending(gpus=4, main=vllm("-tp", "4"), limits={"cpu": 8})
    [reason] = reasons(waiting, gpu_node(), running(gpus=0, limits={"cpu": 60}))
    assert reason.remedy.startswith("ask for at most 4 cpu")


@pytest.mark.parametrize(("size", "may_shrink"), [("1", True), ("2", False)])
def test_the_same_holds_for_devices_by_claim(size, may_shrink):
    main = vllm("-tp", size) | {"resources": {"claims": [{"name": "gpu"}]}}
    nodes = [each for name in ("n1", "n2") for each in (gpu_node(name, 0), resource_slice(node=name))]
    held = [*holding("d0"), *holding("d0", node="n2")]
    [reason] = reasons(pending(gpus=0, main=main, **naming()), claim({"count": 2}), CLASS, *nodes, *held)
    assert (reason.cause, reason.remedy.endswith("or ask for 1")) == ("fragmented", may_shrink)


def with_quota(hard):
    return stored(quota(hard, namespace=NAMESPACE), status={"hard": hard, "used": dict.fromkeys(hard, 0)})


@pytest.mark.parametrize(
    ("size", "advice"),
    [("2", "ask for 3 or less"), ("4", "lower -tp 4 until vLLM fits in 3 GPUs, and the request with it, ")],
)
def test_a_pod_that_can_never_fit_is_told_to_lower_its_flags_too(size, advice):
    [too_large] = reasons(pending(gpus=4, main=vllm("-tp", size)), gpu_node(gpus=3))
    [over_quota] = reasons(controller(of=pod({GPU: 4}, main=vllm("-tp", size))), with_quota({GPUS: 3}))
    assert (too_large.cause, over_quota.cause) == ("never-fits", "quota")
    assert too_large.remedy.startswith(advice)
    assert over_quota.remedy.startswith(advice)


@pytest.mark.parametrize(
    ("llm", "most", "advice"),
    [
        (SMALL_LLM, 3, "ask for 2 with -tp 2, "),
        (LARGE_LLM, 3, "serve a smaller LLM or a shorter context (Llama-3.1-70B-Instruct has no room to spare on 3"),
    ],
)
def test_a_known_llm_is_told_only_a_size_that_works(llm, most, advice):
    main = {"image": VLLM, "args": [llm, "-tp", "4"]}
    h100s = {"labels": {"accelerator": H100}}
    [too_large] = reasons(pending(gpus=4, main=main), gpu_node(gpus=most, **h100s))
    [over_quota] = reasons(controller(of=pod({GPU: 4}, main=main)), with_quota({GPUS: most}), gpu_node(**h100s))
    assert too_large.remedy.startswith(advice)
    assert over_quota.remedy.startswith(advice)


def test_advice_knows_the_card_by_the_policys_own_node_label():
    policy = compiled(rules={"accelerator-affinity": {"nodeLabel": "example.com/card"}})
    job = controller(of=pod({GPU: 4}, main={"image": VLLM, "args": [LARGE_LLM, "-tp", "4"]}))
    [reason] = reasons(job, with_quota({GPUS: 3}), gpu_node(labels={"example.com/card": "nvidia-h200"}), policy=policy)
    assert reason.remedy.startswith("ask for 2 with -tp 2, ")


def test_a_server_that_spreads_its_llm_unasked_is_not_told_to_take_fewer_gpus():
    tgi = pending(gpus=4, main={"image": TGI, "args": ["--model-id", LARGE_LLM]})
    [reason] = reasons(tgi, gpu_node(gpus=4, labels={"accelerator": H100}), running(gpus=1))
    assert (reason.cause, "ask for" in reason.remedy) == ("busy", False)


def test_a_starting_server_that_cannot_fit_gets_a_caution():
    pods = (running("p", main={"image": VLLM, "args": [llm]}) for llm in (LARGE_LLM, SMALL_LLM))
    starting = (each | {"status": {"phase": "Pending"}} for each in pods)
    large, small = (explained(each, gpu_node(labels={"accelerator": H100})) for each in starting)
    assert (large.stuck, [each.rule for each in large.cautions], small.cautions) == (False, ["llm-too-large"], [])


def test_the_caution_knows_the_card_by_the_policys_own_label():
    policy = compiled(rules={"accelerator-affinity": {"nodeLabel": "example.com/card", "mode": "off"}})
    server = running("p", main={"image": VLLM, "args": [LARGE_LLM]}) | {"status": {"phase": "Pending"}}
    found = explained(server, gpu_node(labels={"example.com/card": H100}), policy=policy)
    assert [each.rule for each in found.cautions] == ["llm-too-large"]


def test_a_crash_for_memory_is_tied_to_the_llm_that_does_not_fit():
    crashed = running("p", main={"image": VLLM, "args": [LARGE_LLM, "--max-model-len", "8192"]})
    ended = {"terminated": {"exitCode": 1, "reason": "Error", "message": "torch.OutOfMemoryError: CUDA out of memory"}}
    crashed["status"] = {"phase": "Failed", "containerStatuses": [{"name": "train", "state": ended}]}
    [reason] = reasons(crashed, gpu_node(labels={"accelerator": H100}))
    assert (reason.failure, "ask for 4 with --tensor-parallel-size 4" in reason.remedy) == ("gpu-out-of-memory", True)


def test_a_quota_on_something_else_does_not_touch_the_flags():
    job = controller(of=pod({GPU: 4}, {"cpu": "8"}, main=vllm("-tp", "4")))
    assert reasons(job, with_quota({"cpu": 3}))[0].remedy.startswith("ask for 3 or less")


def test_smaller_pods_come_with_what_the_launcher_needs():
    servers = controller("StatefulSet", of=pod({GPU: 4}, main=vllm("-tp", "4")), replicas=2)
    [reason] = reasons(servers, with_quota({GPUS: 6}) | {"status": {"hard": {GPUS: 6}, "used": {GPUS: 4}}})
    assert reason.remedy.endswith("vLLM needs 4 GPUs in a pod for -tp 4, so fewer will do only if you lower that")


@pytest.mark.parametrize("nodes", [0, 2])
def test_a_missing_toleration_is_not_called_busy_though_the_pool_can_grow(nodes):
    pool = {"name": "g", "maxNodes": 9, "labels": {"pool": "g"}, "allocatable": {GPU: 8}, "taints": [TAINT]}
    cluster = [gpu_node(f"n{at}", labels={"pool": "g"}, taints=[TAINT]) for at in range(nodes)]
    assert causes(pending(), *cluster, policy=compiled(pools=[pool])) == ["never-fits"]


@pytest.mark.parametrize(("key", "first"), [(GPU, f"add a toleration for {GPU}, or wait"), ("team", "wait")])
def test_free_gpus_behind_a_taint_are_named_and_only_the_gpus_own_taint_is_to_be_tolerated(key, first):
    [reason] = reasons(pending(), gpu_node(), running(gpus=8), gpu_node("n2", taints=[TAINT | {"key": key}]))
    assert f"({key}:NoSchedule) keeps it off 1 node with 8 {GPU} free" in reason.whole_message
    assert reason.remedy.startswith(first)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a; b (c; d); e", ["a", "b (c; d)", "e"]),
        ('a "b; c"; run `d; e`', ['a "b; c"', "run `d; e`"]),
        ('a); 5" b; c;d', ["a)", '5" b', "c;d"]),
        ("", [""]),
    ],
)
def test_a_sentence_is_split_only_between_its_clauses(text, parts):
    assert clauses(text) == parts


def test_text_gives_each_part_a_line_and_json_the_whole_message():
    reason = Reason("failed", "it crashed; twice", "do this; mind that", evidence="a\x1b; b", details=("c",), link="L")
    found = Explanation(
        ObjectReference("v1", "Pod", "ml", "p"), stuck=True, state="failing", reasons=[reason], reported=[]
    )
    assert list(explanation_lines(found, NOW)) == [
        "Pod ml/p: failing",
        "  failed: it crashed; twice",
        "    evidence: a\\x1b; b",
        "    c",
        "    remedy: do this",
        "            mind that",
        "    see: L",
    ]
    assert why_json([found])["reasons"][0]["message"] == "it crashed; twice; c"


def test_the_audits_page_gives_each_part_a_paragraph_and_keeps_it_text():
    reason = Reason("failed", f"{'long ' * 20}cause; <b>", "mend it", evidence="<i>", details=("<u>",), link="<a>")
    found = Explanation(ObjectReference("v1", "Pod", "ml", "p"), stuck=True, state="", reasons=[reason], reported=[])
    page = audit_page(AuditReport(Result("cluster", []), waiting=[found]), NOW)
    parts = ("cause</p>", "<code>&lt;i&gt;</code>", "<small>&lt;b&gt;</small>", "<small>&lt;u&gt;</small>", "&lt;a&gt;")
    assert [each for each in parts if each not in page] == []
