"""Findings within a command line, and what a policy teaches about launchers and images."""

import textwrap

import pytest
from msgspec.structs import replace

from gpuwarden.documents.problems import InputError
from gpuwarden.documents.source import Source
from gpuwarden.engine import Origin, Request, evaluate
from gpuwarden.kube.container import Container
from gpuwarden.limits import MAX_SCRIPT_STEPS
from gpuwarden.offline.checking import Checker
from gpuwarden.report.text import TextReport
from gpuwarden.rules import RULES
from gpuwarden.rules.violation import Violation
from tests.support import GPU, TODAY, compiled, findings_of, judge, only, pod

RULE = "runtime-class"
HEAD = """\
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers:
  - name: c
    image: vllm/vllm-openai
    resources: {limits: {nvidia.com/gpu: 1}}
"""


@pytest.fixture
def policy(monkeypatch):
    """Gives policies under which one rule reports each tensor-parallel size."""

    def sizes(gpu_pod, options, context):
        for each in gpu_pod.containers:
            for launch in context.launches(each):
                if value := launch.setting("tensorParallel"):
                    yield Violation(f"{launch.launcher.title} {value.number}", "mend", value.path, each, at=value.at)

    rule = RULES[RULE]
    monkeypatch.setitem(RULES, RULE, replace(rule, checks=[replace(rule.checks[0], run=sizes)]))
    return lambda **spec: compiled(rules={**only(RULE), RULE: "warn"}, **spec)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "line", "marked"),
    [
        ("args: [--api-key, hunter2, -tp, '4', --x, hunter2]", 1, "-tp, '4'"),
        ("args:\n- --api-key=hunter2\n- -tp\n- '4'", 3, "-tp"),
        ("command: [sh, -c, 'vllm serve --api-key hunter2 -tp 4 hunter2']", 1, "-tp 4"),
        ("command:\n- sh\n- -c\n- |\n  # -tp 8\n  vllm serve -tp 2 \\\n    hunter2 -tp=4 # hunter2", 7, "-tp=4"),
        ("command:\n- sh\n- -c\n- >-\n  vllm serve hunter2\n  -tp 4\n  hunter2", 6, "-tp 4"),
        ("command:\n- sh\n- -c\n- |\n  echo -tp\n  sh -c 'T=hunter2 vllm serve -tp 4'", 6, "-tp 4"),
        ('command: [sh, -c, "echo hunter2\\n\\\n  vllm serve -tp 4"]', 2, "-tp 4"),
        ("command: [sh, -c, 'T=hunter2 NUM_SHARD=4 text-generation-launcher']", 1, "NUM_SHARD=4"),
        ("command: [text-generation-launcher]\nenv:\n- {name: NUM_SHARD, value: '4', x: hunter2}", 3, "NUM_SHARD"),
        ("env: [{name: A, value: -tp 4}]\ncommand: [sh, -c, 'vllm serve hunter2 $(A)']", 2, "..."),
    ],
)
def test_a_finding_shows_its_own_flag_and_no_more(policy, text, line, marked, line_end):
    source = Source("f.yaml", (HEAD + textwrap.indent(text, "    ") + "\n").replace("\n", line_end))
    result = Checker(policy()).check_source(source, named=True)
    (entry,) = result.entries
    assert (entry.place.line - HEAD.count("\n"), entry.place.excerpt[1]) == (line, marked)
    assert marked == "..." or source.line(entry.place.line)[entry.place.column - 1 :].startswith(marked)
    assert "hunter2" not in TextReport(colour=False).body(result) + repr(entry)


def test_the_webhook_reads_only_so_much_script(policy):
    script = "vllm serve -tp 2\n" + "true\n" * MAX_SCRIPT_STEPS + "vllm serve -tp 4"
    obj = pod({GPU: 1}, main={"command": ["sh", "-c", script]})
    for origin, expected in ((Origin.API, ["vLLM 2"]), (Origin.FILE, ["vLLM 2", "vLLM 4"])):
        verdict = evaluate(obj, Request("default", TODAY, origin=origin), policy())
        assert [each.problem for each in findings_of(verdict, RULE)] == expected


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ({"image": "mirror.example/ml/chat:2.1", "args": ["-tp", "2"]}, ["vLLM 2"]),
        ({"image": "mirror.example/ml/chat:3", "args": ["-tp", "2"]}, []),
        ({"command": ["start-vllm", "--cards=3"]}, ["vLLM 3"]),
        ({"command": ["vllm", "serve", "-tp=3"]}, ["vLLM 3"]),
        ({"command": ["acme", "serve"], "env": [{"name": "SHARDS", "value": "5"}]}, ["acme 5"]),
    ],
)
def test_a_policy_teaches_launchers_and_images(policy, main, expected):
    launchers = [
        {"name": "vllm", "commands": ["start-vllm"], "settings": {"tensorParallel": {"flags": ["--cards"]}}},
        {"name": "acme", "commands": ["acme serve"], "settings": {"tensorParallel": {"variables": ["SHARDS"]}}},
    ]
    taught = policy(launchers=launchers, images=[{"image": "ml/chat:2.*", "launcher": "vllm"}])
    assert [each.problem for each in findings_of(judge(pod({GPU: 1}, main=main), taught), RULE)] == expected


def test_the_last_entry_for_an_image_counts():
    launchers = compiled(images=[{"image": "ml/*", "cuda": 12.8}, {"image": "r.example/ml/new", "cuda": 13}]).launchers
    images = [Container({"image": name}, ()).image for name in ("ml/old:1", "r.example/ml/new:1", "html/old")]
    assert [facts and facts.cuda for facts in map(launchers.facts_of, images)] == ["12.8", "13", None]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"images": [{"image": "a", "launcher": "vlm"}]}, 'did you mean "vllm"'),
        ({"images": [{"image": "a", "cuda": "cu128"}]}, "cuda: expected text that matches"),
        ({"launchers": [{"name": "a", "settings": {"tensorParalel": {}}}]}, 'did you mean "tensorParallel"'),
        ({"launchers": [{"name": "a", "switches": ["fast"]}]}, "expected text that matches"),
    ],
)
def test_a_mistake_in_the_policy_is_named(spec, message):
    with pytest.raises(InputError, match=message):
        compiled(**spec)
