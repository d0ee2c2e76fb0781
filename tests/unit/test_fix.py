import difflib
import json
from unittest.mock import Mock

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source
from gpuwarden.documents.values import Shadowed
from gpuwarden.offline.checking import Checker
from gpuwarden.offline.fixing import plan_repair
from gpuwarden.offline.manifests import read_manifests
from gpuwarden.offline.splicing import Splicer
from tests import strategies
from tests.support import (
    GPU,
    LEGACY,
    actions,
    as_list,
    compiled,
    container,
    judge,
    only_flag,
    pod,
    run,
    workload,
    write,
)

BEFORE = """\
# top
apiVersion: v1
kind: Pod
metadata:
    name: 'p'   # why
    labels: {accelerator: nvidia-l4}
spec:
    containers:
        - volumeMounts:
              # the driver
              - {name: driver, mountPath: /d}
          name: train
          args: [a, b]
          resources:
              limits:
                  "alpha.kubernetes.io/nvidia-gpu":   1  # one
    volumes:
        - name: driver  # old
          hostPath: {path: /usr/lib/nvidia-375}
        - name: data
          emptyDir: {}
          # sizeLimit: 1Gi

# end
"""
AFTER = """\
# top
apiVersion: v1
kind: Pod
metadata:
    name: 'p'   # why
    labels: {accelerator: nvidia-l4}
spec:
    containers:
        - # the driver
          name: train
          args: [a, b]
          resources:
              limits:
                  "nvidia.com/gpu":   1  # one
    volumes:
        # old
        - name: data
          emptyDir: {}
          # sizeLimit: 1Gi
    affinity:
        nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                    - matchExpressions:
                          - key: accelerator
                            operator: In
                            values: [nvidia-l4]

# end
"""
HEAD = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n"
FIXING = compiled(rules={"request-without-limit": "fix", "runtime-class": "fix"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_needed_bytes_change_and_a_second_run_changes_nothing(tmp_path, encoding, newline):
    def saved(text):
        return text.replace("top", "caf\xe9").replace("\n", newline).encode(encoding)

    path = tmp_path / "pod.yaml"
    path.write_bytes(saved(BEFORE))
    for closing in ("1 file changed", "0 files changed"):
        assert closing in run("fix", path).stdout
        assert path.read_bytes() == saved(AFTER)
    fixed_by = only_flag(tmp_path, "legacy-resource", "driver-host-mount", "accelerator-affinity")
    assert run("check", "--strict", fixed_by, path).exit_code == 0


def test_mode_and_links_stay_and_diff_writes_nothing(tmp_path):
    real, link = write(tmp_path / "real.txt", BEFORE), tmp_path / "link.yaml"
    real.chmod(0o640)
    link.symlink_to(real)
    assert '+                  "nvidia.com/gpu":   1  # one' in run("fix", "--diff", link).stdout
    assert real.read_text() == BEFORE
    run("fix", link)
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, AFTER, 0o640)
    assert len(list(tmp_path.iterdir())) == 2


def test_standard_input_goes_to_standard_output():
    assert run("fix", "-", stdin=BEFORE).stdout == AFTER


def test_an_alias_is_fixed_at_its_anchor_when_both_need_it():
    text = HEAD + f"  - name: c\n    resources:\n      limits: &gpu\n        {LEGACY}: 1\n      requests: *gpu\n"
    assert run("fix", "-", stdin=text).stdout == text.replace(LEGACY, GPU)


@pytest.mark.parametrize(
    ("text", "status", "reason"),
    [
        (f"x: &gpu {{{LEGACY}: 1}}\n{HEAD}  - {{name: c, resources: {{limits: *gpu}}}}\n", 1, "alias"),
        (HEAD + f"  - {{name: c, resources: {{limits: &gpu {{{LEGACY}: 1}}}}}}\nx: *gpu\n", 1, "alias"),
        (HEAD + f"  - {{name: c, resources: {{limits: {{{LEGACY}: 1, {LEGACY}: 1}}}}}}\n", 1, "twice"),
        (BEFORE + "---\na: [\n", 2, "not valid YAML"),
    ],
)
def test_a_file_that_cannot_be_fixed_safely_is_left_whole(tmp_path, text, status, reason):
    path = write(tmp_path / "pod.yaml", text)
    result = run("fix", path)
    assert (result.exit_code, path.read_text()) == (status, text)
    assert reason in result.stdout


@pytest.mark.parametrize(
    "tail",
    [
        "  - name: c\n    resources:\n      requests: {nvidia.com/gpu: 1}\n      limits:  # none\n",
        "  - name: c\n    resources:\n      limits: {}\n      requests: {nvidia.com/gpu: 1}",
        "  - resources: {limits: , requests: {nvidia.com/gpu: 1,},}\n",
        "  - resources: {limits: {nvidia.com/gpu: 1}}\n    args:\n    - |\n      # text\n\n",
        "  - resources: {limits: {nvidia.com/gpu: 1}}\n    args:\n    - |+\n      text\n\n",
        "  - resources: {limits: {nvidia.com/gpu: 1}}\n    args:\n    - |\n      text",
        "  - resources: {limits: {nvidia.com/gpu: 1}}\n  runtimeClassName:\n",
        f"  - resources: {{limits: {{{GPU}: 1,  # new\n      {LEGACY}: 1}}}}\n",
        f"  - resources: {{limits: {{{LEGACY}:  # old\n      1, {GPU}: 1}}}}\n",
        f"  - resources: {{requests: {{{GPU}: 1}}, limits: {{  # none\n      }}}}\n",
    ],
)
def test_awkward_layouts(tail):
    repair = plan_repair(Source("f", HEAD + tail), Checker(FIXING))
    assert read_all(Source("f", repair.text))[0].value == judge(read_all(repair.source)[0].value, FIXING).object
    assert repair.rules
    assert repair.text.count("#") == tail.count("#")


def test_json_with_a_trailing_comma_is_still_written_as_json():
    text = json.dumps(pod({GPU: 1}), indent=2).replace('"p"', '"p",')
    fixed = plan_repair(Source("f", text), Checker(FIXING)).text
    assert json.loads(fixed.replace('"p",', '"p"')) == pod({GPU: 1}, runtimeClassName="nvidia")


def test_fix_mends_a_template_that_the_api_server_would_refuse():
    repair = plan_repair(Source("f", json.dumps(workload(pod(None, {GPU: 1})))), Checker(FIXING))
    assert actions(judge(json.loads(repair.text), FIXING), "request-without-limit", "runtime-class") == {}


@st.composite
def texts(draw):
    obj = json.loads(
        json.dumps(draw(strategies.pods() | strategies.pods().map(lambda p: as_list([p, workload(p, "CronJob")]))))
    )
    if draw(st.integers(0, 3)) == 0:
        return json.dumps(obj, indent=draw(st.sampled_from([None, 2, "\t"])))
    flow = draw(st.sampled_from([False, False, None, True]))
    text = yaml.dump(
        obj, default_flow_style=flow, indent=draw(st.sampled_from([2, 4])), sort_keys=draw(st.booleans()), width=10_000
    )
    every = draw(st.integers(1, 9))
    lines = [line + f"  # note{at};" * (at % every == 0) for at, line in enumerate(text.splitlines())]
    newline = draw(st.sampled_from(["\n", "\r\n"]))
    return newline.join(lines) + newline * draw(st.booleans())


@given(texts())
def test_fix_gives_what_the_engine_meant_and_keeps_every_comment(text):
    repair = plan_repair(Source("f", text), Checker(FIXING))
    assert repair.obstacle is None
    assert all(word in repair.text for word in text.split() if word.startswith("note"))
    assert plan_repair(Source("f", repair.text), Checker(FIXING)).text == repair.text
    assert Checker(FIXING).check_source(Source("f", repair.text), named=True).summary.fixable == 0


def with_driver_volumes(count, kept_at):
    volumes = [{"name": f"v{at}", "hostPath": {"path": "/usr/lib/nvidia-375"}} for at in range(count)]
    mounts = [{"name": f"v{at}", "mountPath": f"/d{at}"} for at in range(count)]
    volumes.insert(kept_at, {"name": "data", "emptyDir": {}})
    return pod({LEGACY: 1}, main={"volumeMounts": mounts}, volumes=volumes)


SHAPES = {
    "list": lambda count: as_list(
        workload(pod({LEGACY: 1}, name=f"p{at}", labels={"accelerator": "t4"})) for at in range(count)
    ),
    "containers": lambda count: pod({LEGACY: 1}, more=[container({LEGACY: 1}, name=f"c{at}") for at in range(count)]),
    "last volumes": lambda count: with_driver_volumes(count, 0),
    "first volumes": lambda count: with_driver_volumes(count, count),
}
WRITERS = {"yaml": yaml.dump, "json": lambda obj: json.dumps(obj, indent=2), "one line": json.dumps}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_larger_document_is_not_read_more_often(monkeypatch, shape, writer):
    def readings(count):
        splicer = Mock(wraps=Splicer)
        monkeypatch.setattr("gpuwarden.offline.splicing.Splicer", splicer)
        repair = plan_repair(Source("f", WRITERS[writer](SHAPES[shape](count))), Checker(FIXING))
        assert repair.obstacle is None
        assert LEGACY not in repair.text
        assert "nvidia-375" not in repair.text
        return splicer.call_count

    assert 0 < readings(30) == readings(5)


@given(texts())
def test_the_diff_of_a_short_file_is_that_of_difflib(text):
    repair = plan_repair(Source("f", text + "\n"), Checker(FIXING))
    before, after = repair.source.text.splitlines(keepends=True), repair.text.splitlines(keepends=True)
    assert repair.diff() == "".join(difflib.unified_diff(before, after, "f", "f"))


@pytest.mark.parametrize(
    "text",
    ["---\n".join([yaml.dump(SHAPES["containers"](300)), yaml.dump(pod())] * 2), WRITERS["json"](SHAPES["list"](100))],
    ids=["documents", "list"],
)
def test_the_diff_of_a_long_file_has_no_seams(text):
    repair = plan_repair(Source("f", text), Checker(compiled()))
    before, after = text.splitlines(keepends=True), repair.text.splitlines(keepends=True)
    assert before != after
    assert repair.diff() == "".join(difflib.unified_diff(before, after, "f", "f"))


def test_each_item_of_a_list_has_its_own_duplicate_keys():
    text = "kind: List\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod}\n- {apiVersion: v1, kind: Job, kind: Pod}\n"
    found = read_manifests(Source("f", text), strict=True)
    assert [list(each.shadowed) for each in found] == [[], [Shadowed(("kind",), "Job")]]
