"""Other names for what has its home elsewhere in this package."""

from gpuwarden.diagnosis.node_info import PodInfo, gpu_pod, who_holds

__all__ = ["PodInfo", "gpu_pod", "who_holds"]
