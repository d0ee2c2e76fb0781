"""Other names for what has its home elsewhere in this package."""

from gpuwarden.diagnosis.cluster_reader import amounts_in, by_name, everywhere, owned_by
from gpuwarden.diagnosis.cluster_reader import once_per_cluster as once_per_scene
from gpuwarden.diagnosis.cluster_reader import pods_by_controller as holders_by_controller

__all__ = ["amounts_in", "by_name", "everywhere", "holders_by_controller", "once_per_scene", "owned_by"]
