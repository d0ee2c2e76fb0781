"""A patch is only part of an object. The real kustomize says what the whole is."""

import json
import subprocess

import pytest

from tests.live import tool
from tests.support import GPU, LEGACY, SHARE, V, affinity, need, pod, run, workload, write

WHOLE_AND_PATCH = {
    "the limit is in the base": (pod({GPU: 1}), pod(None, {GPU: 1})),
    "the memory is in the base": (pod(SHARE), pod({V + "mgpu-core": 50})),
    "null removes a name": (pod({LEGACY: 1}), pod({LEGACY: None, GPU: 1})),
}


def overlay(folder, base, patch, field="patches", name="kustomization.yaml"):
    write(folder / "base.yaml", workload(base))
    entry = {"path": "./patches/p.yaml"} if field == "patches" else "patches/p.yaml"
    write(folder / name, {"resources": ["base.yaml"], field: [entry]})
    return write(folder / "patches/p.yaml", workload(patch))


def built(folder):
    return subprocess.check_output([tool("kustomize"), "build", folder], stderr=subprocess.DEVNULL)


@pytest.mark.parametrize("case", WHOLE_AND_PATCH)
@pytest.mark.parametrize(
    ("field", "name"), [("patches", "kustomization.yaml"), ("patchesStrategicMerge", "Kustomization")]
)
def test_a_patch_is_not_refused_for_what_its_base_holds(tmp_path, case, field, name):
    patch = overlay(tmp_path, *WHOLE_AND_PATCH[case], field, name)
    assert run("check", "-", stdin=built(tmp_path)).exit_code == 0
    assert run("check", tmp_path).exit_code == 0
    assert run("check", patch).exit_code == 0


def test_a_file_that_no_kustomization_lays_over_another_is_whole(tmp_path):
    patch = overlay(tmp_path, *WHOLE_AND_PATCH["the limit is in the base"])
    assert run("check", write(patch.with_name("other.yaml"), patch.read_text())).exit_code == 1
    write(tmp_path / "kustomization.yaml", "patches: [")
    assert run("check", patch).exit_code == 1


def test_what_is_wrong_over_any_base_is_still_refused(tmp_path):
    patch = overlay(tmp_path, pod({GPU: 1}), pod({GPU: 0.5, "nvidia.com/gpus": 1}))
    findings = json.loads(run("check", "--format=json", patch).stdout)["findings"]
    assert {each["rule"] for each in findings if each["action"] == "deny"} == {"fractional-gpu", "resource-name-typo"}


def test_fix_renames_in_a_patch_and_adds_nothing_that_would_replace_the_bases_affinity(tmp_path):
    base = pod({LEGACY: 1}, affinity=affinity([need("zone", "In", "east")]))
    overlay(tmp_path, base, pod({LEGACY: 2}, labels={"accelerator": "nvidia-l4"}))
    assert run("fix", tmp_path).exit_code == 0
    whole = built(tmp_path).decode()
    assert (LEGACY in whole, f"{GPU}: 2" in whole, "east" in whole) == (False, True, True)


def transformer(kind, **fields):
    return {"apiVersion": "builtin", "kind": kind, "metadata": {"name": "t"}, **fields}


@pytest.mark.parametrize(
    "listing",
    [
        {"PatchesStrategicMerge": ["patches/p.yaml"]},
        {"transformers": ["one.yaml"]},
        {"transformers": ["more"]},
        {"transformers": ["apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: t}\npath: patches/p.yaml\n"]},
    ],
)
def test_every_way_to_list_a_patch_counts(tmp_path, listing):
    patch = overlay(tmp_path, pod({GPU: 2}), pod({"cpu": 7}, {GPU: 2}))
    write(tmp_path / "one.yaml", transformer("PatchTransformer", path="patches/p.yaml"))
    write(tmp_path / "more/t.yaml", transformer("PatchStrategicMergeTransformer", paths=["patches/p.yaml"]))
    write(tmp_path / "more/kustomization.yaml", {"resources": ["t.yaml"]})
    write(tmp_path / "kustomization.yaml", {"resources": ["base.yaml"], **listing})
    assert b"cpu: 7" in built(tmp_path)
    assert run("check", patch).exit_code == 0


def test_transformers_that_lead_nowhere_or_in_a_circle_list_no_patch(tmp_path):
    patch = overlay(tmp_path, *WHOLE_AND_PATCH["the limit is in the base"])
    write(tmp_path / "kustomization.yaml", {"resources": ["."], "transformers": [".", "x" * 5000, "a\0", "[\n", 3]})
    assert run("check", patch).exit_code == 1


ADDS_A_GPU = json.dumps(
    [{"op": "add", "path": "/spec/template/spec/containers/0/resources/limits/nvidia.com~1gpu", "value": 1}]
)
EVERY_DEPLOYMENT = {"group": "apps", "version": "v1", "kind": "Deployment", "name": ".*"}


@pytest.mark.parametrize(
    "listing",
    [
        {"patches": [{"patch": ADDS_A_GPU, "target": EVERY_DEPLOYMENT}]},
        {"Patches": [{"Patch": ADDS_A_GPU, "Target": EVERY_DEPLOYMENT}]},
        {"transformers": [json.dumps(transformer("PatchTransformer", patch=ADDS_A_GPU, target=EVERY_DEPLOYMENT))]},
        {"transformers": ["json6902.yaml"]},
    ],
)
def test_every_way_to_list_a_patch_may_mend_a_base(tmp_path, listing):
    server = pod({"cpu": 1}, main={"image": "vllm/vllm-openai:v0.10.0", "args": ["--model", "/models/chat"]})
    write(tmp_path / "base/server.yaml", workload(server))
    write(tmp_path / "base/kustomization.yaml", {"resources": ["server.yaml"]})
    assert run("check", "--strict", tmp_path).exit_code == 1
    settings = transformer("PatchJson6902Transformer", jsonOp=ADDS_A_GPU, target=EVERY_DEPLOYMENT)
    write(tmp_path / "prod/json6902.yaml", settings)
    write(tmp_path / "prod/kustomization.yaml", {"resources": ["../base"], **listing})
    assert f"{GPU}: 1" in built(tmp_path / "prod").decode()
    assert run("check", "--strict", tmp_path).exit_code == 0
