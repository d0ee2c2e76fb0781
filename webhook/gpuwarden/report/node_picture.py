"""Which tiles draw a pool's nodes. Their number is bounded, whatever the size of the pool."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.report.audit_report import NodeGpus
from gpuwarden.wording import listing

_MOST_DRAWN_SINGLY = 28
_MOST_GROUPS = 42
_MOST_CELLS = 16


class NodeGroup(Struct, frozen=True):
    """Nodes whose GPUs are in the same state."""

    example: NodeGpus
    size: int
    names: str

    @property
    def has_cells(self) -> bool:
        """Whether each GPU gets a square. Fractions and many shares are drawn as a bar."""
        amounts = self.example.states.values()
        return sum(amounts) <= _MOST_CELLS and all(amount == int(amount) for amount in amounts)


def node_groups(nodes: Sequence[NodeGpus]) -> tuple[list[NodeGroup], int]:
    """The tiles, and how many nodes none of them shows."""
    if len(nodes) <= _MOST_DRAWN_SINGLY:
        return [NodeGroup(node, 1, node.name) for node in nodes], 0
    alike: dict[NodeGpus, list[NodeGpus]] = {}
    for node in nodes:
        alike.setdefault(replace(node, name=""), []).append(node)
    groups = [NodeGroup(same[0], len(same), listing((node.name for node in same), 12)) for same in alike.values()]
    # Where some must go, those with a problem stay, and then the largest.
    groups.sort(key=lambda group: (not group.example.obstacle, -group.size))
    kept = sorted(groups[:_MOST_GROUPS], key=lambda group: (group.example.obstacle, -group.example.held))
    return kept, sum(group.size for group in groups[_MOST_GROUPS:])
