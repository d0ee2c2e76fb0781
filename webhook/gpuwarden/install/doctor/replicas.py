"""`doctor`'s check that every worker of every replica serves the policy and the enforcement that are meant."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from gpuwarden.client.api import FORBIDDEN, ApiError
from gpuwarden.documents.problems import InputError
from gpuwarden.install.doctor.installation import Installation, Outcome
from gpuwarden.install.doctor.replica_status import Replica, ask_replicas
from gpuwarden.install.probe import SAMPLES, Answer, sample_answers
from gpuwarden.json_values import as_list, as_text, dig
from gpuwarden.policy.digests import meaning_digest, text_digest
from gpuwarden.replica.live_policy import in_mounted_order
from gpuwarden.wording import counted, listing

_ADVICE = (
    "after a change, pass --wait; if it lasts, look for reload-failed and watch-failed in the replicas' logs. "
    "A replica that may not watch the ConfigMap waits about a minute for the kubelet"
)


def replicas(installation: Installation, now: datetime) -> Outcome:
    found, unasked = _ask(installation, now)
    meant = meaning_digest(installation.meant) if installation.meant else None
    which = "the policy of --policy" if installation.given else "the installed policy"
    if faults := list(_faults(installation, found, meant, which)):
        return Outcome("FAIL", "; ".join(faults), _ADVICE)
    if unasked:
        leaving = any(each.terminating and each.obstacle for each in found)
        return replace(_by_probes(installation, meant, which, unasked), temporary=leaving)
    workers = [worker for each in found for worker in each.workers]
    serving = f"{counted(len(workers), 'worker')} in {counted(len(found), 'replica')}"
    enforcement = listing(sorted({each.enforcement for each in found}))
    if meant is None:
        text = f"one policy is served by {serving}, with enforcement {enforcement}; not checked: which policy it is"
        return Outcome("warn", text, "pass --policy")
    return Outcome("ok", f"{which} is served by {serving}, with enforcement {enforcement}")


def _ask(installation: Installation, now: datetime) -> tuple[list[Replica], str]:
    """The replicas, and why some could not be asked."""
    if not installation.service:
        return [], "it is registered by URL"
    try:
        found = ask_replicas(installation.api, installation.service, now)
    except ApiError as error:
        if error.status != FORBIDDEN:
            raise
        return [], "you may not read the Service or list its pods"
    unasked = listing(f"{each.title}: {each.obstacle}" for each in found if each.obstacle)
    return found, unasked if found else "no running pod is behind the Service"


def _faults(installation: Installation, found: Sequence[Replica], meant: str | None, which: str) -> Iterator[str]:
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


def _by_probes(installation: Installation, meant: str | None, which: str, unasked: str) -> Outcome:
    """A probe reaches whichever worker the API server picks, so it can show a fault, but not that there is none."""
    answers = sample_answers(installation.api, installation.namespace)
    wanted, unchecked = installation.enforcement, f"not checked: each replica ({unasked})"
    if other := sorted({each.enforcement for each in answers if wanted and each.enforcement} - {wanted}):
        text = f"the Deployment asks for enforcement {wanted}, but a replica has {listing(map(str, other))}"
        return Outcome("FAIL", f"{text}; {unchecked}", _ADVICE)
    by_meaning = all(each.meaning for each in answers)
    if len({each.meaning if by_meaning else each.digest for each in answers}) > 1:
        return Outcome("FAIL", f"the replicas answer with different policies; {unchecked}", _ADVICE)
    matches = {_serves(installation, each, meant) for each in answers}
    if False in matches:
        return Outcome("FAIL", f"a replica answers with another policy than {which}; {unchecked}", _ADVICE)
    if not matches:
        return Outcome("FAIL", f"no probe was answered; {unchecked}", _ADVICE)
    if matches == {True}:
        text = f"{SAMPLES} probes were answered with {which}; {unchecked}"
        advice = "a replica that the probes did not reach may differ; its log and gpuwarden_policy_info name its policy"
        return Outcome("warn", text, advice) if installation.service else Outcome("ok", text)
    advice = "compare the hash in the replicas' logs with that of a server which has your files" if meant else ""
    text = f"{SAMPLES} probes were answered with one policy; {unchecked}, and which policy it is"
    return Outcome("warn", text, advice or "pass --policy")


def _serves(installation: Installation, answer: Answer, meant: str | None) -> bool | None:
    """None if there is no telling. Release 0.1 names only the digest of its files' text."""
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
