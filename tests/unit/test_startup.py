"""What keeps `check` on one file quick. benchmarks/offline.py measures the time itself."""

import json
import re
import subprocess
import sys

import pytest

from gpuwarden.regex import regex
from gpuwarden.rules.examples import pod_yaml

NOT_NEEDED = {
    *("cel_expr_python", "cryptography", "flask", "jinja2", "jsonpatch", "kubernetes", "pathspec", "pygls", "rich"),
    *("difflib", "logging", "multiprocessing", "random", "shutil", "subprocess", "tempfile", "tomllib"),
    *("gpuwarden.audit", "gpuwarden.client", "gpuwarden.cluster.importers", "gpuwarden.diagnosis", "gpuwarden.install"),
    "gpuwarden.report.formats",
}
CHECK_AND_REPORT = """
import gc, json, re, sys
before = set(sys.modules)
from gpuwarden.cli import main
try:
    main()
except SystemExit:
    ours = {name: vars(module) for name, module in sys.modules.items() if name.startswith("gpuwarden.")}
    compiled = [f"{name}.{key}" for name in ours for key, value in ours[name].items() if type(value) is re.Pattern]
    print(json.dumps({"imported": list(sys.modules.keys() - before), "compiled": compiled, "gc": gc.isenabled()}))
"""


@pytest.fixture(scope="module")
def after_check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("startup")
    (folder / "pod.yaml").write_text(pod_yaml("nvidia.com/gpu: 500m"))
    command = [sys.executable, "-c", CHECK_AND_REPORT, "check", "pod.yaml"]
    output = subprocess.check_output(command, cwd=folder, text=True)
    assert "1 denied" in output
    return json.loads(output.splitlines()[-1])


def test_check_on_a_plain_file_imports_nothing_heavy(after_check):
    assert "gpuwarden.engine" in after_check["imported"]
    assert NOT_NEEDED.intersection(after_check["imported"]) == set()


def test_no_module_of_check_compiles_a_pattern_at_import(after_check):
    assert after_check["compiled"] == [], "use regex() from regex.py"


def test_a_command_runs_with_the_garbage_collector_on(after_check):
    assert after_check["gc"]


def test_a_pattern_is_compiled_at_its_first_use_with_its_flags():
    assert regex("gpu", re.IGNORECASE).findall("GPU, gpu") == ["GPU", "gpu"]
    broken = regex("(")
    with pytest.raises(re.error):
        broken.match("")
