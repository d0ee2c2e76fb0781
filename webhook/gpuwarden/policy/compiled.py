"""Everything that the engine judges by, as one object."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import lru_cache
from typing import Any

from gpuwarden.catalogue.families import DEVICE_CLASS_PREFIX, ResourceFamilies, ResourceFamily
from gpuwarden.catalogue.llms import Llms
from gpuwarden.catalogue.models import Catalogue, Model
from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.pools import AutoscalerPools, autoscalers_are_stale, with_dra_devices
from gpuwarden.cluster.facts.snapshot import NO_CLUSTER, ClusterSnapshot
from gpuwarden.cluster.facts.table import NAMESPACES, NODES, POOL_SOURCES
from gpuwarden.cluster.inventory.affinity_builder import AffinityBuilder
from gpuwarden.cluster.inventory.inventory import Inventory, seen_pool
from gpuwarden.cluster.inventory.pool import Pool, PoolSpec
from gpuwarden.cluster.scheduling.kueue import USUAL_ACCOUNTS
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.kinds import KnownKinds
from gpuwarden.kube.selectors import matches
from gpuwarden.lazy import lazy
from gpuwarden.policy.files import Enforcement, ResourceSpec, instance_types_of
from gpuwarden.policy.globs import Globs
from gpuwarden.policy.layer import Layer, in_laying_order
from gpuwarden.policy.settings import Exemptions, Scope, Settings
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import Rule
from gpuwarden.workload.crashes.signatures import Signature, known_signatures
from gpuwarden.workload.launch.launchers import Launchers

_Layers = tuple[Layer, ...]


class Policy:
    """Policies and inventories, loaded. `Policy()` is the defaults."""

    def __init__(
        self,
        layers: Iterable[Layer] = (),
        declared_pools: Sequence[PoolSpec] = (),
        seen_pools: Sequence[PoolSpec] = (),
        *,
        enforcement: Enforcement | None = None,
    ) -> None:
        self.layers = in_laying_order(layers)
        self.declared_pools = declared_pools
        self.seen_pools = seen_pools  # from a saved node list that was loaded with the files
        self.enforcement = enforcement
        self.custom_rules = {rule.id: rule for layer in self.layers for rule in layer.custom_rules}
        self.rules = RULES | self.custom_rules
        specs = [layer.spec for layer in self.layers]
        self.families = ResourceFamilies(
            [
                *(_family(resource) for spec in specs for resource in spec.resources),
                *(
                    ResourceFamily(DEVICE_CLASS_PREFIX + name, scheme="claims")
                    for spec in specs
                    for name in spec.device_classes
                ),
            ]
        )
        self.controllers = Globs(user for spec in specs for user in spec.controllers)
        self.queue_controllers = Globs([user for spec in specs for user in spec.queue_controllers] or USUAL_ACCOUNTS)
        self.workloads = KnownKinds(kind for spec in specs for kind in spec.workloads)
        self.instance_types = instance_types_of(specs)
        models = (
            Model(model.name.lower(), model.memory, model.vendor, model.labels, capability=model.capability)
            for spec in specs
            for model in spec.models
        )
        self.catalogue = Catalogue(models, self.instance_types)
        self.launchers = Launchers(
            (each for spec in specs for each in spec.launchers), (each for spec in specs for each in spec.images)
        )
        self.llms = Llms(each for spec in specs for each in spec.llms)
        self._autoscaler_pools = AutoscalerPools(self.catalogue)
        self._without_cluster = self._build_affinity(NO_CLUSTER)
        self._last_cluster = NO_CLUSTER, self._without_cluster
        self.inventory = self._without_cluster.inventory
        self._in_namespace = lru_cache(maxsize=4096)(self._find_layers)
        self._scope = lru_cache(maxsize=4096)(self._build_scope)
        self._settings = lru_cache(maxsize=1024)(Settings)
        self._last_days = sorted(spec.expires for spec in specs if spec.expires)
        self._after_lapses: tuple[int, Policy] | None = None  # with the number of layers that it lacks

    def on(self, day: date) -> "Policy":
        """What is in force on that day: this policy without the layers that have lapsed."""
        if not self._last_days or day <= self._last_days[0]:
            return self
        lapsed = bisect_left(self._last_days, day)
        if self._after_lapses is None or self._after_lapses[0] != lapsed:
            layers = (layer for layer in self.layers if not layer.has_lapsed(day))
            self._after_lapses = (
                lapsed,
                Policy(layers, self.declared_pools, self.seen_pools, enforcement=self.enforcement),
            )
        return self._after_lapses[1]

    def inventory_in(self, cluster: ClusterSnapshot) -> Inventory:
        """The declared pools, and those that the cluster shows."""
        return self.affinity_builder(cluster).inventory

    def affinity_builder(self, cluster: ClusterSnapshot) -> AffinityBuilder:
        """The builder over this cluster's pools. They take time to index, so it is kept until their facts change."""
        if cluster is NO_CLUSTER:
            return self._without_cluster
        last, builder = self._last_cluster
        if cluster is not last:
            if any(cluster.of(kind) is not last.of(kind) for kind in POOL_SOURCES):
                builder = self._build_affinity(cluster)
            self._last_cluster = cluster, builder
        return builder

    def _build_affinity(self, cluster: ClusterSnapshot) -> AffinityBuilder:
        nodes = cluster.of(NODES)
        declared = [Pool(spec, self.catalogue, declared=True) for spec in self.declared_pools]
        running = with_dra_devices(NODES.combine(self.seen_pools, list(nodes.all_seen())), cluster, self.families)
        derived = self._autoscaler_pools.of(cluster, running)
        seen = [seen_pool(spec, declared, self.catalogue, self.families) for spec in running]
        stale = nodes.stale or autoscalers_are_stale(cluster, running)
        return AffinityBuilder(self.catalogue, Inventory([*declared, *seen, *derived], self.families, stale=stale))

    def without_rules(self) -> "Policy":
        """The default rules, with all that this policy says about the hardware."""
        return Policy((each.without_rules() for each in self.layers), self.declared_pools, self.seen_pools)

    def scope(self, namespace: str, namespace_labels: Mapping[str, str] | None, pod_labels: JsonMap) -> Scope:
        """What holds for a pod. `namespace_labels` is None while they are not known."""
        layers, fixed = self._in_namespace(namespace)
        if fixed:
            return fixed
        matching: list[Layer] = []
        undecided: list[Layer] = []
        for layer in layers:
            if not matches(layer.pod_selector, pod_labels):
                continue
            if holds := layer.holds_in(namespace, namespace_labels):
                matching.append(layer)
            elif holds is None:
                undecided.append(layer)
        return self._scope(namespace, tuple(matching), tuple(undecided))

    def scopes_in(self, namespace: str, namespace_labels: Mapping[str, str] | None) -> list[Scope]:
        """The scope of a pod with no labels, and for each policy that selects pods, of a pod that only it selects."""
        scopes, layers = [self.scope(namespace, namespace_labels, {})], self._in_namespace(namespace)[0]
        for_all_pods = [each for each in scopes[0].settings.layers if not each.pod_selector]
        for layer in layers:
            if layer.pod_selector and layer.holds_in(namespace, namespace_labels) is not False:
                scopes.append(self._scope(namespace, in_laying_order((*for_all_pods, layer)), ()))
        return scopes

    def _find_layers(self, namespace: str) -> tuple[_Layers, Scope | None]:
        layers = tuple(layer for layer in self.layers if layer.takes_namespace(namespace))
        selective = any(layer.pod_selector or layer.namespace_selector for layer in layers)
        return layers, None if selective else self._build_scope(namespace, layers, ())

    def _build_scope(self, namespace: str, layers: _Layers, undecided: _Layers) -> Scope:
        return Scope(self._settings(layers, undecided, self.enforcement), Exemptions(layers, namespace))

    def may_enable(self, rule: Rule) -> bool:
        """Whether the rule could be on in any namespace."""
        changes = (layer.rules[rule.id] for layer in self.layers if rule.id in layer.rules)
        return rule.default != "off" or any(
            change.mode != "off" and not change.only_changes_messages for change in changes
        )

    @lazy
    def signatures(self) -> tuple[Signature, ...]:
        """The failures that can be told from a log: this policy's, and the built-in ones."""
        return known_signatures(row for layer in self.layers for row in layer.spec.signatures)

    @lazy
    def sets_defaults(self) -> bool:
        return any(rule.sets_defaults and self.may_enable(rule) for rule in RULES.values())

    @lazy
    def facts_read(self) -> frozenset[FactKind[Any]]:
        """The kinds of fact that a verdict under this policy can depend on."""
        kinds = {kind for rule in self.rules.values() if self.may_enable(rule) for kind in rule.reads}
        if NODES in kinds:
            kinds.update(POOL_SOURCES)
        selective = any(layer.namespace_selector for layer in self.layers)
        return frozenset(kinds | {NAMESPACES} if selective else kinds)


def _family(resource: str | ResourceSpec) -> ResourceFamily:
    if isinstance(resource, str):
        return ResourceFamily(resource)
    return ResourceFamily(resource.name, vendor=resource.vendor, unit=resource.unit, taint=resource.taint)
