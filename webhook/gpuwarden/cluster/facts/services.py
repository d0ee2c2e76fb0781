"""An old name."""

from gpuwarden.cluster.facts.table import SERVICES as SERVICES
