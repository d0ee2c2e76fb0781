"""`doctor`'s check that every worker of every replica serves the policy and the enforcement that are meant."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.audit.installed_policy import enforcement_of
from gpuwarden.client.api import FORBIDDEN, NOT_FOUND, Api, ApiError
from gpuwarden.documents.problems import InputError
from gpuwarden.install.doctor.installation import CheckResult, Installation, service_with_pods
from gpuwarden.install.probe import SAMPLES, ProbeAnswer, sample_answers
from gpuwarden.json_values import JsonMap, as_list, as_text, dig
from gpuwarden.kube.objects import name_of
from gpuwarden.policy.digests import meaning_digest, text_digest
from gpuwarden.policy.files import Enforcement
from gpuwarden.replica.live_policy import in_mounted_order
from gpuwarden.replica.vitals import ReplicaStatus, WorkerStatus
from gpuwarden.wording import clip, counted, listing

_ADVICE = (
    "after a change, pass --wait; if it lasts, look for reload-failed and watch-failed in the replicas' logs. "
    "A replica that may not watch the ConfigMap waits about a minute for the kubelet"
)
_AT_ONCE = 16
_HTTPS_PORT = 443


class _Replica(Struct, frozen=True):
    name: str
    terminating: bool
    enforcement: Enforcement  # by its arguments, so it is known even if it cannot be asked
    workers: list[WorkerStatus]
    obstacle: str = ""  # why it could not be asked

    @property
    def title(self) -> str:
        return f"{self.name} (terminating)" if self.terminating else self.name


def replicas(installation: Installation, now: datetime) -> CheckResult:
    found, unasked = _find_replicas(installation, now)
    meant = meaning_digest(installation.meant) if installation.meant else None
    which = "the policy of --policy" if installation.given else "the installed policy"
    if faults := list(_faults(installation, found, meant, which)):
        return CheckResult("FAIL", "; ".join(faults), _ADVICE)
    if unasked:
        leaving = any(each.terminating and each.obstacle for each in found)
        return replace(_by_probes(installation, meant, which, unasked), temporary=leaving)
    workers = [worker for each in found for worker in each.workers]
    serving = f"{counted(len(workers), 'worker')} in {counted(len(found), 'replica')}"
    enforcement = listing(sorted({each.enforcement for each in found}))
    if meant is None:
        text = f"one policy is served by {serving}, with enforcement {enforcement}; not checked: which policy it is"
        return CheckResult("warn", text, "pass --policy")
    return CheckResult("ok", f"{which} is served by {serving}, with enforcement {enforcement}")


def _find_replicas(installation: Installation, now: datetime) -> tuple[list[_Replica], str]:
    """The replicas, and why some could not be asked."""
    if not installation.service:
        return [], "it is registered by URL"
    try:
        found = _ask_replicas(installation.api, installation.service, now)
    except ApiError as error:
        if error.status != FORBIDDEN:
            raise
        return [], "you may not read the Service or list its pods"
    unasked = listing(f"{each.title}: {each.obstacle}" for each in found if each.obstacle)
    return found, unasked if found else "no running pod is behind the Service"


def _ask_replicas(api: Api, service: JsonMap, now: datetime) -> list[_Replica]:
    """Asks each pod that may still get reviews what it serves. A terminating one gets them over open connections."""
    spec, pods = service_with_pods(api, service)
    if not (pods := [each for each in pods if _may_answer(each, now)]):
        return []
    called = service.get("port", _HTTPS_PORT)
    target = next((each["targetPort"] for each in spec["ports"] if each["port"] == called), called)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(filter(None, pool.map(lambda pod: _ask_pod(api, service["namespace"], pod, target), pods)))


def _may_answer(pod: JsonMap, now: datetime) -> bool:
    # deletionTimestamp is when the grace period ends. A pod on a lost node stays "running" long after.
    deadline = dig(pod, ("metadata", "deletionTimestamp"))
    running = any("running" in each["state"] for each in as_list(dig(pod, ("status", "containerStatuses"))))
    return running and not (deadline and datetime.fromisoformat(deadline) < now)


def _ask_pod(api: Api, namespace: str, pod: JsonMap, target: int | str) -> _Replica | None:
    """Reads a pod's /statusz through the API server's proxy. None if it has gone since it was listed."""
    replica = _Replica(name_of(pod), "deletionTimestamp" in pod["metadata"], enforcement_of(pod["spec"]), [])
    ports = (port for each in pod["spec"]["containers"] for port in as_list(each.get("ports")))
    port = next((each["containerPort"] for each in ports if each.get("name") == target), target)
    try:
        answer = api.get(f"/api/v1/namespaces/{namespace}/pods/https:{replica.name}:{port}/proxy/statusz")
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


def _faults(installation: Installation, found: Sequence[_Replica], meant: str | None, which: str) -> Iterator[str]:
    wanted = installation.enforcement
    if other := [f"{each.title} has {each.enforcement}" for each in found if wanted not in (None, each.enforcement)]:
        yield f"the Deployment asks for enforcement {wanted}, but {listing(other)}"
    if failing := [each.title for each in found if any(worker.failing.get("policy") for worker in each.workers)]:
        yield f"the newest policy could not be loaded by {listing(failing)}"
    if meant is None:
        if len({worker.meaning for each in found for worker in each.workers}) > 1:
            yield "the workers serve different policies"
    elif behind := [each.title for each in found if any(worker.meaning != meant for worker in each.workers)]:
        yield f"{which} is not served by {listing(behind)}"


def _by_probes(installation: Installation, meant: str | None, which: str, unasked: str) -> CheckResult:
    """Judges by dry runs. They reach whichever workers the API server picks, so they cannot rule out a fault."""
    answers = sample_answers(installation.api, installation.namespace)
    wanted, unchecked = installation.enforcement, f"not checked: each replica ({unasked})"
    if other := sorted({each.enforcement for each in answers if wanted and each.enforcement} - {wanted}):
        text = f"the Deployment asks for enforcement {wanted}, but a replica has {listing(map(str, other))}"
        return CheckResult("FAIL", f"{text}; {unchecked}", _ADVICE)
    by_meaning = all(each.meaning for each in answers)
    if len({each.meaning if by_meaning else each.digest for each in answers}) > 1:
        return CheckResult("FAIL", f"the replicas answer with different policies; {unchecked}", _ADVICE)
    matches = {_serves(installation, each, meant) for each in answers}
    if False in matches:
        return CheckResult("FAIL", f"a replica answers with another policy than {which}; {unchecked}", _ADVICE)
    if not matches:
        return CheckResult("FAIL", f"no probe was answered; {unchecked}", _ADVICE)
    if matches == {True}:
        text = f"{SAMPLES} probes were answered with {which}; {unchecked}"
        advice = "a replica that the probes did not reach may differ; its log and gpuwarden_policy_info name its policy"
        return CheckResult("warn", text, advice) if installation.service else CheckResult("ok", text)
    advice = "compare the hash in the replicas' logs with that of a server which has your files" if meant else ""
    text = f"{SAMPLES} probes were answered with one policy; {unchecked}, and which policy it is"
    return CheckResult("warn", text, advice or "pass --policy")


def _serves(installation: Installation, answer: ProbeAnswer, meant: str | None) -> bool | None:
    """Whether the answer names the policy that is meant, or None if we cannot tell.

    Release 0.1 names only the digest of its files' text.
    """
    if meant is None:
        return None
    if answer.meaning:
        return answer.meaning == meant
    if not (installation.deployment and _reads_only_the_configmap(installation)):
        return None
    try:
        configmap, installed = installation.configmap, installation.installed
    except (ApiError, InputError):
        return None
    if not (configmap and installed):
        return None
    serves_installed = answer.digest == text_digest(in_mounted_order(configmap.sources))
    if meaning_digest(installed) == meant:
        return serves_installed
    return False if serves_installed else None


def _reads_only_the_configmap(installation: Installation) -> bool:
    containers = as_list(dig(installation.deployment, ("spec", "template", "spec", "containers")))
    flags = [as_text(word).partition("=")[0] for each in containers for word in as_list(each.get("args"))]
    return flags.count("--policy") == 1 and "--nodes" not in flags and "--cluster" not in flags
