"""Keeps the policy, the cluster facts and the certificate current, and the last good ones in force."""

import contextlib
import ssl
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.admission.decision import Loaded, RefuseIn
from gpuwarden.cluster.facts.files import build_snapshot, read_cluster_files
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.cluster.facts.table import WATCHED_KINDS
from gpuwarden.dates import utc_today
from gpuwarden.documents.folders import stamps
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.source import read_bytes
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.digests import meaning_digest, text_digest
from gpuwarden.policy.files import Enforcement
from gpuwarden.policy.loading import compile_policy, read_node_list, read_sources
from gpuwarden.replica.live_facts import LiveFacts
from gpuwarden.replica.live_policy import LivePolicy, PolicyVersion
from gpuwarden.replica.state import StateFolder

T = TypeVar("T")
# Files that failed are tried again even if unchanged: descriptors come free, and a certificate becomes valid.
_RETRY_POLLS = 5


class ServingCertificate(Struct, frozen=True):
    context: ssl.SSLContext
    begins: datetime
    expires: datetime

    @property
    def fault(self) -> str | None:
        """Why a client would refuse the certificate now."""
        now = datetime.now(UTC)
        if now < self.begins:
            return f"is not valid until {self.begins:%Y-%m-%d %H:%M:%S} UTC"
        return f"expired on {self.expires:%Y-%m-%d %H:%M:%S} UTC" if now > self.expires else None


class Inputs(Struct, frozen=True):
    """Where `serve` was told to find its policy, its facts and its certificate."""

    policies: Sequence[str]
    nodes: str | None
    enforcement: Enforcement | None
    tls_cert: Path
    tls_key: Path
    state: StateFolder
    watch_cluster: bool
    cluster_paths: Sequence[str] = ()
    policy_configmap: str | None = None
    refuse_in: RefuseIn = "both"


class WatchedFiles(Generic[T]):
    """A value made from files. A change is loaded once two polls have seen it, as a file may be half written."""

    def __init__(self, paths: Sequence[str | Path], load: Callable[[], T]) -> None:
        self._paths, self._load = paths, load
        self._seen = self._tried = stamps(self._paths)
        self._polls = 0
        self.value = load()
        self.error: Exception | None = None

    def poll(self) -> bool:
        """Loads the files if they have changed, and says whether there is anything new in `value` or `error`."""
        previous, self._seen = self._seen, stamps(self._paths)
        self._polls += 1
        retry = self.error is not None and self._polls % _RETRY_POLLS == 0
        changed = self._seen != self._tried
        if not (changed or retry) or self._seen != previous:
            return False
        try:
            value = self._load()
            if stamps(self._paths) != self._seen:
                return False
            self.value, self.error = value, None
        except Exception as error:  # whatever it is, the last good value stays
            self.error = error
        self._tried = self._seen
        return changed or self.error is None

    def start_over(self, paths: Sequence[str | Path]) -> None:
        """Loads at once, and watches these paths from now on."""
        self._paths = paths
        self._seen = self._tried = stamps(self._paths)
        try:
            self.value, self.error = self._load(), None
        except Exception as error:  # whatever it is, the last good value stays
            self.error = error


