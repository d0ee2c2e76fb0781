"""SECURITY.md lists exactly the rights that the chart grants."""

import itertools
import re

import pytest
import yaml

from tests.chart import CHART, render
from tests.support import ROOT

FEWEST_RIGHTS = {"watchCluster": False, "certificate": {"mode": "cert-manager"}}
HANDED_OVER = {"webhook": {"annotations": {"gpuwarden.io/ca-keeper": "replicas"}}}
# The values that bring about each entry of the column "When".
CONDITIONS = {
    "Always": {},
    "Self-managed": {"certificate": {"mode": "self-managed"}},
    "Handed over": HANDED_OVER,
    "`watchCluster`": {"watchCluster": True},
    "`audit.enabled`": {"audit": {"enabled": True}},
    "`tenantView.enabled`": {"tenantView": {"enabled": True}},
}


def documented(*conditions):
    """Each right as (role, verb, resource)."""
    rights = set()
    for section in (ROOT / "SECURITY.md").read_text().split("\n### ")[1:]:
        role = section.partition("\n")[0]
        _heading, *rows = re.findall(r"^\| (.+?) \| (.+?) \| (.+?) \| .+ \|$", section, re.MULTILINE)
        for when, verbs, resources in rows:
            assert when in CONDITIONS
            if when in conditions:
                rights |= set(itertools.product([role], verbs.split(", "), re.findall("`(.*?)`", resources)))
    return rights


def granted(objects):
    """Each right as (role, verb, resource)."""
    rights = set()
    for role in (each for each in objects if each["kind"] in ("Role", "ClusterRole")):
        for rule in role["rules"]:
            groups = [f".{group}" if group else "" for group in rule["apiGroups"]]
            names = [f"/{name}" for name in rule.get("resourceNames", ())] or [""]
            resources = map("".join, itertools.product(rule["resources"], groups, names))
            rights |= set(itertools.product([f"{role['kind']} {role['metadata']['name']}"], rule["verbs"], resources))
    return rights


def switched_on(values):
    if isinstance(values, dict):
        return {key: switched_on(value) for key, value in values.items()}
    return True if values is False else values


@pytest.mark.parametrize("condition", CONDITIONS)
def test_each_condition_grants_what_its_rows_say(condition):
    assert granted(render(FEWEST_RIGHTS | CONDITIONS[condition])) == documented("Always", condition)


def test_no_other_switch_grants_more_or_binds_a_role_that_is_not_ours():
    values = switched_on(yaml.safe_load((CHART / "values.yaml").read_text()))
    values["port"] = 10260  # with hostNetwork, the kubelet has the default
    values["tenantView"]["groups"] = ["research"]
    objects = render(values)
    rights = granted(objects)
    assert rights == documented(*CONDITIONS.keys() - {"Handed over"})
    bound = {f"{each['roleRef']['kind']} {each['roleRef']['name']}" for each in objects if "roleRef" in each}
    assert bound == {role for role, _, _ in rights}
