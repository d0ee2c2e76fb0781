"""`gpuwarden --help` lists the commands by who uses them."""

import re
from importlib import import_module

import click

from tests.support import ROOT, run


def test_every_command_is_listed_once_under_a_heading_with_its_whole_summary():
    modules = [each.stem for each in (ROOT / "webhook/gpuwarden/cli").glob("[a-z]*.py")]
    found = [getattr(import_module(f"gpuwarden.cli.{name}"), name, None) for name in modules]
    visible = [each.name for each in found if isinstance(each, click.Command) and not each.hidden]

    _, *sections = run("--help").stdout.split("\nIf you ")
    listed = {each.split(":")[0]: re.findall(r"^  (\w+)  ", each, re.MULTILINE) for each in sections}

    assert list(listed) == ["write workloads", "write policies", "run the cluster"]
    assert listed["write workloads"][0] == "check"
    assert sorted(name for names in listed.values() for name in names) == sorted(visible)
    assert "..." not in "".join(sections)
