"""The certificate's Secret: what a self-managed one should hold at a given time, and what any other one offers."""

import base64
from collections.abc import Sequence
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from msgspec import Struct

from gpuwarden.install.certs.certificates import (
    CLOCK_SKEW,
    LEAF_LIFE,
    Certificates,
    Pair,
    alternative_names,
    decoded,
    has_host_name,
    host_names,
    is_signed_by,
    is_valid,
    make_ca,
    make_leaf,
    pem,
    read_bundle,
    read_certificates,
    write_bundle,
)
from gpuwarden.json_values import JsonMap

RENEW_LEAF_WITHIN = LEAF_LIFE / 3
RENEW_CA_WITHIN = LEAF_LIFE * 2
# How long an old CA stays trusted, for replicas that still serve a certificate of its.
OVERLAP = timedelta(hours=1)


class Contents(Struct, frozen=True):
    """What the self-managed Secret holds. ca.crt is the signing CA, whose key is ca.key, then those being retired."""

    trusted: list[x509.Certificate]
    ca: Pair | None
    leaf: Pair | None

    @classmethod
    def read(cls, data: JsonMap) -> "Contents":
        trusted = read_bundle(data.get("ca.crt"))
        served = read_bundle(data.get("tls.crt"))
        return cls(trusted, _pair(trusted, decoded(data.get("ca.key"))), _pair(served, decoded(data.get("tls.key"))))

    @property
    def bundle(self) -> str:
        return write_bundle(self.trusted)


class Plan(Struct, frozen=True):
    """What the self-managed Secret should hold, also as its `data`."""

    contents: Contents
    leaf: Pair
    data: dict[str, str]


class OfferedCertificate(Struct, frozen=True):
    """What a Secret gives a replica to serve. `pair` is certificate and key, or empty with a `fault`."""

    pair: bytes
    bundle: str
    fault: str = ""


def plan(current: Contents, published: Sequence[Certificates], hosts: Sequence[str], now: datetime) -> Plan:
    """Renews what is due, given every caBundle in the cluster. Run on its own result, this changes nothing."""
    trusted, ca, leaf = current.trusted, current.ca, current.leaf
    if ca is None or not _lasts(ca.certificate, now, RENEW_CA_WITHIN):
        ca = make_ca(now)
        # After a deleted Secret, only the caBundle still tells what the other replicas serve.
        old = dict.fromkeys([*trusted, *(each for bundle in published for each in bundle)])
        trusted = [ca.certificate, *(each for each in old if each.not_valid_after_utc > now)]
    elif now > ca.certificate.not_valid_before_utc + CLOCK_SKEW + OVERLAP and all(
        ca.certificate in each for each in published
    ):
        trusted = [ca.certificate]
    if leaf is None or not _is_fit(leaf.certificate, ca.certificate, hosts, now):
        leaf = make_leaf(ca, hosts, now)
    contents = Contents(trusted, ca, leaf)
    files = {"ca.key": ca.key_pem, "tls.crt": leaf.certificate_pem, "tls.key": leaf.key_pem}
    return Plan(
        contents, leaf, {"ca.crt": contents.bundle, **{k: base64.b64encode(v).decode() for k, v in files.items()}}
    )


def offer_of(data: JsonMap, bundle: str, hosts: Sequence[str], now: datetime) -> OfferedCertificate:
    """The certificate in a Secret that someone else fills, or why it cannot be served."""
    certificates, key = decoded(data.get("tls.crt")), decoded(data.get("tls.key"))
    chain = read_certificates(certificates)
    if not chain:
        fault = "it is missing, or its tls.crt holds no certificate"
    elif _key_of(chain[0], key) is None:
        fault = "its tls.key is not the unencrypted key of its tls.crt"
    elif not is_valid(chain[0], now):
        fault = "its certificate has expired, or is not valid yet"
    elif unnamed := [host for host in hosts if not has_host_name(chain[0], host)]:
        fault = f"its certificate does not name {unnamed[0]}"
    else:
        return OfferedCertificate(b"".join(map(pem, chain)) + key, bundle)
    return OfferedCertificate(b"", bundle, fault)


def _pair(certificates: list[x509.Certificate], key_pem: bytes) -> Pair | None:
    key = _key_of(certificates[0], key_pem) if certificates else None
    return Pair(certificates[0], key) if isinstance(key, ec.EllipticCurvePrivateKey) else None


def _lasts(certificate: x509.Certificate, now: datetime, at_least: timedelta) -> bool:
    return certificate.not_valid_before_utc <= now <= certificate.not_valid_after_utc - at_least


def _is_fit(leaf: x509.Certificate, ca: x509.Certificate, hosts: Sequence[str], now: datetime) -> bool:
    """Whether the serving certificate can stay: it is not due for renewal, is this CA's, and names every host."""
    lasting = _lasts(leaf, now, RENEW_LEAF_WITHIN)
    return lasting and is_signed_by(leaf, [ca]) and set(host_names(hosts)) <= set(alternative_names(leaf))


def _key_of(leaf: x509.Certificate, key_pem: bytes) -> object:
    """The key, if it is unencrypted and belongs to the certificate; else None."""
    try:
        # We never sign with an RSA key, and validating one every two seconds would be slow.
        key = load_pem_private_key(key_pem, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    return key if key.public_key() == leaf.public_key() else None
