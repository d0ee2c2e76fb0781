"""Patched pods, offered to a real API server that has no webhook."""

import json
import os
import random
from itertools import islice

import pytest

from gpuwarden.install.sandbox.session import control_plane
from tests.cases import CASES
from tests.fuzz.mangling import mangle
from tests.live import KUBERNETES, dry_run, kubectl
from tests.support import GPU, compiled, judge

PODS = int(os.environ.get("GPUWARDEN_TEST_PODS", "150"))
FIXES = {"request-without-limit": "fix", "runtime-class": "fix", "hide-unrequested-gpus": "fix"}
POOL = {
    "name": "t4",
    "labels": {"accelerator": "t4"},
    "allocatable": {GPU: 8},
    "taints": [{"key": GPU, "effect": "NoSchedule"}],
}
POLICIES = [compiled(), compiled(rules=FIXES), compiled(rules=FIXES, pools=[POOL])]


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES) as started:
        runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
        kubectl(started, "create", "-f", "-", stdin={**runtime, "metadata": {"name": "nvidia"}})
        yield started


def patched_pods(chance):
    seeds = [json.dumps(case.pod, indent=0) for case in CASES]
    while True:
        text = chance.choice(seeds)
        for _ in range(chance.randint(1, 3)):
            text = mangle(text, chance.choice(seeds), chance)
        try:
            obj = json.loads(text)
            json.dumps(obj, ensure_ascii=False, allow_nan=False).encode()
        except ValueError:
            continue
        if type(obj) is dict and (obj.get("apiVersion"), obj.get("kind")) == ("v1", "Pod"):
            verdict = judge(obj, chance.choice(POLICIES))
            if verdict.allowed and verdict.patch:
                yield obj, verdict.object


def test_no_patch_makes_a_valid_pod_invalid(plane):
    pods = patched_pods(random.Random(int(os.environ.get("GPUWARDEN_TEST_SEED", "1"))))
    valid = ((sent, patched) for sent, patched in pods if dry_run(plane, sent)[0])
    for sent, patched in islice(valid, PODS):
        stored, told = dry_run(plane, patched)
        assert stored, (told, json.dumps(sent))
