"""Keeps the Secret, every caBundle and this replica's certificate in step.

A CA is published before any replica serves a certificate that needs it, and stays while any replica may.
"""

import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from gpuwarden.client.api import CONFLICT, Api, ApiError
from gpuwarden.documents.source import write_atomically
from gpuwarden.install.certs.certificates import (
    Certificates,
    host_names,
    is_trusted,
    read_bundle,
    read_certificates,
    write_bundle,
)
from gpuwarden.install.certs.secret import Contents, OfferedCertificate, offer_of, plan
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, SECRET_ANNOTATION, configuration_path
from gpuwarden.replica.state import StateWriter
from gpuwarden.replica.vitals import back_within
from gpuwarden.report.log import log, log_crash, log_rarely

SELF_MANAGED = "self-managed"
# The chart's _certificate.tpl writes these, and says what they mean.
_MODE = "gpuwarden.io/certificate-mode"
_KEEPER = "gpuwarden.io/ca-keeper"
_GIVEN_BUNDLE = "gpuwarden.io/ca-bundle"
_MANAGER = "gpuwarden"
POLL_SECONDS = 2
# Time for every API server to load a new caBundle, before we serve a certificate that needs it.
SETTLE = timedelta(seconds=5)
# How long a former CA stays after the last sign that it is in use: time for the other replicas to follow.
LINGER = timedelta(seconds=30)
# How long it stays if we may not list pods, as after a rollback: time for a whole rollout.
LINGER_UNSEEN = timedelta(minutes=10)
# Longer than all the calls of one `reconcile` may take.
_STUCK_SECONDS = 300


