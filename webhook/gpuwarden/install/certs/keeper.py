"""Keeps the Secret, every caBundle and this replica's certificate in step.

A CA is published before any replica serves a certificate that needs it, and stays while any replica may.
"""

import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gpuwarden.client.api import Api, ApiError
from gpuwarden.documents.source import write_atomically
from gpuwarden.install.certs.bundles import SELF_MANAGED, Bundles
from gpuwarden.install.certs.issuing import host_names, read_certificates
from gpuwarden.install.certs.secret import Contents, decoded, plan
from gpuwarden.install.certs.trust import Offer, former_authorities, is_trusted, joined, offer_of
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.replica.state import StateWriter
from gpuwarden.replica.vitals import back_within
from gpuwarden.report.log import log, log_crash, log_rarely

POLL_SECONDS = 2
# Time for every API server to load a new caBundle, before we serve a certificate that needs it.
SETTLE = timedelta(seconds=5)
# How long a former CA stays after the last sign that it is in use: time for the other replicas to follow.
LINGER = timedelta(seconds=30)
# The same where we may not list pods, as after a rollback: time for a whole rollout.
LINGER_UNSEEN = timedelta(minutes=10)
_CONFLICT = 409
# Longer than all the calls of one comparison may take.
_STUCK_SECONDS = 300


