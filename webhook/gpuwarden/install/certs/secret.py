"""What the self-managed Secret holds, and what it should hold at a given time."""

import base64
from collections.abc import Sequence
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from msgspec import Struct

from gpuwarden.install.certs.issuing import (
    CLOCK_SKEW,
    LEAF_LIFE,
    Pair,
    host_names,
    make_ca,
    make_leaf,
    pem,
    read_certificates,
)
from gpuwarden.json_values import JsonMap, as_text

RENEW_LEAF_WITHIN = LEAF_LIFE / 3
RENEW_CA_WITHIN = LEAF_LIFE * 2
# How long an old CA stays trusted, for replicas that still serve a certificate of its.
OVERLAP = timedelta(hours=1)


class Contents(Struct, frozen=True):
    """ca.crt is the signing CA followed by those being retired; ca.key belongs to the first."""

    trusted: list[x509.Certificate]
    ca: Pair | None
    leaf: Pair | None

    @classmethod
    def read(cls, data: JsonMap) -> "Contents":
        trusted = read_certificates(decoded(data.get("ca.crt")))
        served = read_certificates(decoded(data.get("tls.crt")))
        return cls(trusted, _pair(trusted, decoded(data.get("ca.key"))), _pair(served, decoded(data.get("tls.key"))))

    @property
    def bundle(self) -> str:
        return base64.b64encode(b"".join(map(pem, self.trusted))).decode()


class Plan(Struct, frozen=True):
    contents: Contents
    leaf: Pair
    data: dict[str, str]


def decoded(text: object) -> bytes:
    try:
        return base64.b64decode(as_text(text))
    except ValueError:
        return b""


def _pair(certificates: list[x509.Certificate], key_pem: bytes) -> Pair | None:
    try:
        key = load_pem_private_key(key_pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    if (
        certificates
        and isinstance(key, ec.EllipticCurvePrivateKey)
        and key.public_key() == certificates[0].public_key()
    ):
        return Pair(certificates[0], key)
    return None


def is_signed_by(leaf: x509.Certificate, authorities: Sequence[x509.Certificate]) -> bool:
    for authority in authorities:
        try:
            leaf.verify_directly_issued_by(authority)
        except (ValueError, TypeError, InvalidSignature):
            continue
        return True
    return leaf in authorities


def plan(current: Contents, published: Sequence[list[x509.Certificate]], hosts: Sequence[str], now: datetime) -> Plan:
    """`published` is every caBundle in the cluster. Run on its own result, this changes nothing."""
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


def _lasts(certificate: x509.Certificate, now: datetime, at_least: timedelta) -> bool:
    return certificate.not_valid_before_utc <= now <= certificate.not_valid_after_utc - at_least


def _is_fit(leaf: x509.Certificate, ca: x509.Certificate, hosts: Sequence[str], now: datetime) -> bool:
    try:
        names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return False
    lasting = _lasts(leaf, now, RENEW_LEAF_WITHIN)
    return lasting and is_signed_by(leaf, [ca]) and set(host_names(hosts)) <= set(names)
