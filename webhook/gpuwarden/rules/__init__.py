"""The rules, in a folder for each group. Importing a module registers the rules in it."""

from importlib import import_module
from pathlib import Path

from gpuwarden.rules.registry import REGISTRY, Rule

for _file in sorted(Path(__file__).parent.glob("*/[a-z]*.py")):
    if _file.parent.name != "custom":  # those are made from a policy, and register nothing
        import_module(f"{__name__}.{_file.parent.name}.{_file.stem}")

RULES: dict[str, Rule] = dict(sorted(REGISTRY.items()))
# The ids of the rules, by what they declare. `rule` says what each declaration means.
NEVER_RUNS = frozenset(rule.id for rule in RULES.values() if rule.never_runs)
RULE_OF_CEILING = {rule.ceiling: rule.id for rule in RULES.values() if rule.ceiling}
RULE_OF_DOCTOR_TRIAL = {rule.doctor_trial: rule.id for rule in RULES.values() if rule.doctor_trial}