class CaBundles:
    """The caBundles of our two webhook configurations at one moment, and what the chart's annotations say of them.

    A write fails with a conflict if the configuration has changed since.
    """

    def __init__(self, api: Api, registration: str) -> None:
        self._api = api
        paths = (configuration_path(phase, registration) for phase in CONFIGURATION_KINDS)
        self._configurations = {path: found for path in paths if (found := api.find(path))}
        self._annotations = [as_map(each["metadata"].get("annotations")) for each in self._configurations.values()]
        hooks = [hook for each in self._configurations.values() for hook in as_list(each.get("webhooks"))]
        self.texts = list(dict.fromkeys(as_text(hook["clientConfig"].get("caBundle")) for hook in hooks))
        self.authorities = [read_bundle(text) for text in self.texts]
        # Whether the chart has left caBundle to the replicas in every mode, and lets them list their pods.
        self.handed_over = any(each.get(_KEEPER) == "replicas" for each in self._annotations)
        self.given = next((as_text(each.get(_GIVEN_BUNDLE)) for each in self._annotations), "")

    def are_kept_by(self, mode: str, secret_name: str) -> bool:
        """Whether replicas with this mode and Secret write caBundle. If a rollout changes either, the old ones stop."""
        if mode == SELF_MANAGED:
            return all(each.get(_MODE, SELF_MANAGED) == SELF_MANAGED for each in self._annotations)
        ours = {_KEEPER: "replicas", _MODE: mode, SECRET_ANNOTATION: secret_name}
        return all(ours.items() <= each.items() for each in self._annotations)

    def trust(self, chain: Certificates, now: datetime) -> bool:
        return all(is_trusted(chain, each, now) for each in self.authorities)

    def publish(self, bundle: str) -> None:
        for path, configuration in self._configurations.items():
            changes: list[JsonMap] = [
                {"op": "add", "path": f"/webhooks/{at}/clientConfig/caBundle", "value": bundle}
                for at, hook in enumerate(as_list(configuration.get("webhooks")))
                if hook["clientConfig"].get("caBundle") != bundle
            ]
            written = configuration
            if changes:
                written = self._patch(path, configuration, changes)
                log("ca-bundle-written", configuration=configuration["kind"])
            if self.handed_over:
                self._disown(path, written)

    def _disown(self, path: str, configuration: JsonMap) -> None:
        """Gives up our ownership of caBundle, with which a server-side apply of an older one would conflict."""
        managers = as_list(configuration["metadata"].get("managedFields"))
        others = [each for each in managers if each.get("manager") != _MANAGER]
        if others and others != managers:
            self._patch(path, configuration, [{"op": "replace", "path": "/metadata/managedFields", "value": others}])

    def _patch(self, path: str, configuration: JsonMap, changes: list[JsonMap]) -> JsonMap:
        version = configuration["metadata"]["resourceVersion"]
        unchanged = {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
        return self._api.call("PATCH", path, [unchanged, *changes], fieldManager=_MANAGER).body


class CertificateKeeper(StateWriter):
    """Writes the certificate that this replica may serve to `pair_file`. `secret` is NAMESPACE/NAME."""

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
                if error.status == CONFLICT:  # another replica was first: take what it wrote
                    pause = 0.1
                else:
                    log("certificate-sync-failed", "warning", status=error.status, message=str(error))
            except Exception as error:  # renewal must outlive any one fault
                log_crash("certificate-sync-crashed", error)
            time.sleep(pause)

    def reconcile(self, now: datetime) -> None:
        """Brings all into step. Safe to repeat, and to run in any number of replicas at once. Raises ApiError."""
        # Read before the Secret, and patched only if unchanged: so an old bundle never replaces a newer.
        bundles = CaBundles(self._api, self._registration)
        if bundles.are_kept_by(self._mode, self._name):
            offer = self._renew(bundles, now) if self._mode == SELF_MANAGED else self._read(bundles, now)
            self._lead(bundles, offer, now)
        else:
            self._published = self._former_in_use = None
            if not self._serving:
                self._follow(bundles, self._read(bundles, now), now)
        self._save()

    def _renew(self, bundles: CaBundles, now: datetime) -> OfferedCertificate:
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
        return OfferedCertificate(wanted.leaf.certificate_pem + wanted.leaf.key_pem, wanted.contents.bundle)

    def _create_empty(self) -> JsonMap:
        # Unlike a POST, an apply names its object, so RBAC can confine us to this one Secret.
        empty = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self._name}}
        return self._api.call("PATCH", self._path, empty, fieldManager=_MANAGER).body

    def _read(self, bundles: CaBundles, now: datetime) -> OfferedCertificate:
        data = as_map(dig(self._api.find(self._path), ("data",)))
        bundle = bundles.given if self._mode == "secret" else as_text(data.get("ca.crt"))
        return offer_of(data, bundle, self._hosts, now)

    def _follow(self, bundles: CaBundles, offer: OfferedCertificate, now: datetime) -> None:
        """Serves the Secret's certificate if every caBundle already trusts it. Writes no caBundle."""
        if offer.pair and bundles.trust(read_certificates(offer.pair), now):
            self._serving = offer.pair
        else:
            self._refuse(offer)

    def _lead(self, bundles: CaBundles, offer: OfferedCertificate, now: datetime) -> None:
        """Publishes the offer's CA, and serves its certificate once that is safe."""
        if not read_bundle(offer.bundle):
            self._follow(bundles, offer, now)
            return
        bundle = self._next_bundle(bundles, offer, now)
        if self._published is None or self._published[0] != bundle or any(each != bundle for each in bundles.texts):
            self._published = None
        bundles.publish(bundle)
        self._published = self._published or (bundle, now)
        authorities = read_bundle(bundle)
        if not is_trusted(read_certificates(offer.pair), authorities, now):
            self._refuse(offer)
            return
        if self._serving:
            waiting_helps = is_trusted(read_certificates(self._serving), authorities, now)
        else:  # other replicas can answer meanwhile, unless this is a first install or a plain restart
            waiting_helps = len(authorities) > 1 or any(each not in ("", bundle) for each in bundles.texts)
        if not waiting_helps or now - self._published[1] >= SETTLE:
            self._serving = offer.pair

    def _next_bundle(self, bundles: CaBundles, offer: OfferedCertificate, now: datetime) -> str:
        """The caBundle to publish: the offer's, and the former CAs until a while after their last use."""
        former = former_authorities(offer.bundle, bundles.authorities, now)
        wanted = read_bundle(offer.bundle)
        chains = [read_certificates(pair) for pair in (self._serving, offer.pair)]
        needed_here = any(is_trusted(chain, former, now) and not is_trusted(chain, wanted, now) for chain in chains)
        needed_elsewhere = (
            bundles.handed_over and former and (offer.bundle != self._wanted or self._other_secret_in_use())
        )
        if needed_here or needed_elsewhere or self._former_in_use is None:
            self._former_in_use = now
        self._wanted = offer.bundle
        lingering = now - self._former_in_use < (LINGER if bundles.handed_over else LINGER_UNSEEN)
        return joined(offer.bundle, former if lingering else [])

    def _other_secret_in_use(self) -> bool:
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

    def _refuse(self, offer: OfferedCertificate) -> None:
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


def former_authorities(wanted: str, published: Sequence[Certificates], now: datetime) -> list[x509.Certificate]:
    """The CAs that are published and no longer wanted, in an order on which all replicas agree."""
    current = read_bundle(wanted)
    everyone = dict.fromkeys(each for bundle in published for each in bundle)
    return [each for each in everyone if each not in current and each.not_valid_after_utc > now]


def joined(wanted: str, former: Certificates) -> str:
    """The caBundle of both. With no former CA it is `wanted` byte for byte, so that Helm finds what it gave."""
    return write_bundle([*read_bundle(wanted), *former]) if former else wanted
