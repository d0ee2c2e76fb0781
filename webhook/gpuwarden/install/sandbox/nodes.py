"""Node objects for pools. With no kubelet nothing runs on them, but the real scheduler binds to them."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from gpuwarden.cluster.inventory.pool import NodeSpec, PoolSpec
from gpuwarden.documents.reader import read_data_file
from gpuwarden.json_values import JsonMap, dig
from gpuwarden.kube.identity import name_of

_ROOMY = {"cpu": "256", "memory": "4Ti", "ephemeral-storage": "16Ti", "pods": "110"}


def default_pools() -> list[PoolSpec]:
    return msgspec.convert(read_data_file(__file__, "default_pools.yaml"), list[PoolSpec])


def node_objects(pools: Iterable[PoolSpec], written: Iterable[JsonMap] = ()) -> Iterator[JsonMap]:
    """`written` holds the Nodes that the pools were read from, for what a pool does not keep of them."""
    by_name = {name_of(each): each for each in written}
    taken: set[str] = set()
    for pool in pools:
        stem = re.sub(r"[^a-z0-9]+", "-", pool.name.lower())[:50].strip("-") or "node"
        for node in pool.nodes or [NodeSpec(name=stem)]:
            name = node.name if node.name not in taken else f"{stem}-{len(taken)}"
            taken.add(name)
            usual = (
                {}
                if pool.nodes
                else {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
            )
            amounts = {**_ROOMY, **pool.allocatable, **node.allocatable}
            original = by_name.get(name, {})
            yield {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {
                    "name": name,
                    "labels": {**usual, **pool.labels, **node.labels},
                    "annotations": dig(original, ("metadata", "annotations")),
                },
                "spec": {
                    "taints": msgspec.to_builtins(pool.taints),
                    "providerID": dig(original, ("spec", "providerID")),
                },
                "status": {
                    "capacity": amounts,
                    "allocatable": amounts,
                    "conditions": [{"type": "Ready", "status": "True"}],
                },
            }
