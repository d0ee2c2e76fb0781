"""An old name."""

from gpuwarden.rules.node_choice import model_affinity

Confinement = model_affinity
