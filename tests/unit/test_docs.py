"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest

from gpuwarden.documents.source import Source
from gpuwarden.policy.loading import compile_policy
from gpuwarden.rules import RULES
from scripts.rule_reference import reference
from tests.support import ROOT, run

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("[cp]*/README.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_policy_examples_are_valid(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    for text in blocks(page, "yaml"):
        if text.startswith("apiVersion: gpuwarden.io"):
            compile_policy([Source(page.name, text)])


def test_the_reference_and_explain_put_each_rule_in_the_same_one_group():
    table, *sections = reference().split("\n## ")
    grouped = [(rule, each.split("\n")[0]) for each in sections for rule in re.findall(r"^### (.*)", each, re.M)]
    assert sorted(rule for rule, _ in grouped) == sorted(RULES)  # so each has the anchor #rule-id
    assert all(re.match(r"[\w ]+\n\n[A-Z].*\.\n", each) for each in sections)  # a title and a sentence
    assert not {title.lower().replace(" ", "-") for _, title in grouped} & set(RULES)
    assert ("fractional-gpu", "Requests") in grouped
    assert re.findall(r"^\| \[(.*?)\]", table, re.M) == [rule for rule, _ in grouped]
    assert re.findall(r"^(\S+) +\w+ +(.*?)  ", run("explain").stdout, re.M) == grouped


@pytest.mark.parametrize(
    ("rule", "ending"),
    [
        ("quota-exceeded", "| needs | no |"),
        ("accelerator-affinity", "| uses | yes |"),
        ("max-runtime", "| no | yes |"),
        ("mgpu-core", "| no | no |"),
    ],
)
def test_the_table_says_which_rules_need_facts_and_which_can_fix(rule, ending):
    assert re.search(rf"^\| \[{rule}\].*", reference(), re.M)[0].endswith(ending)


def test_the_python_example(monkeypatch):
    monkeypatch.chdir(ROOT)
    (example,) = blocks(ROOT / "docs/check.md", "python")
    scope = {}
    exec(example, scope)
    assert scope["verdict"].findings[0].path == "/spec/containers/0/resources/limits/nvidia.com~1gpu"


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("authors", ["launcher-gpu-count"]),
        ("autoscalers", ["no-node-fits"]),
        ("custom-rules", ["acme/cost-centre"]),
        ("defaults", []),
        ("dra", ["no-node-fits"]),
        ("inventory", ["no-node-fits"]),
        ("policy", ["max-gpus"]),
    ],
)
def test_the_first_examples_work_as_written(name, rules, tmp_path, monkeypatch):
    page = ROOT / f"docs/{name}.md"
    monkeypatch.chdir(tmp_path)
    for folder in ("examples", "policies"):
        shutil.copytree(ROOT / folder, folder)
    for file, text in re.findall(r"as\s+`([\w-]+\.yaml)`:\n\n```yaml\n(.*?)```", page.read_text(), re.DOTALL):
        (tmp_path / file).write_text(text)
    commands = [shlex.split(line, comments=True) for text in blocks(page, "sh") for line in text.splitlines()]
    said = []
    for program, *arguments in commands:
        paths = [each for each in arguments if "." in each or each.endswith("/")]
        if program == "gpuwarden" and paths and all((tmp_path / each).exists() for each in paths):
            result = run(*arguments)
            assert result.exit_code == int(" deny [" in result.stdout), result.output
            said += re.findall(r"^examples/\S+ (?:deny|warn) \[(.*?)\]", result.stdout, re.MULTILINE)
    assert said == rules


@pytest.mark.parametrize("name", ["check", "policy-diff"])
def test_the_output_that_a_page_shows_is_the_real_one(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, _, shown = blocks(ROOT / f"docs/{name}.md", "console")[0].partition("\n")
    assert run(*shlex.split(command)[2:]).output == shown
