"""Why a GPU workload is not running. It does no I/O: all that it knows of the cluster comes from a ClusterReader.

The table in `reason` names each reason and the modules that find it. `explain` runs them on one `Case`.
"""
