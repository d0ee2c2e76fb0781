"""Good, bad and legacy pods, sent through the node's API server while something is done to the webhook.

with Stream(node, "a rolling restart") as stream:
    node.shell("kubectl rollout restart deployment/gpuwarden --namespace gpuwarden")
    node.wait_for_replicas()
stream.assert_nothing_lost()

They are dry runs, which pass through all of admission and leave the node empty.
"""

import collections
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families

from gpuwarden.client.api import ApiError
from gpuwarden.install.probe import dry_run, trial_pod
from tests.support import GPU, LEGACY, V

CLIENTS = 3
_PAUSE_SECONDS = 0.15
_FAILED_OPEN = "apiserver_admission_webhook_fail_open_count"

# The default rules decide these, so they suit any policy that admits one GPU. All take the entry that fails closed.
LIMITS = {"good": {GPU: "1"}, "bad": {V + "mgpu-core": "150", V + "mgpu-memory": "512"}, "legacy": {LEGACY: "1"}}
# What may become of each pod.
ENFORCED = {("good", "admitted"), ("bad", "refused"), ("legacy", "rewritten")}
UNTOUCHED = {(kind, "admitted") for kind in LIMITS}  # in a trial, or with no webhook
EITHER = ENFORCED | UNTOUCHED


def fate_of(node, kind, namespace="default"):
    """What became of one pod, and what its author was told."""
    try:
        stored = dry_run(node.api, namespace, trial_pod(LIMITS[kind])).body
    except ApiError as error:
        told = str(error)
        if "denied the request" in told:
            return "refused", told
        return "failed" if "failed calling webhook" in told else "unanswered", told
    limits = stored["spec"]["containers"][0]["resources"]["limits"]
    if LIMITS[kind].items() <= limits.items():
        return "admitted", ""
    return "rewritten" if limits.get(GPU) == "1" and LEGACY not in limits else "mangled", str(limits)


def wait_for_verdicts(node, expected=ENFORCED, namespace="default"):
    """kube-proxy and the API server learn of an install a moment after its replicas are ready."""
    node.wait_until(lambda: all((kind, fate_of(node, kind, namespace)[0]) in expected for kind in LIMITS))


class Stream:
    """`expected` may be changed at any time: set it to EITHER while enforcement is switched on or off.

    `counts` has the pods that were judged "right" or "wrong", those refused because a call "failed", and those that the
    API server left "unanswered" for a reason of its own. `failed_open` is the calls that failed and were ignored.
    """

    def __init__(self, node, name, expected=ENFORCED, namespace="default"):
        self.node, self.name, self.expected, self.namespace = node, name, expected, namespace
        self.counts, self.faults, self.failed_open = collections.Counter(), [], 0
        self._stopping, self._counting = threading.Event(), threading.Lock()

    def __enter__(self):
        self._failed_open_before, self._began = self._count_failed_open(), time.monotonic()
        self._pool = ThreadPoolExecutor(CLIENTS)
        self._clients = [self._pool.submit(self._send) for _ in range(CLIENTS)]
        try:
            self.go_on()
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.go_on()
                # An API server that has restarted counts from zero.
                self.failed_open = max(0, self._count_failed_open() - self._failed_open_before)
        finally:
            self._stop()

    def go_on(self, pods=60):
        """Returns once so many more have been judged rightly."""
        goal = self.counts["right"] + pods
        self.node.wait_until(lambda: self.counts["right"] >= goal or any(each.done() for each in self._clients))

    def assert_nothing_lost(self):
        assert not self.faults, self
        assert not self.failed_open, self

    def __repr__(self):
        counts = self.counts
        return "\n  ".join(
            [
                f"{self.name}: {counts.total()} pods, {counts['wrong']} wrong verdicts, "
                f"{counts['failed']} failed calls, {self.failed_open} failed open, {counts['unanswered']} unanswered",
                *self.faults[:3],
                *self.faults[3:][-1:],
            ]
        )

    def _send(self):
        for kind in itertools.cycle(LIMITS):
            expected_before = self.expected
            fate, told = fate_of(self.node, kind, self.namespace)
            if fate in ("failed", "unanswered"):
                outcome = fate
            else:
                outcome = "right" if (kind, fate) in expected_before | self.expected else "wrong"
            with self._counting:
                self.counts[outcome] += 1
                if outcome != "right":
                    self.faults.append(f"at {time.monotonic() - self._began:.1f} s, a {kind} pod, {fate}: {told}")
            if self._stopping.wait(_PAUSE_SECONDS):
                return

    def _stop(self):
        self._stopping.set()
        self._pool.shutdown()
        print(f"\n{self}")
        for client in self._clients:
            client.result()

    def _count_failed_open(self):
        """Only the API server's own metrics show these."""
        lines = self.node.run("kubectl", "get", "--raw=/metrics").stdout.splitlines()
        families = text_string_to_metric_families("\n".join(each for each in lines if each.startswith(_FAILED_OPEN)))
        return int(sum(sample.value for family in families for sample in family.samples))
