"""Everything that a rule's file needs, under one import."""

from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, deployment_yaml, job_yaml, pod_yaml, server_yaml
from gpuwarden.rules.registry import (
    GPU_OR_CLAIM_PODS,
    HAS_CLAIMS,
    Ceiling,
    DuplicateKeys,
    MatchCondition,
    Objects,
    Options,
    Pods,
    StackOptions,
    Workloads,
    further_check,
    rule,
)
from gpuwarden.rules.violation import Applies, Certainty, Fix, FixStage, Violation, certain_unless
from gpuwarden.workload.traits import Trait

__all__ = [
    "GPU_OR_CLAIM_PODS", "HAS_CLAIMS", "Applies", "Ceiling", "Certainty", "DuplicateKeys", "Example", "Fix", "FixStage",
    "MatchCondition", "Objects", "Options", "Pods", "RuleContext", "StackOptions", "Trait", "Violation", "Workloads",
    "certain_unless", "deployment_yaml", "further_check", "job_yaml", "pod_yaml", "rule", "server_yaml",
]  # fmt: skip
