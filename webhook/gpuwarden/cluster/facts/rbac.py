"""An old name."""

from gpuwarden.cluster.facts.table import chart_rules as chart_rules
