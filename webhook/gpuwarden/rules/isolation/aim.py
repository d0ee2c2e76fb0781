"""Whether a pod has to do with GPUs, which decides if its privilege is any concern of ours."""

import re
from itertools import chain

from gpuwarden.cluster.inventory.fit import meeting_all
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.json_values import as_list, as_map, as_text, dig
from gpuwarden.kube.identity import is_daemon
from gpuwarden.kube.selectors import NODE_NAME, NodeSelectorTerm, Requirement, from_node_term
from gpuwarden.regex import regex
from gpuwarden.rules.base import RuleContext, Trait
from gpuwarden.rules.request import Origin
from gpuwarden.wording import quote
from gpuwarden.workload.claims import may_claim_gpus, pod_claims
from gpuwarden.workload.gpu_pod import GpuPod

NAMES_A_GPU = regex(r"nvidia|gpu", re.IGNORECASE)
_GPU_LABEL = regex(
    r"nvidia\.com/|.*pci-([0-9]+_)?10de\.present|karpenter\.k8s\.aws/instance-gpu|.*[./-]gpu[.-]|.*/accelerator$"
)
_PREFERRED = ("affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")


def runs_on_each_node(pod: GpuPod, context: RuleContext, *, strict: bool) -> bool:
    """Anyone can write an ownerReference, but only the DaemonSet controller can send a pod as itself."""
    if not strict:
        return is_daemon(pod.object)
    if pod.object.get("kind") == "DaemonSet":
        return pod.object.get("apiVersion") == "apps/v1"
    return context.request.origin is Origin.CONTROLLER and is_daemon(pod.object)


def gpu_concern(pod: GpuPod, context: RuleContext, *, strict: bool) -> str:
    """What the pod has to do with GPUs, in words; "" for nothing."""
    if Trait.GPU in pod.traits or may_claim_gpus(pod, context.claims, context.families):
        return "asks for GPUs"
    daemon = runs_on_each_node(pod, context, strict=strict)
    selector, terms = pod.node_selector(), pod.node_terms()
    if daemon and terms:  # the controller pins a pod to each node in turn, which is no aim
        terms = [tuple(need for need in term if need.key != NODE_NAME) for term in terms]
    preferred = _preferred_terms(pod) if strict else []
    if any(_asks_for_gpu_label(need, context) for need in chain(selector, *terms or (), *preferred)):
        return "selects GPU nodes"
    if daemon and not strict:
        return ""
    if strict and (concern := _indirect_concern(pod, context)):
        return concern
    if node_name := as_text(pod.spec.get("nodeName")):
        selector = (Requirement(NODE_NAME, "In", (node_name,)), *selector)
    # One term that picks GPU nodes is enough to get there: the others may be decoys.
    choices = [[term] for term in (*(terms or [()]), *preferred)] if strict else [terms or [()]]
    return "selects GPU nodes" if _picks_gpu_nodes(selector, choices, context.inventory) else ""


def _preferred_terms(pod: GpuPod) -> list[NodeSelectorTerm]:
    return [from_node_term(as_map(each).get("preference")) for each in as_list(dig(pod.spec, _PREFERRED))]


def _asks_for_gpu_label(need: Requirement, context: RuleContext) -> bool:
    if need.operator not in ("In", "Exists", "Gt", "Lt") or need.values == ("false",):
        return False
    return need.key in context.catalogue.labels or bool(_GPU_LABEL.match(need.key))


def _indirect_concern(pod: GpuPod, context: RuleContext) -> str:
    """What lets a pod onto a GPU node, but is no proof that its author wants the cards."""
    for toleration in map(as_map, as_list(pod.spec.get("tolerations"))):
        key, value = as_text(toleration.get("key")), as_text(toleration.get("value"))
        if context.families.find(key) or NAMES_A_GPU.search(f"{key} {value}"):
            return f"tolerates the GPU taint {quote(key)}"
    if NAMES_A_GPU.search(runtime := as_text(pod.spec.get("runtimeClassName"))):
        return f"has the runtime class {quote(runtime)}"
    known = pod_claims(pod, context.claims, context.families)
    for claim in map(as_map, as_list(pod.spec.get("resourceClaims"))):
        if (name := as_text(claim.get("name"))) not in known:
            return f"has the claim {quote(name)}, which may be for GPUs"
    return ""


def _picks_gpu_nodes(selector: NodeSelectorTerm, choices: list[list[NodeSelectorTerm]], inventory: Inventory) -> bool:
    """Whether, with the selector, the terms of any one choice single out nodes that all have GPUs."""
    if inventory.stale:
        return False
    selected = [(pool, meeting_all(pool, selector), pool in inventory.gpu_pools) for pool in inventory.pools]
    for terms in choices:
        narrowed = any(need.key == NODE_NAME for need in chain(selector[:1], *terms))
        with_gpus = set()
        for pool, nodes, has_gpus in selected:
            if any(nodes & meeting_all(pool, term) for term in terms):
                with_gpus.add(has_gpus)
            else:
                narrowed = True
        if narrowed and with_gpus == {True}:
            return True
    return False
