"""Old names."""

from gpuwarden.cluster.facts.table import CLASHING_SERVICES as CLASHING_SERVICES
from gpuwarden.cluster.facts.table import SERVICES as SERVICES
