"""Finds the policy that the installed gpuwarden serves, and chooses between it and the files that a user gives.

Anyone can label a ConfigMap in their own namespace. So the namespace comes from the webhook configuration, which only
an administrator can write, or else is the default one. Other namespaces are never searched.
"""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import msgspec
from msgspec import Struct

from gpuwarden.client.api import FORBIDDEN, Api, ApiError
from gpuwarden.cluster.facts.files import load_cluster
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.documents.problems import InputError, Problem, UserError
from gpuwarden.documents.source import Source
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import NAME_LABEL, name_of
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, NAME, POLICY_LABEL, configuration_path
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.files import Enforcement
from gpuwarden.policy.loading import compile_policy, configmap_sources, load_policy, read_node_list, read_sources

SANDBOX_VARIABLE = "GPUWARDEN_SANDBOX"
_PODS_WEBHOOK = "pods.gpuwarden.io"
_TRIALS: tuple[Enforcement, ...] = ("warn", "audit")


class InstalledPolicy(Struct, frozen=True):
    sources: list[Source]
    where: str  # such as "ConfigMap gpuwarden/gpuwarden-policy"
    enforcement: Enforcement | None  # the chart's value; None if its Deployment is missing or may not be read
    excluded: tuple[str, ...] = ()  # the namespaces that the webhook leaves out, as far as we may see


class SandboxPolicy(Struct, frozen=True):
    """What a sandbox has in place of a ConfigMap. It tells its commands in SANDBOX_VARIABLE, as JSON."""

    server: str
    paths: list[str]
    enforcement: Enforcement


class ChosenPolicy(Struct, frozen=True):
    policy: Policy
    cluster: ClusterSnapshot  # the facts of --cluster
    origin: Literal["files", "installed", "defaults"]
    sentence: str  # which policy this is
    excluded: tuple[str, ...] = ()


def installed_policy(api: Api) -> InstalledPolicy | None:
    """The policy that the webhook serves, if any. Raises ApiError 403 if we may not look, InputError for bad text."""
    if found := _of_sandbox(api):
        return found
    try:
        configurations = api.get(configuration_path("mutate"))["items"]
    except ApiError as error:
        if error.status != FORBIDDEN:
            raise
        if found := policy_behind(api, {}):
            return found
        unseen = (
            f"the namespace {NAME} has no policy, and you may not list {CONFIGURATION_KINDS['mutate']}s to find another"
        )
        raise ApiError(FORBIDDEN, unseen) from None
    ours = [each for each in configurations if _pods_webhook(each)]
    return policy_behind(api, min(ours, key=lambda each: name_of(each) != NAME, default={}))


def _of_sandbox(api: Api) -> InstalledPolicy | None:
    """The files that a sandbox's webhook serves, if we run in that sandbox and this is its API server."""
    if not (told := os.environ.get(SANDBOX_VARIABLE)):
        return None
    try:
        sandbox = msgspec.json.decode(told, type=SandboxPolicy)
    except (msgspec.DecodeError, UnicodeError):
        raise UserError(f"{SANDBOX_VARIABLE} is for `gpuwarden sandbox` to set; unset it") from None
    if sandbox.server != api.host:
        return None
    read = read_sources(sandbox.paths)
    if problems := [each for each in read if isinstance(each, Problem)]:
        raise InputError(*problems)
    return InstalledPolicy([each for each in read if isinstance(each, Source)], "the sandbox", sandbox.enforcement)


def policy_behind(api: Api, configuration: JsonMap) -> InstalledPolicy | None:
    """The policy in the namespace of this webhook configuration's Service, or else in the default one."""
    webhook = _pods_webhook(configuration)
    service = as_map(dig(webhook, ("clientConfig", "service")))
    namespace, name = service.get("namespace", NAME), service.get("name", NAME)
    if not (configmaps := _policy_configmaps(api, namespace, f"{name}-policy")):
        return None
    excluded = [
        value
        for each in as_list(dig(webhook, ("namespaceSelector", "matchExpressions")))
        if (each["key"], each["operator"]) == (NAME_LABEL, "NotIn")
        for value in each["values"]
    ]
    deployment = find_deployment(api, namespace, name)
    return InstalledPolicy(
        [source for each in configmaps for source in configmap_sources(each)],
        "ConfigMap " + ", ".join(f"{namespace}/{name_of(each)}" for each in configmaps),
        enforcement_of(deployment["spec"]["template"]["spec"]) if deployment else None,
        tuple(excluded),
    )