class CertificateKeeper(StateWriter):
    def __init__(
        self, api: Api, secret: str, hosts: Sequence[str], registration: str, pair_file: Path, mode: str = SELF_MANAGED
    ) -> None:
        super().__init__("certificate")
        host_names(hosts)  # fails early on a bad one
        self._namespace, _, self._name = secret.partition("/")
        self._path = f"/api/v1/namespaces/{self._namespace}/secrets/{self._name}"
        self._api, self._hosts, self._registration, self._file, self._mode = api, hosts, registration, pair_file, mode
        self._published: tuple[str, datetime] | None = None
        self._wanted = ""
        self._former_in_use: datetime | None = None
        self._serving = pair_file.read_bytes() if pair_file.exists() else b""

    def start(self) -> None:
        threading.Thread(target=self._run, name="certificate", daemon=True).start()

    def _run(self) -> None:
        while True:
            pause: float = POLL_SECONDS
            back_within(_STUCK_SECONDS)
            try:
                self._save()  # first, as a lost file must come back even while the API server is away
                self.reconcile(datetime.now(UTC))
            except ApiError as error:
                if error.status == _CONFLICT:  # another replica was first: take what it wrote
                    pause = 0.1
                else:
                    log("certificate-sync-failed", "warning", status=error.status, message=str(error))
            except Exception as error:  # renewal must outlive any one fault
                log_crash("certificate-sync-crashed", error)
            time.sleep(pause)

    def reconcile(self, now: datetime) -> None:
        """Safe to repeat, and to run in any number of replicas at once. Raises ApiError."""
        # Read before the Secret, and patched only if unchanged: so an old bundle never replaces a newer.
        bundles = Bundles(self._api, self._registration)
        if bundles.are_kept_by(self._mode, self._name):
            offer = self._renew(bundles, now) if self._mode == SELF_MANAGED else self._read(bundles, now)
            self._lead(bundles, offer, now)
        else:
            self._published = self._former_in_use = None
            if not self._serving:
                self._follow(bundles, self._read(bundles, now), now)
        self._save()

    def _renew(self, bundles: Bundles, now: datetime) -> Offer:
        secret = self._api.find(self._path) or self._create_empty()
        data = as_map(secret.get("data"))
        # Where we see the pods, the CAs of others stay out of the Secret, and go as soon as those pods have.
        wanted = plan(Contents.read(data), [] if bundles.handed_over else bundles.authorities, self._hosts, now)
        if not wanted.data.items() <= data.items():
            self._api.call("PUT", self._path, {**secret, "data": data | wanted.data})
            log(
                "certificate-written",
                expires=wanted.leaf.certificate.not_valid_after_utc,
                trusted=len(wanted.contents.trusted),
            )
        return Offer(wanted.leaf.certificate_pem + wanted.leaf.key_pem, wanted.contents.bundle)

    def _create_empty(self) -> JsonMap:
        # Unlike a POST, an apply names its object, so RBAC can confine us to this one Secret.
        empty = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self._name}}
        return self._api.call("PATCH", self._path, empty, fieldManager="gpuwarden").body

    def _read(self, bundles: Bundles, now: datetime) -> Offer:
        data = as_map(dig(self._api.find(self._path), ("data",)))
        bundle = bundles.given if self._mode == "secret" else as_text(data.get("ca.crt"))
        return offer_of(data, bundle, self._hosts, now)

    def _follow(self, bundles: Bundles, offer: Offer, now: datetime) -> None:
        """Serve the offer if it is trusted as things stand."""
        if offer.pair and bundles.trust(read_certificates(offer.pair), now):
            self._serving = offer.pair
        else:
            self._refuse(offer)

    def _lead(self, bundles: Bundles, offer: Offer, now: datetime) -> None:
        """Publish the offer's CA, and serve its certificate once that is safe."""
        if not read_certificates(decoded(offer.bundle)):
            self._follow(bundles, offer, now)
            return
        bundle = self._next_bundle(bundles, offer, now)
        if self._published is None or self._published[0] != bundle or any(each != bundle for each in bundles.texts):
            self._published = None
        bundles.publish(bundle)
        self._published = self._published or (bundle, now)
        authorities = read_certificates(decoded(bundle))
        if not is_trusted(read_certificates(offer.pair), authorities, now):
            self._refuse(offer)
            return
        if self._serving:
            waiting_helps = is_trusted(read_certificates(self._serving), authorities, now)
        else:  # other replicas can answer meanwhile, unless this is a first install or a plain restart
            waiting_helps = len(authorities) > 1 or any(each not in ("", bundle) for each in bundles.texts)
        if not waiting_helps or now - self._published[1] >= SETTLE:
            self._serving = offer.pair

    def _next_bundle(self, bundles: Bundles, offer: Offer, now: datetime) -> str:
        former = former_authorities(offer.bundle, bundles.authorities, now)
        wanted = read_certificates(decoded(offer.bundle))
        chains = [read_certificates(pair) for pair in (self._serving, offer.pair)]
        needed_here = any(is_trusted(chain, former, now) and not is_trusted(chain, wanted, now) for chain in chains)
        needed_elsewhere = bundles.handed_over and former and (offer.bundle != self._wanted or self._strangers_run())
        if needed_here or needed_elsewhere or self._former_in_use is None:
            self._former_in_use = now
        self._wanted = offer.bundle
        lingering = now - self._former_in_use < (LINGER if bundles.handed_over else LINGER_UNSEEN)
        return joined(offer.bundle, former if lingering else [])

    def _strangers_run(self) -> bool:
        """Whether a replica, even one that is ending, takes its certificate from anywhere but our Secret."""
        # The chart gives the account and the configurations one name.
        selector = f"spec.serviceAccountName={self._registration},status.phase!=Failed,status.phase!=Succeeded"
        try:
            pods = self._api.get(f"/api/v1/namespaces/{self._namespace}/pods", fieldSelector=selector)["items"]
        except ApiError as error:
            log_rarely("certificate-sync-failed", "warning", status=error.status, message=str(error))
            return True
        ours = f"--cert-secret={self._namespace}/{self._name}"
        return not all(any(ours in as_list(each.get("args")) for each in pod["spec"]["containers"]) for pod in pods)

    def _refuse(self, offer: Offer) -> None:
        source = "certificate.caBundle" if self._mode == "secret" else "its ca.crt"
        log_rarely(
            "certificate-refused",
            "error",
            secret=self._name,
            message=offer.fault or f"caBundle does not trust its certificate; {source} must hold the CA that signed it",
            effect="the last good one stays" if self._serving else "this replica waits, and the others go on",
        )

    def _write(self, *, changed: bool) -> None:
        if self._serving and not (self._file.exists() and self._file.read_bytes() == self._serving):
            write_atomically(self._file, self._serving, 0o600)
