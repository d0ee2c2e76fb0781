"""Helpers for tests that run real processes."""

import contextlib
import http.client
import json
import os
import ssl
import subprocess
import time

from gpuwarden.client.api import ApiError
from gpuwarden.install.registration import Registration
from gpuwarden.install.sandbox import programs
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, configuration_path
from tests.support import node, pod

KUBERNETES = os.environ.get("GPUWARDEN_TEST_KUBERNETES") or programs.default_version()
MINOR = int(KUBERNETES.split(".")[1])


def tool(name):
    return programs.fetch(["prometheus"] if name == "prometheus" else ["kubernetes-helm", "kustomize"]) / name


def helm_folder(major):
    """The folder that holds Helm 3 or 4."""
    return programs.fetch(["kubernetes-helm=3"]) if major == 3 else tool("helm").parent


def kubectl(plane, *arguments, stdin=None, check=True):
    text = stdin if stdin is None or isinstance(stdin, str) else json.dumps(stdin)
    command = [plane.programs / "kubectl", *map(str, arguments)]
    result = subprocess.run(
        command, input=text, env=plane.environment(), capture_output=True, text=True, timeout=120, check=False
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def apply(plane, obj, *arguments, check=True):
    return kubectl(plane, "apply", "-f", "-", *arguments, stdin=obj, check=check)


def namespace(plane, name, **labels):
    plane.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    return name


def eventually(condition, seconds=60):
    """Waits for something that must happen; the deadline only ends a hang."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return result


def create(plane, obj, where="default", **query):
    """Returns the stored object (None if refused), and all that the user would be told."""
    prefix = "/api/v1" if obj["apiVersion"] == "v1" else f"/apis/{obj['apiVersion']}"
    try:
        reply = plane.api.call("POST", f"{prefix}/namespaces/{where}/{obj['kind'].lower()}s", obj, **query)
    except ApiError as error:
        return None, "\n".join([str(error), *error.warnings])
    return reply.body, "\n".join(reply.warnings)


def dry_run(plane, obj, where="default"):
    return create(plane, obj, where, dryRun="All")


def scheduled_to(plane, name, where="default"):
    """The node that the real scheduler chose, or "" if it found none."""

    def decided():
        found = plane.api.get(f"/api/v1/namespaces/{where}/pods/{name}")
        refused = any(each.get("reason") == "Unschedulable" for each in found["status"].get("conditions", []))
        return found["spec"].get("nodeName") or (refused and "-")

    return eventually(decided).removeprefix("-")


def define_kinds(plane, objects):
    """Serve the kind of each object by a CustomResourceDefinition that takes any fields."""
    versions = {}
    for obj in objects:
        group, _, version = obj["apiVersion"].partition("/")
        versions.setdefault((group, obj["kind"]), {})[version] = None
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for (group, kind), names in versions.items():
        plural = kind.lower() + "s"
        served = [{"name": name, "served": True, "storage": not at, "schema": schema} for at, name in enumerate(names)]
        definition = {
            "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": served,
            },
        }
        plane.api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    time.sleep(5)  # the API server holds each creation for two seconds while its kind is newer than this


def must_create(plane, obj, where):
    stored, told = create(plane, obj, where)
    assert stored, told
    return stored


def make_cron_job_due(api, name, where):
    """Has its controller start a Job now, by saying that it last ran years ago."""
    due = [{"op": "add", "path": "/status", "value": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}]
    api.call("PATCH", f"/apis/batch/v1/namespaces/{where}/cronjobs/{name}/status", due)


def add_nodes(plane, nodes):
    for each in nodes:
        plane.api.call("POST", "/api/v1/nodes", each)
    # The scheduler learns of nodes in order, so once it knows this one it knows them all.
    last = f"after-{nodes[-1]['metadata']['name']}"
    plane.api.call("POST", "/api/v1/nodes", node(last))
    probe = pod(nodeSelector={"kubernetes.io/hostname": last}) | {"metadata": {"generateName": "probe-"}}
    eventually(lambda: scheduled_to(plane, create(plane, probe)[0]["metadata"]["name"]))


def register_again(webhook, policy, **options):
    for at, phase in enumerate(CONFIGURATION_KINDS):
        path = configuration_path(phase, "gpuwarden")
        stored = webhook.plane.api.get(path)
        bundle = stored["webhooks"][0]["clientConfig"]["caBundle"]
        wanted = Registration(f"https://127.0.0.1:{webhook.port}", bundle, **options).configurations(policy)[at]
        webhook.plane.api.call("PUT", path, {**stored, "webhooks": wanted["webhooks"]})


def connect(port, ca, host="127.0.0.1"):
    return http.client.HTTPSConnection(host, port, context=ssl.create_default_context(cafile=ca), timeout=30)


def ask(port, ca, body):
    """One review, on a connection of its own."""
    with contextlib.closing(connect(port, ca)) as connection:
        connection.request("POST", "/mutate", json.dumps(body))
        return json.load(connection.getresponse())["response"]


def children(process):
    listing = subprocess.check_output(["ps", "-eww", "-o", "pid=,ppid=,args="], text=True)
    rows = (line.split(None, 2) for line in listing.splitlines())
    return {int(pid): command for pid, parent, command in rows if int(parent) == process.popen.pid}


def scrape(port, host="127.0.0.1"):
    """Each series, as it is written, and its value."""
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines if not line.startswith("#")}
