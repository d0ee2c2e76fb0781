"""Finds what rules' options name and the cluster is known to lack: a class, a queue, a namespace's label, a node."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.cluster.facts.queues import LOCAL_QUEUES
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.cluster.facts.table import NAMESPACES, PRIORITY_CLASSES
from gpuwarden.cluster.inventory.fit import meeting_all
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.documents.problems import Problem
from gpuwarden.documents.typed import camel
from gpuwarden.kube.affinity import describe
from gpuwarden.kube.objects import NAME_LABEL
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, label_selector
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.globs import Globs
from gpuwarden.policy.layer import Layer, RuleChange
from gpuwarden.policy.typed_options import fields_holding
from gpuwarden.rules import RULES
from gpuwarden.rules.cluster_names import (
    LocalQueueName,
    NamespaceLabelKeys,
    NodeExpressions,
    NodeLabels,
    PriorityClassName,
)
from gpuwarden.rules.registry import Rule
from gpuwarden.wording import listing, near_miss, quote

_Labels = Mapping[str, str]


def missing_in_cluster(policy: Policy, cluster: ClusterSnapshot) -> Iterator[Problem]:
    """Warns of each such name. Of a kind that was not given, nothing is known to be missing."""
    namespaces = _known_namespaces(cluster)
    for layer in policy.layers:
        for rule_id, change in layer.rules.items():
            if rule_id in RULES and change.mode != "off":
                yield from _NamesToFind(policy, cluster, namespaces, layer, RULES[rule_id], change).warnings()


def _known_namespaces(cluster: ClusterSnapshot) -> dict[str, _Labels | None]:
    """The labels of each namespace; None for one that only its queues show."""
    seen = cluster.of(NAMESPACES).in_namespace()
    with_labels = {name: {**each.labels, NAME_LABEL: name} for name, each in seen.items()}
    return {**dict.fromkeys(cluster.of(LOCAL_QUEUES).last_seen), **with_labels}


class _NamesToFind(Struct, frozen=True):
    """The names in the options that one policy gives one rule, and the cluster in which to look for them."""

    policy: Policy
    cluster: ClusterSnapshot
    namespaces: Mapping[str, _Labels | None]
    layer: Layer
    rule: Rule
    change: RuleChange

    def warnings(self) -> Iterator[Problem]:
        for option_type, faults in (
            (PriorityClassName, self._missing_class),
            (LocalQueueName, self._missing_queue),
            (NamespaceLabelKeys, self._missing_labels),
        ):
            for field in self._given(option_type):
                yield from (self._warning(f".{camel(field)}: {fault}") for fault in faults(field))
        options = self.change.options
        labels = {key: value for field in self._given(NodeLabels) for key, value in options[field].items()}
        selector = label_selector(labels, (each for field in self._given(NodeExpressions) for each in options[field]))
        if selector and (fault := _missing_nodes(selector, self.policy.inventory_in(self.cluster))):
            yield self._warning(f": {fault}")

    def _given(self, option_type: object) -> list[str]:
        return [field for field in fields_holding(self.rule.options, option_type) if self.change.options.get(field)]

    def _warning(self, text: str) -> Problem:
        return replace(self.change.place, message=f"spec.rules.{self.rule.id}{text}")

    def _missing_class(self, field: str) -> Iterator[str]:
        name = self.change.options[field]
        if self.cluster.lacks(PRIORITY_CLASSES, name):
            remedy = _remedy(name, self.cluster.of(PRIORITY_CLASSES).in_namespace(), "create it")
            yield f"the cluster has no PriorityClass {quote(name)}; {remedy}"

    def _missing_queue(self, field: str) -> Iterator[str]:
        """Warns if a namespace that the policy names lacks the queue, or if all those that it matches do.

        Of the namespaces that a glob or a selector matches, one with the queue will do, as few may use GPUs.
        """
        name, queues = self.change.options[field], self.cluster.of(LOCAL_QUEUES)
        if not queues.complete:
            return
        matched, named = self._matched_namespaces(), self._globs().plain
        lacking = [each for each in matched if name not in queues.in_namespace(each)]
        if faulty := [each for each in lacking if each in named and self._is_in_force(field, each)]:
            problem = f"there is no LocalQueue {quote(name)} in namespace {listing(map(quote, faulty))}"
        elif lacking and len(lacking) == len(matched) and not named.issuperset(lacking):
            problem = f"no namespace that this policy matches has a LocalQueue {quote(name)}"
        else:
            return
        others = {other for each in faulty or lacking for other in queues.in_namespace(each)}
        yield f"{problem}; {_remedy(name, others, 'create it')}"

    def _missing_labels(self, field: str) -> Iterator[str]:
        labels = [self.namespaces.get(each) for each in self._matched_namespaces()]
        if not labels or None in labels or not self.cluster.of(NAMESPACES).complete:
            return
        present = {key for each in labels for key in each or ()}
        for key in self.change.options[field]:
            if key not in present:
                problem = f"no namespace that this policy matches has the label {quote(key)}"
                yield f"{problem}; {_remedy(key, present, 'label them')}"

    def _globs(self) -> Globs:
        match = self.layer.spec.match
        return Globs((match and match.namespaces) or ["*"])

    def _matched_namespaces(self) -> list[str]:
        """The namespaces that exist and that the policy matches, as far as either is known."""
        globs = self._globs()
        names = sorted(globs.plain if globs.is_plain else self.namespaces)
        if self.cluster.of(NAMESPACES).complete:
            names = [name for name in names if name in self.namespaces]
        return [name for name in names if self.layer.holds_in(name, self.namespaces.get(name)) is not False]

    def _is_in_force(self, field: str, namespace: str) -> bool:
        """Whether some pod of the namespace gets this policy's value for the option, and not another policy's."""
        settings = (
            each.rules[self.rule.id] for each in self.policy.scopes_in(namespace, self.namespaces.get(namespace))
        )
        return any(
            each.mode != "off" and getattr(each.options, field) == self.change.options[field] for each in settings
        )


def _missing_nodes(selector: NodeSelectorTerm, inventory: Inventory) -> str | None:
    """What to say of a selector that no node meets. None if one does, or if an autoscaler may add one that does."""
    pools = inventory.pools
    if not pools or any(meeting_all(pool, selector) for pool in pools):
        return None
    if any(pool.may_start(selector) for pool in inventory.unknown_pools):
        return None
    unmet = next((need for need in selector if not any(pool.meeting(need) for pool in pools)), None)
    written, meant = _slip_in(unmet, inventory) if unmet else ("", None)
    # Running nodes do not show what an autoscaler can add, but it would not spell a label in another case.
    is_foreseen = inventory.has_declared or inventory.has_templates or not inventory.autoscaled
    if not (is_foreseen or (meant and meant.lower() == written.lower())):
        return None
    remedy = f"did you mean {quote(meant)}?" if meant else "if there is such a pool, add it to the inventory"
    return f"no known pool has nodes with {describe([(unmet,) if unmet else selector])}; {remedy}"


def _slip_in(need: Requirement, inventory: Inventory) -> tuple[str, str | None]:
    """The key or value of an unmet requirement that may be misspelt, and the pools' own that is close to it."""
    values = sorted({value for pool in inventory.pools for value in pool.values_of(need.key)})
    if not values:
        return need.key, near_miss(need.key, sorted({key for pool in inventory.pools for key in pool.label_keys}))
    slips = ((value, near_miss(value, values)) for value in need.values if need.operator == "In")
    return next((slip for slip in slips if slip[1]), ("", None))


def _remedy(name: str, present: Iterable[str], otherwise: str) -> str:
    meant = near_miss(name, sorted(present))
    return f"did you mean {quote(meant)}?" if meant else f"{otherwise}, or change the policy"
