"""Finds GPU models in rules' options that nothing else knows. Such a name selects no node, in silence."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.cluster.inventory.affinity_builder import label_safe
from gpuwarden.cluster.scheduling.model_choice import ModelName
from gpuwarden.documents.problems import Problem
from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.source import Source
from gpuwarden.json_values import KeyPath, as_list, as_map, dig, dotted
from gpuwarden.kube.selectors import label_text
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.typed_options import options_holding
from gpuwarden.rules import RULES
from gpuwarden.rules.custom.model_spellings import remedy_for_unknown_model
from gpuwarden.wording import quote


def unknown_models(sources: Iterable[Source], loaded: Sequence[tuple[Policy, ClusterSnapshot]]) -> Iterator[Problem]:
    """Finds the model names that none of `loaded` knows. The files must have loaded without errors."""
    catalogues = [policy.catalogue for policy, _ in loaded]
    pools = [pool for policy, cluster in loaded for pool in policy.inventory_in(cluster).pools]
    on_nodes = {value for pool in pools for key in pool.label_keys for value in pool.values_of(key)}
    on_nodes |= {pool.spec.gpu_model for pool in pools}
    choices = {name for catalogue in catalogues for name in catalogue.names()}
    for document in (each for source in sources for each in read_documents(source) if isinstance(each, Document)):
        for path, name in _models_named(document):
            if label_safe(name) in on_nodes or any(catalogue.identify(name) for catalogue in catalogues):
                continue
            remedy = remedy_for_unknown_model(name, choices)
            yield document.problem(path, f"{dotted(path)}: {quote(name)} is in no catalogue or inventory; {remedy}")


def _models_named(document: Document) -> Iterator[tuple[KeyPath, str]]:
    if as_map(document.value).get("kind") != "GPUPolicy":
        return
    for path in _option_paths():
        for at, name in enumerate(as_list(dig(document.value, path))):
            yield (*path, at), label_text(name)


@cache
def _option_paths() -> list[KeyPath]:
    """Every option that is a list of models."""
    return [
        ("spec", "rules", rule.id, key) for rule in RULES.values() for key in options_holding(rule.options, ModelName)
    ]
