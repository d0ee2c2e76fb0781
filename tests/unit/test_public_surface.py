"""What docs/limits.md calls public is all there, and the manual's Flask app answers."""

import re

import gpuwarden
from tests.support import ROOT, pod, review
from tests.unit.test_docs import blocks


def test_the_manual_lists_every_name_of_the_python_api():
    (row,) = re.findall(r"^\| \[The Python API\].*?: (.*)", (ROOT / "docs/limits.md").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", row)) == sorted(gpuwarden.__all__)


def test_the_flask_app_of_the_manual_judges_by_its_policy(monkeypatch):
    monkeypatch.chdir(ROOT)
    (example,) = blocks(ROOT / "docs/webhook.md", "python")
    scope = {}
    exec(example, scope)
    answer = scope["app"].test_client().post("/validate", json=review(pod({"nvidia.com/gpu": 9}))).json["response"]
    assert not answer["allowed"]
    assert "[max-gpus]" in answer["status"]["message"]
