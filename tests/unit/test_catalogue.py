"""Today's cards, and the mixes of MIG instances that each can hold."""

import itertools
import json

import pytest

from gpuwarden.catalogue.mig import most_instances, why_no_card_holds
from gpuwarden.catalogue.models import BUILT_IN, GFD_LABEL, KARPENTER_LABEL, Catalogue, Model
from gpuwarden.kube.selectors import LABEL_VALUE
from gpuwarden.policy.files import PROJECT_KIND
from tests.support import GPU, inventory_file, policy_file, run, write
from tests.unit.test_inventory import MIG, SINGLE, derive

MODELS = {model.id: model for model in BUILT_IN}
# As `nvidia-smi mig -lgipp` lists them: the memory slices where a profile can start, and how many it covers.
A100_PLACEMENTS = {
    "1g.5gb": (range(7), 1),
    "1g.10gb": ((0, 2, 4, 6), 2),
    "2g.10gb": ((0, 2, 4), 2),
    "3g.20gb": ((0, 4), 4),
    "4g.20gb": ((0,), 4),
    "7g.40gb": ((0,), 8),
}
A30_PLACEMENTS = {"1g.6gb": (range(4), 1), "2g.12gb": ((0, 2), 2), "4g.24gb": ((0,), 4)}


@pytest.mark.parametrize(
    ("label", "value", "model", "capability"),
    [
        ("", "nvidia-gb200", "gb200-186gb", 10.0),
        ("", "b300-288gb", "b300-269gb", 10.3),
        ("", "NVIDIA-B300-SXM6-AC", "b300-269gb", 10.3),
        ("", "NVIDIA-GH200-480GB", "gh200-96gb", 9.0),
        (GFD_LABEL, "NVIDIA-GH200-144G-HBM3e", "gh200-144gb", 9.0),
        (GFD_LABEL, "NVIDIA-H20", "h20-96gb", 9.0),
        ("", "NVIDIA-H20-3e", "h20-141gb", 9.0),
        (KARPENTER_LABEL, "rtx-pro-server-6000", "rtx-pro-6000-96gb", 12.0),
        ("", "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition-SHARED", "rtx-pro-6000-96gb", 12.0),
        ("", "rtxpro4500.32gb", "rtx-pro-4500-32gb", 12.0),
        ("", "Tesla-V100S-PCIE-32GB", "v100s-32gb", 7.0),
        ("", "AMD_Instinct_MI300X_VF", "mi300x-192gb", None),
        ("", "AMD_Instinct_MI325_OAM", "mi325x-256gb", None),
    ],
)
def test_a_spelling_means_one_card(label, value, model, capability):
    assert [(each.id, each.capability) for each in Catalogue().identify(value, label)] == [(model, capability)]


def test_every_nvidia_card_has_a_capability_and_every_spelling_is_a_label_value():
    for model in BUILT_IN:
        assert (model.capability is not None) == (model.vendor == "nvidia")
        assert all(map(LABEL_VALUE.fullmatch, model.spellings(GFD_LABEL)))
        assert not any(why_no_card_holds(model, {profile: most}) for profile, most in model.mig.items())


def test_a_further_model_keeps_its_capability_and_a_further_spelling_leaves_it():
    catalogue = Catalogue([Model("x9", 96, capability=13.0), Model("t4", 16, labels={"example.com/card": ("small",)})])
    assert [model.capability for name in ("x9", "small") for model in catalogue.identify(name)] == [13.0, 7.5]


def can_place(profiles, placements, taken=frozenset()):
    if not profiles:
        return True
    starts, width = placements[profiles[0]]
    spans = (set(range(start, start + width)) for start in starts)
    return any(can_place(profiles[1:], placements, taken | span) for span in spans if taken.isdisjoint(span))


@pytest.mark.parametrize(("model", "placements"), [("a100-40gb", A100_PLACEMENTS), ("a30-24gb", A30_PLACEMENTS)])
def test_a_mix_fits_exactly_when_it_has_a_placement(model, placements):
    for counts in itertools.product(*(range(len(starts) + 2) for starts, _ in placements.values())):
        mix = dict(zip(placements, counts, strict=True))
        largest_first = [profile for profile in reversed(mix) for _ in range(mix[profile])]
        assert (not why_no_card_holds(MODELS[model], mix)) == can_place(largest_first, placements), mix


