"""The GPU models that a pod's own selectors name, by a model's label or by an instance type."""

from collections.abc import Iterable

from gpuwarden.catalogue.models import Catalogue, Model
from gpuwarden.cluster.inventory.affinity_builder import AffinityBuilder
from gpuwarden.cluster.inventory.pool import INSTANCE_TYPE
from gpuwarden.cluster.inventory.templates import listed_values, present_key
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.workload.gpu_pod import GpuPod

_ANY: frozenset[Model] = frozenset()


def selected_models(pod: GpuPod, builder: AffinityBuilder, model_label: str | None) -> list[frozenset[Model]]:
    """For each card that the selectors allow, the models that it can be. An empty set is a card that is not named."""
    naming = {INSTANCE_TYPE, *builder.labels(model_label)}
    return list(dict.fromkeys(each for term in pod.placements() for each in _of_term(term, naming, builder.catalogue)))


def values_selected(key: str, term: NodeSelectorTerm) -> list[str]:
    """The values that a term allows for a label, under any of its spellings. Empty if it lists none."""
    return listed_values([each for each in term if present_key(each.key) == key]) or []


def _of_term(term: NodeSelectorTerm, naming: set[str], catalogue: Catalogue) -> Iterable[frozenset[Model]]:
    by_key: dict[str, list[Requirement]] = {}
    for requirement in term:
        if (key := present_key(requirement.key)) in naming:
            by_key.setdefault(key, []).append(requirement)
    choices = (
        dict.fromkeys(_named(key, value, catalogue) for value in values)
        for key, requirements in by_key.items()
        if (values := listed_values(requirements)) is not None
    )
    known, *others = sorted(choices, key=lambda cards: _ANY in cards) or [{_ANY: None}]
    if _ANY in known:
        return known
    # A node must meet every label, so a model must be allowed by each that names only known ones.
    allowed = [_ANY.union(*other) for other in others if _ANY not in other]
    return filter(None, (models.intersection(*allowed) for models in known))


def _named(key: str, value: str, catalogue: Catalogue) -> frozenset[Model]:
    if key == INSTANCE_TYPE:
        value = next(map(catalogue.model_of, catalogue.instance_types.named(value)), "")
    return catalogue.identify(value, key)
