"""Where declared pools and running nodes disagree."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from gpuwarden.catalogue.families import ResourceFamilies
from gpuwarden.catalogue.models import Catalogue
from gpuwarden.cluster.inventory.nodes import Node, lasting_taints
from gpuwarden.cluster.inventory.pool import (
    AKS_POOL,
    EKS_GROUP,
    EKSCTL_GROUP,
    GKE_CLASS,
    GKE_POOL,
    KARPENTER_POOL,
    Pool,
    PoolSpec,
)
from gpuwarden.cluster.inventory.templates import ARCH
from gpuwarden.kube.quantity import show_amount
from gpuwarden.wording import counted, listing, quote

_GROUP_LABELS = (GKE_POOL, EKS_GROUP, EKSCTL_GROUP, AKS_POOL, KARPENTER_POOL)
# A NodePool or a ComputeClass describes such nodes, so nobody need declare them.
_PROVISIONED_LABELS = (KARPENTER_POOL, GKE_CLASS)
_COMMON_LABELS = (ARCH, "kubernetes.io/os")
# Declared CPU and memory are round figures, often the whole machine's, of which the system keeps a part.
_LEAST_SHARE, _GREATEST_SHARE = 0.66, 1.1


class Disagreement(Struct, frozen=True):
    text: str
    advice: str


def disagreements(
    declared: Sequence[PoolSpec], nodes: Iterable[Node], catalogue: Catalogue, families: ResourceFamilies
) -> Iterator[Disagreement]:
    """Compares each GPU node with the declared pool that it is most like. A pool with no node is not judged."""
    pools = [Pool(spec, catalogue, declared=True) for spec in declared]
    undescribed: list[str] = []
    differing: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    sizes: Counter[str] = Counter()
    for node in nodes:
        spec = PoolSpec(name=node.name, labels=node.labels, taints=node.taints, allocatable=dict(node.allocatable))
        running = Pool(spec, catalogue, declared=False)
        related = [pool for pool in pools if _in_group(running, pool)]
        if not any(_devices(each, families) for each in (running, *related)):
            continue
        related = related or [pool for pool in pools if _resembles(running, pool, families)]
        if not related:
            undescribed += [node.name] * node.labels.keys().isdisjoint(_PROVISIONED_LABELS)
            continue
        found = {pool: tuple(_differences(running, pool, families)) for pool in related}
        nearest = min(related, key=lambda pool: len(found[pool]))
        if found[nearest]:
            differing.setdefault((nearest.name, found[nearest]), []).append(node.name)
        # A node that could be of either of two groups counts toward neither.
        groups = {_group(pool.spec) for pool in related if len(found[pool]) == len(found[nearest])}
        sizes.update(groups if len(groups) == 1 else ())

    if undescribed:
        yield Disagreement(
            f"no declared pool describes {counted(len(undescribed), 'GPU node')}: {listing(undescribed)}",
            "declare their pools, which are forgotten while at zero; `gpuwarden inventory nodes` prints them",
        )
    for (name, differences), names in differing.items():
        yield Disagreement(
            f"pool {name} differs from {listing(names)}: {'; '.join(differences)}",
            "correct the pool, or the nodes if they are wrong; `gpuwarden inventory nodes` prints what they have",
        )
    for group, most in {_group(spec): spec.max_nodes for spec in declared if spec.max_nodes is not None}.items():
        if sizes[group] > most:
            yield Disagreement(
                f"pool {group} has {counted(sizes[group], 'node')}, but its maxNodes is {most}",
                "raise maxNodes, or workloads that fit may be called too large; an upgrade can add nodes for a while",
            )


def _group(spec: PoolSpec) -> str:
    return spec.node_group or spec.name


def _devices(pool: Pool, families: ResourceFamilies) -> set[str]:
    return {name for name in pool.allocatable if pool.most(name) and families.find(name)}


def _in_group(running: Pool, pool: Pool) -> bool:
    return any(key in pool.labels and pool.labels[key] == running.labels.get(key) for key in _GROUP_LABELS)


def _resembles(running: Pool, pool: Pool, families: ResourceFamilies) -> bool:
    devices = _devices(pool, families)
    if not devices or any(key in pool.labels for key in _GROUP_LABELS):
        return False
    if running.models() and pool.models():
        return not running.models().isdisjoint(pool.models())
    if telling := {item for item in pool.labels.items() if item[0] not in _COMMON_LABELS}:
        return not telling.isdisjoint(running.labels.items())
    return not devices.isdisjoint(running.allocatable)


def _differences(running: Pool, pool: Pool, families: ResourceFamilies) -> Iterator[str]:
    for name in sorted(pool.allocatable.keys() | _devices(running, families)):
        has, stated = running.most(name), pool.most(name)
        # Where a pool lists its nodes, each may have amounts of its own.
        if "/" in name and has != stated and not (pool.spec.nodes and 0 < has < stated):
            yield f"{name} is {show_amount(name, has)}, not {show_amount(name, stated)}"
        elif "/" not in name and not pool.spec.nodes and not _LEAST_SHARE * stated <= has <= _GREATEST_SHARE * stated:
            yield f"{name} is far from {show_amount(name, stated)}"
    lasting = lasting_taints(pool.spec.taints)
    yield from (f"the taint {taint} is not declared" for taint in running.spec.taints if taint not in lasting)
    yield from (f"the taint {taint} is missing" for taint in lasting if taint not in running.spec.taints)
    for key, value in pool.labels.items():
        if key not in running.labels:
            yield f"the label {key} is missing"
        elif running.labels[key] != value:
            yield f"the label {key} is {quote(running.labels[key])}, not {quote(value)}"
