"""`doctor`'s checks of the policy that is meant: against the ConfigMap, the registration and the nodes."""

from gpuwarden.client.api import ApiError
from gpuwarden.client.facts import list_objects
from gpuwarden.client.listing import Resource
from gpuwarden.cluster.facts.table import NODES
from gpuwarden.cluster.inventory.drift import disagreements
from gpuwarden.cluster.inventory.nodes import read_node
from gpuwarden.documents.problems import InputError
from gpuwarden.install.doctor.installation import Installation, Outcome
from gpuwarden.install.registration import missing_coverage
from gpuwarden.policy.digests import meaning_by_part
from gpuwarden.wording import counted, listing


def installed_policy(installation: Installation) -> Outcome | None:
    if not installation.service:
        return None
    try:
        configmap, installed = installation.configmap, installation.installed
    except InputError as error:
        advice = "mend it now: no replica can start with it"
        return Outcome("FAIL", f"the installed policy is broken: {error.problems[0]}", advice)
    if not (configmap and installed):
        text = f"the namespace {installation.service['namespace']} has no policy ConfigMap"
        return Outcome("warn", text, "if the chart made one, `helm upgrade` brings it back")
    if installation.given is None:
        return Outcome("ok", f"{configmap.where} is valid")
    if differing := sorted({title for title, _ in meaning_by_part(installation.given) ^ meaning_by_part(installed)}):
        advice = "install it with `helm upgrade`, or leave out --policy to test the installed one"
        return Outcome("FAIL", f"--policy differs from {configmap.where}, in {listing(differing)}", advice)
    return Outcome("ok", f"--policy says the same as {configmap.where}")


def coverage(installation: Installation) -> Outcome:
    if (policy := installation.meant) is None:
        return Outcome("ok", "the built-in names are sent; pass --policy to check those that it teaches")
    if missing := [gap for each in installation.configurations.values() for gap in missing_coverage(each, policy)]:
        advice = "run `helm upgrade` with this policy, or apply `gpuwarden registration --policy ...` again"
        return Outcome("FAIL", f"the policy needs {listing(missing)}, which the API server does not send", advice)
    return Outcome("ok", "the API server sends all that the policy needs")


def inventory(installation: Installation) -> list[Outcome]:
    """Nothing, unless the policy declares pools."""
    policy = installation.meant
    if policy is None or not policy.declared_pools:
        return []
    nodes = map(read_node, list_objects(installation.api, NODES, Resource("v1", NODES.kind, NODES.plural)))
    try:
        found = list(disagreements(policy.declared_pools, nodes, policy.catalogue, policy.families))
    except ApiError as error:
        return [Outcome("warn", f"could not be checked: {error}", "run this as someone who may list nodes")]
    agreed = f"no running GPU node disagrees with the {counted(len(policy.declared_pools), 'declared pool')}"
    return [Outcome("warn", each.text, each.advice) for each in found] or [Outcome("ok", agreed)]
