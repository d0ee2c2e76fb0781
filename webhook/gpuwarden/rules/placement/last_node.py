"""An old name."""

from gpuwarden.rules.node_choice import usable_nodes

Reach = usable_nodes
