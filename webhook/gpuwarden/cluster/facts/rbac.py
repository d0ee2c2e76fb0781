"""Old names."""

from gpuwarden.cluster.facts.table import REQUIRED_KINDS as REQUIRED_KINDS
from gpuwarden.cluster.facts.table import chart_rules as chart_rules
