"""Everything that a rule's file needs, under one import."""

from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, deployment_yaml, job_yaml, pod_yaml
from gpuwarden.rules.registry import Ceiling, Options, further_check, rule
from gpuwarden.rules.subjects import DuplicateKeys, MatchCondition, Objects, Pods, Workloads
from gpuwarden.rules.violation import Applies, Certainty, Fix, FixStage, Violation, certain_unless
from gpuwarden.workload.traits import Trait

__all__ = [
    "Applies", "Ceiling", "Certainty", "DuplicateKeys", "Example", "Fix", "FixStage", "MatchCondition", "Objects",
    "Options", "Pods", "RuleContext", "Trait", "Violation", "Workloads", "certain_unless", "deployment_yaml",
    "further_check", "job_yaml", "pod_yaml", "rule",
]  # fmt: skip