class Reloader:
    """Holds what is in force, and loads it again when polled. Raises InputError if the files are bad at the start."""

    loaded: Loaded
    meaning: str  # the digest of what its policy says

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        mounted = next(iter(inputs.policies), None)
        self.configmap = LivePolicy(inputs.state, inputs.policy_configmap, mounted) if inputs.policy_configmap else None
        # The files of --policy, --nodes and --cluster change together, under one digest.
        self.policy = WatchedFiles(self._paths(), lambda: self._load(self._wanted))
        self._has_had_good_version = False
        self.tls: WatchedFiles[ServingCertificate] | None = None
        self._live = [LiveFacts(inputs.state, kind) for kind in WATCHED_KINDS if inputs.watch_cluster]
        self._poll_live()
        self._put_in_force()

    @property
    def may_be_behind(self) -> bool:
        """Whether the ConfigMap has been broken since the start. Other replicas may then have a later good policy."""
        broken = self._wanted is not None and self._wanted.exists and self.policy.error is not None
        return broken and not self._has_had_good_version

    @property
    def knows_cluster(self) -> bool:
        """Whether each watched kind is fresh, or has been found to be forbidden or not installed."""
        return self.inputs.watch_cluster and all(each.settled for each in self._live)

    def load_tls(self) -> WatchedFiles[ServingCertificate]:
        if self.tls is None:
            self.tls = WatchedFiles([self.inputs.tls_cert, self.inputs.tls_key], self._load_certificate)
        return self.tls

    def _load_certificate(self) -> ServingCertificate:
        new = _read_certificate(self.inputs.tls_cert, self.inputs.tls_key)
        if (fault := new.fault) and self.tls and not self.tls.value.fault:
            raise InputError(Problem(str(self.inputs.tls_cert), None, fault))
        return new

    def poll(self) -> dict[str, Exception | None]:
        """Loads all that has changed. Returns the error, or None, for "policy" and "tls" if they did."""
        from_configmap = self.poll_configmap()
        changes = {
            name: watched.error
            for name, watched in (("policy", self.policy), ("tls", self.load_tls()))
            if watched.poll()
        }
        changed = self._poll_live()
        if "policy" in changes:
            self._put_in_force()
        elif changed:
            self.loaded = self._with_live(self.loaded, changed)
        _index_pools(self.loaded.policy, self.loaded.cluster)  # a policy may have lapsed since the last poll
        return from_configmap | changes

    def poll_configmap(self) -> dict[str, Exception | None]:
        """As `poll`, for the watched ConfigMap alone. That is never half written, so it is loaded at first sight."""
        if not (self.configmap and self.configmap.poll()):
            return {}
        before = self.policy.value.digest, self.policy.error
        self.policy.start_over(self._paths())
        if self.policy.error is None:
            self._has_had_good_version = True
        elif self.configmap.state and (good := self.configmap.state.last_good):
            with contextlib.suppress(InputError):
                self.policy.value, self._has_had_good_version = self._load(good), True
        self._put_in_force()
        return {} if before == (self.policy.value.digest, self.policy.error) else {"policy": self.policy.error}

    @property
    def _wanted(self) -> PolicyVersion | None:
        return self.configmap.wanted if self.configmap else None

    def _paths(self) -> list[str]:
        policies = () if self._wanted else self.inputs.policies
        return [*policies, *filter(None, [self.inputs.nodes]), *self.inputs.cluster_paths]

    def _put_in_force(self) -> None:
        meaning = meaning_digest(self.policy.value.policy)
        self.loaded, self.meaning = self._with_live(self.policy.value, self._live), meaning

    def _load(self, version: PolicyVersion | None) -> Loaded:
        """Loads the policy from this version of the ConfigMap, or else from --policy, with --nodes and --cluster."""
        inputs = self.inputs
        sources = self.configmap.sources(version) if self.configmap and version else read_sources(inputs.policies)
        nodes = read_node_list(inputs.nodes) if inputs.nodes else None
        policy = compile_policy(sources, nodes, inputs.enforcement)
        cluster_files = list(read_cluster_files(inputs.cluster_paths))
        cluster = build_snapshot(cluster_files, inputs.cluster_paths)
        return Loaded(
            policy, text_digest([*sources, nodes, *(each.source for each in cluster_files)]), cluster, inputs.refuse_in
        )

    def _poll_live(self) -> list[LiveFacts]:
        """Polls each watched kind, and returns those that have changed."""
        return [each for each in self._live if each.poll()]

    def _with_live(self, loaded: Loaded, changed: Sequence[LiveFacts]) -> Loaded:
        """Puts in the changed facts. The rest stay the same objects, so the inventory is rebuilt only for new pools."""
        cluster, from_files = loaded.cluster, self.policy.value.cluster
        for live in changed:
            cluster = cluster.with_facts(live.kind, from_files.with_newer(live.kind, live.facts).of(live.kind))
        _index_pools(loaded.policy, cluster)
        return replace(loaded, cluster=cluster)


def _index_pools(policy: Policy, cluster: ClusterSnapshot) -> None:
    """Builds the inventory of the policy that is in force today, so that no review waits for it."""
    policy.on(utc_today()).inventory_in(cluster)


def describe_failure(error: Exception) -> list[str]:
    return [str(problem) for problem in error.problems[:20]] if isinstance(error, InputError) else [repr(error)]


def _read_certificate(cert: Path, key: Path) -> ServingCertificate:
    from cryptography import x509

    try:
        leaf = x509.load_pem_x509_certificates(read_bytes(cert))[0]
    except ValueError:
        raise InputError(Problem(str(cert), None, "holds no PEM certificate")) from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise InputError(Problem(str(key), None, f"is not the unencrypted PEM key of {cert}")) from None
    except OSError as error:
        raise InputError(Problem(str(key), None, f"cannot be read: {error.strerror}")) from None
    return ServingCertificate(context, leaf.not_valid_before_utc, leaf.not_valid_after_utc)