def _pods_webhook(configuration: JsonMap) -> JsonMap:
    return next((each for each in as_list(configuration.get("webhooks")) if each["name"] == _PODS_WEBHOOK), {})


def _policy_configmaps(api: Api, namespace: str, charts_name: str) -> list[JsonMap]:
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    try:
        labelled: list[JsonMap] = api.get(path, labelSelector=POLICY_LABEL)["items"]
    except ApiError as error:
        # A Role may allow this one ConfigMap and no list.
        if error.status == FORBIDDEN and (named := api.find(f"{path}/{charts_name}")):
            return [named]
        raise
    # The chart mounts only its own; a labelled one beside it is a draft, or another release's.
    return [each for each in labelled if name_of(each) == charts_name] or labelled


def find_deployment(api: Api, namespace: str, name: str) -> JsonMap | None:
    """The webhook's Deployment. None if there is none, or we may not read it."""
    try:
        return api.find(f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}")
    except ApiError as error:
        if error.status != FORBIDDEN:
            raise
        return None


def enforcement_of(pod_spec: JsonMap) -> Enforcement:
    containers = as_list(pod_spec.get("containers"))
    words = [part for each in containers for word in as_list(each.get("args")) for part in as_text(word).split("=", 1)]
    given = [value for flag, value in pairwise(words) if flag == "--enforcement"]
    return next((trial for trial in _TRIALS if trial in given), "enforce")


def choose_policy(
    api: Api,
    policies: Sequence[str],
    nodes: str | None,
    cluster_paths: Sequence[str],
    *,
    installed: Literal["require", "prefer", "mention"],
    enforce: bool = False,
) -> ChosenPolicy:
    """What --policy, --nodes and --cluster give. `installed` says what to do about the installed policy without them.

    "require" fails unless it can be used, "prefer" falls back on the defaults, and "mention" only points to it.
    """
    if policies and installed == "require":
        raise UserError("give --policy or --installed-policy, not both")
    given = load_policy(*policies, nodes=nodes, enforcement="enforce" if enforce else None)
    cluster = load_cluster(*cluster_paths)
    as_if = ", judged as if enforced" * enforce
    if policies:
        return ChosenPolicy(given, cluster, "files", f"Policy: {', '.join(policies)}{as_if}.")
    try:
        found = installed_policy(api)
        if found is None:
            obstacle = "no installed policy was found"
        elif installed == "mention":
            obstacle = f"pass --installed-policy to use the one in {found.where}"
        else:
            # The chart's "enforce" passes no flag, and so leaves a policy's own trial in force.
            trial = found.enforcement if found.enforcement in _TRIALS else None
            node_list = None if nodes is None else read_node_list(nodes)
            policy = compile_policy(found.sources, node_list, "enforce" if enforce else trial)
            sentence = f"Policy: the installed one, from {found.where}{as_if or _enforcement_note(found)}."
            return ChosenPolicy(policy, cluster, "installed", sentence, found.excluded)
    except ApiError as error:
        if error.status in (0, 401):
            raise
        obstacle = f"an installed policy could not be looked up: {error}"
    except InputError as error:
        obstacle = f"the installed policy is broken: {error.problems[0]}"
    if installed == "require":
        raise UserError(f"cannot use --installed-policy: {obstacle}")
    return ChosenPolicy(given, cluster, "defaults", f"Policy: the built-in defaults; {obstacle}.")


def _enforcement_note(found: InstalledPolicy) -> str:
    if found.enforcement is None:
        return "; the webhook's Deployment could not be read, so it is taken as enforced"
    return f", on trial (enforcement: {found.enforcement})" if found.enforcement in _TRIALS else ""
