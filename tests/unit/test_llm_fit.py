"""What the rules about LLMs refuse, fix and advise. Their single cases are in tests/cases/llms.py."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwarden.catalogue.llms import built_in
from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.cluster.scheduling import llm_fit
from tests.cases.llms import H100, LARGE, LARGE_LLM, MISMATCH, MIXED, SHORT, SMALL_LLM, pool, serving
from tests.cases.model_servers import SGLANG, TGI, VLLM
from tests.queues import group, kueue, local_queue, queued
from tests.support import GPU, actions, compiled, findings_of, judge, need, node, terms_of, workload, write

CHAT = {"id": "acme/chat-70b", "weightBytes": 141107412992, "layers": 80, "attentionHeads": 64, "kvHeads": 8}
CHAT |= {"headDim": 128, "maxLength": 131072, "names": ["/models/chat"]}
DENY = {LARGE: "deny", MISMATCH: "deny"}


@pytest.mark.parametrize(
    ("obj", "rule", "action"),
    [
        (serving("acme/chat-70b"), LARGE, "deny"),
        (serving("/models/chat/"), LARGE, "deny"),
        (serving("acme/chat-70b", "-tp 3", 3), MISMATCH, "deny"),
        (serving("acme/chat-70b", securityContext={"privileged": True}), LARGE, "warn"),
        (serving("acme/chat-70b", envFrom=[{"secretRef": {"name": "s"}}]), LARGE, "warn"),
        (serving("/models/llama"), LARGE, "warn"),
    ],
)
def test_only_a_policys_own_figures_refuse(obj, rule, action):
    llms = [CHAT, {"id": LARGE_LLM, "names": ["/models/llama"]}]
    assert actions(judge(obj, llms=llms, rules=DENY), rule) == {rule: action}


def test_a_policys_row_replaces_a_built_in_one():
    assert not findings_of(judge(serving(LARGE_LLM), llms=[{"id": LARGE_LLM, "weightBytes": 2**30}]), LARGE)


@pytest.mark.parametrize(
    ("row", "flags", "needs"),
    [
        # Each figure is one that vLLM printed for such an LLM.
        ({"layers": 62, "kvHeads": 8, "headDim": 128}, "--max-model-len 262144", "62 GiB more"),
        ({"layers": 36, "latentDim": 320}, "--max-model-len 1048576", "22 GiB more"),
        ({"layers": 36, "cacheLayers": 18, "kvHeads": 8, "headDim": 64}, "--max-model-len 131072", "4.5 GiB more"),
    ],
)
def test_the_cache_of_each_kind_of_attention(row, flags, needs):
    llm = {"id": "a/b", "weightBytes": 22 * 2**30, **row}
    [finding] = findings_of(judge(serving("a/b", flags, card="nvidia-l4"), llms=[llm]), LARGE)
    assert needs in finding.problem


def bare(obj):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": obj["spec"]["template"]["spec"]}


def test_the_fix_keeps_a_pod_off_small_cards_once():
    policy = compiled(rules={LARGE: "fix"}, pools=[*MIXED, pool("nvidia-l40s")])
    fixed = judge(bare(serving(SMALL_LLM, card=None)), policy).object
    [[among]] = terms_of(fixed)
    assert {H100, "nvidia-l40s"} <= set(among["values"])
    assert "nvidia-l4" not in among["values"]
    again = judge(fixed, policy)
    assert (again.object, again.findings) == (fixed, [])


def test_the_fix_never_takes_the_last_node():
    obj = bare(serving(SMALL_LLM, card="nvidia-l4"))
    verdict = judge(obj, rules={LARGE: "fix"}, pools=MIXED)
    assert (verdict.object, actions(verdict, LARGE)) == (obj, {LARGE: "warn"})


def test_a_node_whose_card_is_unknown_leaves_doubt():
    nodes = [node("small", {GPU: 1}, {"accelerator": H100}), node("unknown", {GPU: 1})]
    [finding] = findings_of(judge(serving("acme/chat-70b", card=None), nodes=nodes, llms=[CHAT], rules=DENY), LARGE)
    assert (finding.action, "may land" in finding.problem) == ("warn", True)


def test_a_size_at_which_the_llm_does_not_fit_is_no_way_out():
    [finding] = findings_of(judge(serving(LARGE_LLM, "--tensor-parallel-size 4")), "launcher-gpu-count", LARGE)
    assert finding.remedy == "ask for 4"


def test_selectors_make_a_finding_sure_though_an_autoscaler_may_add_pools():
    l4 = {"cloud.google.com/gke-accelerator": "nvidia-l4"}
    selecting, anywhere = (serving("acme/chat-70b", card=None, spec=spec) for spec in ({"nodeSelector": l4}, {}))
    policy = compiled(nodes=[node("n", {GPU: 2}, l4)], llms=[CHAT], rules=DENY)
    assert [actions(judge(each, policy), LARGE)[LARGE] for each in (selecting, anywhere)] == ["deny", "warn"]


def test_a_remedy_for_a_wrong_count_mends_the_count():
    obj = serving(LARGE_LLM, f"-tp 2 -pp 2 {SHORT} --gpu-memory-utilization 0.95")
    [finding] = findings_of(judge(obj, pools=[pool(H100, 2)]), "launcher-gpu-count")
    assert finding.remedy.startswith("use an FP8 build on 2 GPUs with -tp 1")


def test_many_servers_in_one_pod_are_weighed_only_up_to_a_bound(monkeypatch):
    obj = bare(serving(LARGE_LLM, "-tp 4"))
    obj["spec"]["containers"] = [obj["spec"]["containers"][0] | {"name": f"c{at}"} for at in range(200)]
    weighed = []
    monkeypatch.setattr(llm_fit, "least_load", lambda *arguments: weighed.append(arguments))
    assert len(findings_of(judge(obj), "launcher-gpu-count")) == 200
    assert 0 < len(weighed) < 50


def test_the_default_share_is_named_where_it_decides():
    [finding] = findings_of(judge(serving(SMALL_LLM, "--max-model-len 80000", card="nvidia-l4")), LARGE)
    assert finding.problem.endswith("on 1 l4 with 24 GiB, of which it may take 0.9")


def test_no_more_gpus_are_advised_than_the_policy_allows():
    [finding] = findings_of(judge(serving(LARGE_LLM, SHORT), rules={"max-gpus": {"perPod": 2}}), LARGE)
    assert finding.remedy.startswith("use an FP8 build on 2")


CARDS = {"nvidia-tesla-t4": 4, "nvidia-l4": 8, "nvidia-l40s": 4, H100: 8}
POLICY = compiled(pools=[pool(card, gpus) for card, gpus in CARDS.items()])
SIZE_FLAGS = {VLLM: "--tensor-parallel-size", SGLANG: "--tp-size", TGI: "--num-shard"}


@given(
    st.sampled_from([each.id for each in built_in() if each.weight_bytes]),
    st.sampled_from(list(SIZE_FLAGS)),
    st.sampled_from(list(CARDS)),
    st.integers(1, 4),
    st.integers(1, 4),
    st.sampled_from(["", "", "--pipeline-parallel-size 2", "--data-parallel-size 2"]),
)
def test_following_a_remedy_leaves_no_finding(llm, image, card, gpus, size, more):
    """Each way out that changes only numbers and the card is followed, and must leave the three rules quiet."""

    def found(card, gpus, size, length=""):
        obj = serving(llm, f"{SIZE_FLAGS[image]} {size} {length} {more * (image != TGI)}", gpus, card, image)
        return findings_of(judge(obj, POLICY), LARGE, MISMATCH, "launcher-gpu-count")

    findings = found(card, gpus, size)
    for way in findings[0].remedy.split(", or ") if len(findings) == 1 else ():
        if not re.match(r"ask|set|run it on \w+ with", way) or (more and way.startswith("set it")):
            continue
        moved = re.match(r"run it on (\w+)", way)
        asked = re.search(r"ask for (\d+)", way)
        sized = re.search(rf"(?:{SIZE_FLAGS[image]}|set it)(?: to)? (\d+)", way)
        length = re.search(r"--max-model-len(?: to)? (\d+)", way)
        after = found(
            next(each for each in CARDS if moved[1] in each.split("-")) if moved else card,
            int(asked[1]) if asked else gpus,
            int(sized[1]) if sized else size,
            f"--max-model-len {length[1]}" if length else "",
        )
        assert after == [], way


def test_check_reads_no_table_of_llms_for_a_pod_that_runs_no_server(tmp_path):
    assert "llms.yaml" not in files_opened(write(tmp_path / "a.yaml", serving("m", image="trainer")))
    assert "llms.yaml" in files_opened(write(tmp_path / "b.yaml", serving("m")))


def files_opened(path):
    code = "import sys; sys.addaudithook(lambda event, args: event == 'open' and print(args[0]))"
    code += "\nfrom gpuwarden.cli import main\nmain()"
    return subprocess.run(
        [sys.executable, "-c", code, "check", path], capture_output=True, text=True, check=False
    ).stdout


def test_kueue_is_kept_off_the_flavors_whose_cards_are_too_small():
    nodes = [
        node(name, {GPU: 8}, {"pool": name, "accelerator": card}) for name, card in (("s", "nvidia-l4"), ("l", H100))
    ]
    flavors = [kueue("ResourceFlavor", name, nodeLabels={"pool": name}) for name in "sl"]
    queue = kueue("ClusterQueue", "main", namespaceSelector={}, resourceGroups=[group(s=8, l=8)])
    cluster = NO_CLUSTER.with_objects([*nodes, *flavors, queue, local_queue()], listed=True)
    job = queued(workload(bare(serving(SMALL_LLM, card=None)), "Job"))
    assert not findings_of(judge(job, cluster=cluster), LARGE)  # the queue may choose the larger card
    fixed = judge(job, cluster=cluster, rules={LARGE: "fix"}).object
    assert need("pool", "NotIn", "s") in terms_of(fixed["spec"]["template"])[0]


@pytest.mark.parametrize(("flags", "is_judged"), [("", True), ("--spill-to x", False), ("--spill_to x", False)])
def test_a_flag_that_may_lessen_memory_is_known_by_dashes_or_underscores(flags, is_judged):
    launchers = [{"name": "vllm", "llm": {"lessMemoryWith": ["--spill_to"]}}]
    assert bool(findings_of(judge(serving(LARGE_LLM, flags), launchers=launchers), LARGE)) == is_judged


@pytest.mark.parametrize(("more", "is_judged"), [([], True), (["--model_revision", "awq"], False)])
def test_another_revision_of_an_llm_in_kserves_server_is_not_judged(more, is_judged):
    command = ["python", "-m", "huggingfaceserver", "--model_id", LARGE_LLM, *more]
    assert bool(findings_of(judge(serving("", command=command)), LARGE)) == is_judged