@pytest.mark.parametrize(
    ("model", "mix", "says"),
    [
        ("a100-40gb", {"3g.20gb": 2, "1g.5gb": 1}, "9 memory slices"),
        ("h100-80gb", {"4g.40gb": 1, "1g.10gb": 4}, "8 compute slices"),
        ("a30-24gb", {"1g.6gb+me": 1, "2g.12gb+me": 1}, "media extensions"),
        ("a100-40gb", {"1g.5gb+me": 1, "1g.5gb": 6}, ""),
        ("a100-40gb", {"1g.5gb+gfx": 1}, "no profile"),
        ("a100-40gb", {"1c.3g.20gb": 4, "2c.3g.20gb": 1}, ""),
        ("a100-40gb", {"1c.3g.20gb": 7}, "at most 6"),
        ("rtx-pro-6000-96gb", {"1g.24gb-me": 2, "2g.48gb+gfx": 1}, ""),
        ("rtx-pro-6000-96gb", {"1g.24gb+me.all": 2}, "at most 1"),
        ("rtx-pro-4500-32gb", {"1g.16gb": 2, "1g.16gb+gfx": 1}, "3 compute slices"),
        ("t4-16gb", {"1g.5gb": 1}, "has no MIG"),
    ],
)
def test_reasons(model, mix, says):
    reason = why_no_card_holds(MODELS[model], mix)
    assert says in reason
    assert bool(says) == bool(reason)


def test_a_card_with_no_table_is_judged_by_its_size():
    card = Model("x9", 301)
    assert most_instances(card, "3g.151gb") == 2
    assert "301 GB" in why_no_card_holds(card, {"3g.151gb": 2, "1g.38gb": 1})


@pytest.mark.parametrize(
    ("model", "profile", "on_each"),
    [("gb200", "1g.47gb", 4), ("b300", "3g.135gb", 2), ("gb300", "1g.35gb", 7), ("rtx-pro-6000", "2g.48gb+gfx", 2)],
)
def test_the_device_plugin_counts(model, profile, on_each):
    _, pool = derive("device-plugin", json.dumps(SINGLE), model, "--mig-profile", profile)
    assert pool["allocatable"] == {GPU: 8 * on_each}


@pytest.mark.parametrize(
    ("key", "value", "profile", "on_each"),
    [
        ("b300.269gb", "3g.135gb", "3g.135gb", 2),
        ("b300.269gb", "4g.135gb", "4g.135gb", 1),
        ("b300.269gb", "1", "7g.269gb", 1),
        ("rtxpro6000.96gb", "1", "4g.96gb", 1),
        ("rtxpro4500.32gb", "2", "1g.16gb", 2),
    ],
)
def test_bottlerocket_counts(key, value, profile, on_each):
    result, pool = derive("bottlerocket", MIG + f'mig.profile = {{"{key}" = "{value}"}}', key)
    assert (pool["migProfile"], pool["allocatable"], result.stderr) == (profile, {GPU: 8 * on_each}, "")


def test_validate_names_a_model_that_nothing_knows(tmp_path):
    rules = {"accelerator-allowed": {"models": ["gb200", "x9"]}, "accelerator-affinity": {"default": ["h1000"]}}
    file = write(tmp_path / "policy.yaml", policy_file(rules=rules))
    line = next(at for at, text in enumerate(file.read_text().splitlines(), 1) if "x9" in text)
    result = run("policy", "validate", file)
    assert (result.exit_code, len(result.stderr.splitlines())) == (0, 2)
    assert f"warning: {file}:{line}: " in result.stderr
    assert 'did you mean "h100"' in result.stderr

    project = {"apiVersion": "gpuwarden.io/v1", "kind": PROJECT_KIND, "spec": {"policies": ["policy.yaml"]}}
    named = write(tmp_path / "gpuwarden.yaml", project)
    assert [len(run("policy", "validate", path).stderr.splitlines()) for path in (named, tmp_path)] == [2, 2]

    pool = {"name": "p", "labels": {"accelerator": "x9"}, "allocatable": {GPU: 1}}
    taught = policy_file("cards", models=[{"name": "h1000", "memory": 500}])
    write(tmp_path / "more.yaml", inventory_file(pool), taught)
    assert run("policy", "validate", tmp_path).stderr == ""
