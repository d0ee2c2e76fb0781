"""An inventory, as a file or as a table."""

import sys
from collections.abc import Sequence

import msgspec

from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import Pool, PoolSpec
from gpuwarden.cluster.inventory.templates import TemplatePool, UnknownPool
from gpuwarden.documents.writer import dump_yaml
from gpuwarden.kube.quantity import show_amount
from gpuwarden.policy.files import API_VERSION
from gpuwarden.wording import counted, listing, printable


def inventory_yaml(name: str, pools: Sequence[PoolSpec]) -> str:
    listed = msgspec.json.decode(msgspec.json.encode(pools))
    return dump_yaml(
        [{"apiVersion": API_VERSION, "kind": "GPUInventory", "metadata": {"name": name}, "spec": {"pools": listed}}]
    )


def _instance_types(pool: Pool) -> list[str]:
    if isinstance(pool, UnknownPool):
        return ["unknown"]
    return [listing((shape.name for shape in pool.shapes), 8)] if isinstance(pool, TemplatePool) else []


def _limits(spec: PoolSpec) -> list[str]:
    nodes = [] if spec.max_nodes is None else [counted(spec.max_nodes, "node")]
    return [*nodes, *(f"{amount} {name}" for name, amount in spec.limits.items())]


def print_table(inventory: Inventory) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    headings = ("Pool", "Nodes", "Model", "Memory", "Devices a node", "Sharing", "Taints")
    further = ("Instance types", "Limits") if inventory.has_templates else ()
    table = Table(*(Column(heading, overflow="fold") for heading in (*headings, *further)), box=None)
    for pool in (*inventory.pools, *(each for each in inventory.unknown_pools if each.may_start(()))):
        devices = [name for name in inventory.accelerators if pool.most(name) and not isinstance(pool, UnknownPool)]
        sharing = pool.spec.sharing
        cells = (
            [pool.title if isinstance(pool, TemplatePool) else pool.name],
            [str(len(pool.spec.nodes) or "-")],
            [pool.model_name, *[f"MIG {pool.mig_profile}"] * bool(pool.mig_profile)] if devices else [],
            [f"{memory / 1024:.3g} GB" if (memory := pool.device_memory(name)) else "?" for name in devices],
            [f"{show_amount(name, pool.most(name))} {name}" for name in devices],
            [f"{sharing.strategy} x{sharing.replicas}"] if sharing else [],
            [str(taint) for taint in pool.spec.taints],
            *((_instance_types(pool), _limits(pool.spec)) if further else ()),
        )
        table.add_row(*(Text("\n".join(map(printable, lines)) or "-") for lines in cells))
    Console(width=None if sys.stdout.isatty() else 500).print(table)
