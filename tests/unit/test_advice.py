"""Findings agree with each other, show values as written, and guess only at near misses."""

import re

import pytest

from gpuwarden.kube.quantity import show_raw
from gpuwarden.rules import RULES
from gpuwarden.wording import unknown
from tests.cases._builders import share
from tests.support import GPU, V, actions, findings_of, judge, node, pod

MIG = "nvidia.com/mig-"
SLICED = {"name": "sliced", "allocatable": {MIG + "1g.10gb": 7, MIG + "3g.40gb": 2}}
WHOLE = {"name": "whole", "allocatable": {GPU: 8, "memory": "64Gi"}}


def remedies(verdict, *rules):
    return [each.remedy for each in findings_of(verdict, *rules)]


@pytest.mark.parametrize("profile", ["1g.7gb", "3g.41gb", "1g5gb", "3g40gb", "small"])
@pytest.mark.parametrize("pool", [SLICED, WHOLE])
def test_both_rules_name_the_same_resource_for_a_missing_profile(profile, pool):
    found = findings_of(judge(pod({MIG + profile: 1}), pools=[pool]), "mig-profile", "no-node-fits")
    first, second = (re.findall(r"nvidia\.com/[\w.-]*\w", each.message)[-1] for each in found)
    assert first == second
    assert first in pool["allocatable"]


def test_a_misspelt_resource_is_to_be_mended_and_not_dropped():
    verdict = judge(pod({GPU: 1, "nvidia.com/gpus": 1}), nodes=[node("a", {GPU: 8})])
    advice = remedies(verdict, "resource-name-typo", "no-node-fits")
    assert [each.partition(",")[0] for each in advice] == [f"write {GPU}"] * 2


def test_no_model_is_offered_that_the_policy_forbids():
    pools = [{**WHOLE, "name": name, "labels": {"accelerator": name}} for name in ("nvidia-a100", "nvidia-l4")]
    rules = {"accelerator-allowed": {"mode": "warn", "models": ["nvidia-l4"]}}
    verdict = judge(pod({GPU: 1}, nodeSelector={"accelerator": "nvidia-tesla-t4"}), pools=pools, rules=rules)
    (finding,) = findings_of(verdict, "no-node-fits")
    assert "the values here are nvidia-l4:" in finding.message


def test_mgpu_memory_draws_one_remedy():
    rules = ("mgpu-memory", "mgpu-multi-card", "mgpu-recommended")
    assert remedies(judge(share(100, "4Gi")), *rules) == ["write 4096"]
    assert remedies(judge(share(60, 200, cards="2")), *rules) == ["ask for 1024 to 81920 a card"]


@pytest.mark.parametrize("raw", [4096, "4096", 1048576, "1048576", "4Ki", "1024Mi", "1.5Gi", "16G", 0.5])
def test_a_value_is_shown_as_written(raw):
    assert show_raw(raw) == str(raw)


@pytest.mark.parametrize(("sent", "written"), [("8k", "8000"), ("500m", "0.5")])
def test_the_api_servers_spelling_is_undone(sent, written):
    assert show_raw(sent) == written


def test_only_bytes_read_as_a_size():
    pool = {"name": "m", "allocatable": {V + "mgpu-core": 100, V + "mgpu-memory": 16384}}
    (finding,) = findings_of(judge(share(50, 32768), pools=[pool], rules={"mgpu-affinity": "off"}), "no-node-fits")
    assert re.search("asks for 32768 .* has 16384", finding.message)
    (finding,) = findings_of(judge(pod({GPU: 1, "memory": "1024Gi"}), pools=[WHOLE]), "no-node-fits")
    assert re.search("asks for 1024Gi .* has 64Gi", finding.message)
    (finding,) = findings_of(
        judge(pod({GPU: 1}, annotations={"gpuwarden.io/min-gpu-memory": "40G"})), "accelerator-affinity"
    )
    assert "at least 40G of" in finding.message


@pytest.mark.parametrize("word", ["cpu-per-gpu", "gpu-quota", "shared-gpu-limit", "x"])
def test_a_word_that_is_near_no_rule_is_told_where_they_are_listed(word):
    assert unknown("rule", word, RULES) == f'unknown rule "{word}"; `gpuwarden explain` lists them'


def test_other_names_are_guessed_only_when_near():
    assert unknown("mode", "block", ["deny", "warn"]) == 'unknown mode "block" (valid: deny, warn)'
    assert 'did you mean "deny"' in unknown("mode", "dney", ["deny", "warn"])
    assert "nvidia-smi" in remedies(judge(pod({MIG + "99g.999gb": 1})), "mig-profile")[0]
    assert not actions(judge(pod({GPU: 1}, annotations={"gpuwarden.io/creator": "x"})), "accelerator-affinity")
