"""Every rule's default as a policy file, for policies/defaults.yaml."""

import inspect
import sys
from collections.abc import Iterator

import msgspec

from gpuwarden.report.rule_pages import Group, rule_groups
from gpuwarden.rules.registry import COMMON_KEYS, Rule

_HEAD = """\
# yaml-language-server: $schema=../docs/schema.json
# Written by scripts/generate from webhook/gpuwarden/rules/.
#
# What holds with no policy at all, written out. Copy it, and keep only the lines that you change.
# `gpuwarden explain RULE` says why a rule exists and which options it has.
# A rule that is off by default is a comment that shows how to switch it on, as a written `off` would
# outlast options given in a later file.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: defaults
spec:
  priority: -1000   # below your own files, so that it overrides none of them
  rules:
"""
_COMMENT_COLUMN = 34


def default_policy() -> str:
    groups = sorted(rule_groups(), key=lambda group: group.package)
    return _HEAD + "\n".join("".join(f"    {line}\n" for line in _lines(group)) for group in groups)


def _lines(group: Group) -> Iterator[str]:
    for line in inspect.cleandoc(sys.modules[group.package].__doc__ or "").splitlines():
        yield f"# {line}".rstrip()
    yield from map(_entry, sorted(group.rules, key=lambda rule: rule.default == "off"))


def _entry(rule: Rule) -> str:
    if rule.default == "off":
        mode = "fix" if "fix" in rule.modes else rule.mode_when_on
        switched_on = mode if rule.example.options == "{}" else " ".join(rule.example.options.split())
        entry = f"# {rule.id}: {switched_on}"
    else:
        entry = f"{rule.id}: {rule.default}"
    options = [field.encode_name for field in msgspec.structs.fields(rule.options) if field.name not in COMMON_KEYS]
    return f"{entry:{_COMMENT_COLUMN}}  # options: {', '.join(options)}" if options else entry
