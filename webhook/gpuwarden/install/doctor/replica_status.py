"""Asks each pod behind the Service what it serves, through the API server's proxy."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.audit.installed_policy import enforcement_of
from gpuwarden.client.api import FORBIDDEN, NOT_FOUND, Api, ApiError
from gpuwarden.json_values import JsonMap, as_list, dig
from gpuwarden.kube.identity import name_of
from gpuwarden.policy.files import Enforcement
from gpuwarden.replica.vitals import ReplicaStatus, WorkerStatus
from gpuwarden.wording import clip

_AT_ONCE = 16
_HTTPS_PORT = 443


class Replica(Struct, frozen=True):
    name: str
    terminating: bool
    enforcement: Enforcement  # by its arguments, so it is known even if it cannot be asked
    workers: list[WorkerStatus]
    obstacle: str = ""  # why it could not be asked

    @property
    def title(self) -> str:
        return f"{self.name} (terminating)" if self.terminating else self.name


def ask_replicas(api: Api, service: JsonMap, now: datetime) -> list[Replica]:
    """Those that may still get reviews, which a terminating one does over connections that are open."""
    prefix = f"/api/v1/namespaces/{service['namespace']}"
    spec = dig(api.find(f"{prefix}/services/{service['name']}"), ("spec",), {})
    if not spec.get("selector"):
        return []
    called = service.get("port", _HTTPS_PORT)
    target = next((each["targetPort"] for each in spec["ports"] if each["port"] == called), called)
    selector = ",".join(f"{key}={value}" for key, value in spec["selector"].items())
    pods = [each for each in api.get(f"{prefix}/pods", labelSelector=selector)["items"] if _may_answer(each, now)]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(filter(None, pool.map(lambda pod: _ask(api, prefix, pod, target), pods)))


def _may_answer(pod: JsonMap, now: datetime) -> bool:
    # This is when its grace period ends. A pod on a lost node stays "running" long after.
    deadline = dig(pod, ("metadata", "deletionTimestamp"))
    running = any("running" in each["state"] for each in as_list(dig(pod, ("status", "containerStatuses"))))
    return running and not (deadline and datetime.fromisoformat(deadline) < now)


def _ask(api: Api, prefix: str, pod: JsonMap, target: int | str) -> Replica | None:
    """None if it has gone since it was listed."""
    replica = Replica(name_of(pod), "deletionTimestamp" in pod["metadata"], enforcement_of(pod["spec"]), [])
    ports = (port for each in pod["spec"]["containers"] for port in as_list(each.get("ports")))
    port = next((each["containerPort"] for each in ports if each.get("name") == target), target)
    try:
        answer = api.get(f"{prefix}/pods/https:{replica.name}:{port}/proxy/statusz")
        workers = msgspec.convert(answer, ReplicaStatus).workers
    except msgspec.ValidationError as error:
        obstacle = f"its answer was not understood: {error}"
    except ApiError as error:
        if error.status == NOT_FOUND and f'"{replica.name}" not found' in str(error):
            return None
        known = {FORBIDDEN: "you may not get pods/proxy", NOT_FOUND: "its release has no /statusz"}
        obstacle = known.get(error.status, clip(str(error), 160))
    else:
        return replace(replica, workers=workers, obstacle="" if workers else "it has no worker")
    return replace(replica, obstacle=obstacle)
