"""Whether the API server would accept a certificate, and the caBundle under which it accepts old and new."""

import base64
from collections.abc import Sequence
from datetime import datetime

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from msgspec import Struct

from gpuwarden.install.certs.issuing import pem, read_certificates
from gpuwarden.install.certs.secret import decoded, is_signed_by
from gpuwarden.json_values import JsonMap

Certificates = Sequence[x509.Certificate]


class Offer(Struct, frozen=True):
    """What a Secret gives a replica to serve. `pair` is certificate and key, or empty with a `fault`."""

    pair: bytes
    bundle: str
    fault: str = ""


def offer_of(data: JsonMap, bundle: str, hosts: Sequence[str], now: datetime) -> Offer:
    """The offer of a Secret that someone else fills."""
    certificates, key = decoded(data.get("tls.crt")), decoded(data.get("tls.key"))
    chain = read_certificates(certificates)
    if not chain:
        fault = "it is missing, or its tls.crt holds no certificate"
    elif not _is_key_of(chain[0], key):
        fault = "its tls.key is not the unencrypted key of its tls.crt"
    elif not _is_valid(chain[0], now):
        fault = "its certificate has expired, or is not valid yet"
    elif unnamed := [host for host in hosts if not names(chain[0], host)]:
        fault = f"its certificate does not name {unnamed[0]}"
    else:
        return Offer(b"".join(map(pem, chain)) + key, bundle)
    return Offer(b"", bundle, fault)


def names(leaf: x509.Certificate, host: str) -> bool:
    try:
        alternatives = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return False
    wildcard = f"*.{host.partition('.')[2]}"
    return any(str(each.value).lower() in (host, wildcard) for each in alternatives)


def is_trusted(chain: Certificates, authorities: Certificates, now: datetime) -> bool:
    """`chain` is a certificate followed by its intermediates, in any order."""
    vouching = [each for each in authorities if _is_valid(each, now)]
    waiting = [each for each in chain[1:] if _is_valid(each, now)]
    while reached := [each for each in waiting if is_signed_by(each, vouching)]:
        vouching += reached
        waiting = [each for each in waiting if each not in reached]
    return bool(chain) and is_signed_by(chain[0], vouching)


def former_authorities(wanted: str, published: Sequence[Certificates], now: datetime) -> list[x509.Certificate]:
    """Those that are published and no longer wanted, in an order on which all replicas agree."""
    current = read_certificates(decoded(wanted))
    everyone = dict.fromkeys(each for bundle in published for each in bundle)
    return [each for each in everyone if each not in current and each.not_valid_after_utc > now]


def joined(wanted: str, former: Certificates) -> str:
    """Alone, `wanted` stays byte for byte, so that Helm finds the caBundle that it was given."""
    if not former:
        return wanted
    return base64.b64encode(b"".join(map(pem, [*read_certificates(decoded(wanted)), *former]))).decode()


def _is_valid(certificate: x509.Certificate, now: datetime) -> bool:
    return certificate.not_valid_before_utc <= now <= certificate.not_valid_after_utc


def _is_key_of(leaf: x509.Certificate, key_pem: bytes) -> bool:
    try:
        # It is only compared here, every two seconds, and validating an RSA key is slow.
        key = load_pem_private_key(key_pem, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return False
    return key.public_key() == leaf.public_key()
