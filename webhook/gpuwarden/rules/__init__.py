"""The rules, in a folder for each group. Importing a module registers the rules in it."""

from importlib import import_module
from pathlib import Path

from gpuwarden.rules.registry import REGISTRY, Rule

for _file in sorted(Path(__file__).parent.glob("*/[a-z]*.py")):
    if _file.parent.name != "custom":  # those come from a policy, and need the CEL runtime
        import_module(f"{__name__}.{_file.parent.name}.{_file.stem}")

RULES: dict[str, Rule] = dict(sorted(REGISTRY.items()))
# What these find keeps a pod Pending for good.
NEVER_RUNS = frozenset(rule.id for rule in RULES.values() if rule.never_runs)
