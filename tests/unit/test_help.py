"""A refusal names the policy that set the rule, and ends with its help."""

import json

import pytest
from msgspec.structs import replace

from gpuwarden.report.admission import denial_message
from gpuwarden.rules import RULES
from tests.support import GPU, actions, compiled, container, findings_of, judge, pod, policy_file, run, workload, write

WIKI = "Ask at https://wiki.example.org/gpu"
FOUR, HALF = pod({GPU: 4}), pod({GPU: 0.5})
HOUSE = policy_file("house", help=WIKI, rules={"max-gpus": {"perPod": 2}})


def team(setting, rule="max-gpus"):
    return policy_file("team", priority=1, help="Ask the team.", rules={rule: setting})


def endings(obj, *files, rule="max-gpus"):
    return [each.ending for each in findings_of(judge(obj, compiled(*files)), rule)]


@pytest.mark.parametrize(
    ("setting", "ending"),
    [
        ({"perPod": 1}, ' (policy "team"). Ask the team.'),
        ("deny", ' (policy "team"). Ask the team.'),
        ({"perWorkload": 100}, f' (policy "house"). {WIKI}'),
        ({"help": "Use the\nqueue.\n"}, ' (policy "house"). Use the queue.'),
        ("warn", ""),
    ],
)
def test_the_policy_that_causes_the_refusal_speaks(setting, ending):
    assert endings(FOUR, HOUSE, team(setting)) == [ending]


def test_each_of_two_caps_is_its_own_policys():
    found = endings(workload(FOUR, replicas=3), HOUSE, team({"perWorkload": 8}))
    assert found == [f' (policy "house"). {WIKI}', ' (policy "team"). Ask the team.']


def test_a_rule_that_reads_its_options_through_the_context_is_blamed_rightly():
    rule = "accelerator-allowed"
    files = policy_file("house", rules={rule: {"models": ["t4", "l4"]}}), team({"models": ["t4"]}, rule)
    on_l4 = pod({GPU: 1}, nodeSelector={"accelerator": "nvidia-l4"})
    assert endings(on_l4, *files, rule=rule) == [' (policy "team"). Ask the team.']


def test_a_default_that_no_policy_set_is_unchanged():
    assert endings(HALF, HOUSE, rule="fractional-gpu") == [""]
    assert endings(HALF, team({"help": "h"}, "fractional-gpu"), rule="fractional-gpu") == [' (policy "team"). h']


def test_help_alone_switches_nothing_on_and_loosens_nothing():
    off = [rule for rule in RULES.values() if rule.default == "off"]
    policy = compiled(rules={rule.id: {"help": "h"} for rule in off})
    assert {policy.scope("ml", {}, {}).rules[rule.id].mode for rule in off} == {"off"}
    assert not any(map(policy.may_enable, off))
    perhaps = policy_file(match={"namespaceSelector": {"matchLabels": {"a": "b"}}}, rules={"max-gpus": {"help": "h"}})
    assert actions(judge(FOUR, compiled(HOUSE, perhaps)), "max-gpus") == {"max-gpus": "deny"}


def test_a_long_message_gives_way_to_the_help():
    (finding,) = findings_of(judge(FOUR, compiled(HOUSE)), "max-gpus")
    line = denial_message([replace(finding, problem="p" * 2000, remedy="r" * 2000)])
    assert (len(line), line.endswith(f'r... (policy "house"). {WIKI}')) == (600, True)
    assert denial_message([replace(finding, help="h" * 900)]).endswith("h" * 900)


def test_the_whole_denial_ends_with_the_help_however_many_it_lists():
    for count in (1, 40):
        obj = pod({GPU: 4}, more=[container({GPU: 0.5}, name=f"c{at}") for at in range(count)])
        assert denial_message(findings_of(judge(obj, compiled(HOUSE)), "max-gpus", "fractional-gpu")).endswith(WIKI)


def test_check_says_the_same(tmp_path):
    arguments = "check", write(tmp_path / "pod.yaml", FOUR), "--policy", write(tmp_path / "house.yaml", HOUSE)
    assert f'(policy "house"). {WIKI}\n' in run(*arguments).stdout
    findings = json.loads(run(*arguments, "--format", "json").stdout)["findings"]
    assert [each["message"].endswith(WIKI) for each in findings if each["rule"] == "max-gpus"] == [True]
