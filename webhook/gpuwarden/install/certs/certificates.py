"""Makes a CA and serving certificates, reads them, and tells whether the API server would accept one."""

import base64
import ipaddress
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from msgspec import Struct

from gpuwarden.documents.problems import UserError
from gpuwarden.documents.source import write_atomically
from gpuwarden.json_values import as_text
from gpuwarden.regex import regex
from gpuwarden.wording import quote

CA_LIFE = timedelta(days=3650)
LEAF_LIFE = timedelta(days=365)
CLOCK_SKEW = timedelta(hours=1)
_DNS_NAME = regex(r"(\*\.)?([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}")

Certificates = Sequence[x509.Certificate]


class Pair(Struct, frozen=True):
    """A certificate and its private key."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def certificate_pem(self) -> bytes:
        return pem(self.certificate)

    @property
    def key_pem(self) -> bytes:
        form = serialization.PrivateFormat.PKCS8
        return self.key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def make_ca(now: datetime, life: timedelta = CA_LIFE) -> Pair:
    builder, key = _unsigned(f"gpuwarden CA {os.urandom(4).hex()}", None, now, life)
    return Pair(builder.sign(key, hashes.SHA256()), key)


def make_leaf(ca: Pair, hosts: Sequence[str], now: datetime, life: timedelta = LEAF_LIFE) -> Pair:
    builder, key = _unsigned("gpuwarden", ca, now, life)
    builder = builder.add_extension(x509.SubjectAlternativeName(host_names(hosts)), critical=False)
    builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    return Pair(builder.sign(ca.key, hashes.SHA256()), key)


def write_certificates(
    folder: Path, hosts: Sequence[str], *, days: int = LEAF_LIFE.days, overwrite: bool = False
) -> None:
    """Writes ca.crt, tls.crt and tls.key. The CA's key is dropped, so that nothing else can be signed with it."""
    now, life = datetime.now(UTC), timedelta(days=days)
    ca = make_ca(now, life)
    leaf = make_leaf(ca, hosts, now, life)
    files = {"ca.crt": ca.certificate_pem, "tls.crt": leaf.certificate_pem, "tls.key": leaf.key_pem}
    if not overwrite and (present := [name for name in files if os.path.lexists(folder / name)]):
        raise UserError(f"{folder} already holds {', '.join(present)}; pass --force to replace them")
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        write_atomically(folder / name, data, 0o600 if name == "tls.key" else 0o644)


def read_certificates(data: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(data)
    except ValueError:
        return []


def pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def decoded(text: object) -> bytes:
    """The bytes of a base64 text; none if it is anything else."""
    try:
        return base64.b64decode(as_text(text))
    except ValueError:
        return b""


def read_bundle(text: object) -> list[x509.Certificate]:
    """The certificates in a caBundle or in a Secret's value, which are PEM in base64."""
    return read_certificates(decoded(text))


def write_bundle(certificates: Certificates) -> str:
    return base64.b64encode(b"".join(map(pem, certificates))).decode()


def is_trusted(chain: Certificates, authorities: Certificates, now: datetime) -> bool:
    """Whether the authorities vouch for the first certificate of the chain, whose others may be in any order."""
    vouching = [each for each in authorities if is_valid(each, now)]
    waiting = [each for each in chain[1:] if is_valid(each, now)]
    while reached := [each for each in waiting if is_signed_by(each, vouching)]:
        vouching += reached
        waiting = [each for each in waiting if each not in reached]
    return bool(chain) and is_signed_by(chain[0], vouching)


def is_signed_by(leaf: x509.Certificate, authorities: Certificates) -> bool:
    """Whether one of the authorities signed it, or is this very certificate."""
    for authority in authorities:
        try:
            leaf.verify_directly_issued_by(authority)
        except (ValueError, TypeError, InvalidSignature):
            continue
        return True
    return leaf in authorities


def is_valid(certificate: x509.Certificate, now: datetime) -> bool:
    return certificate.not_valid_before_utc <= now <= certificate.not_valid_after_utc


def alternative_names(leaf: x509.Certificate) -> list[x509.GeneralName]:
    try:
        return list(leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
    except x509.ExtensionNotFound:
        return []


def has_host_name(leaf: x509.Certificate, host: str) -> bool:
    wildcard = f"*.{host.partition('.')[2]}"
    return any(str(each.value).lower() in (host, wildcard) for each in alternative_names(leaf))


def host_names(hosts: Sequence[str]) -> list[x509.GeneralName]:
    """The hosts as a certificate names them. Raises UserError for one that is no DNS name or IP address."""
    names: list[x509.GeneralName] = []
    for host in hosts:
        try:
            names.append(x509.IPAddress(ipaddress.ip_address(host)))
        except ValueError:
            if not _DNS_NAME.fullmatch(host):
                raise UserError(
                    f"{quote(host)} is no host name or IP address; give it without scheme or port"
                ) from None
            names.append(x509.DNSName(host))
    return names


def _unsigned(
    name: str, issuer: Pair | None, now: datetime, life: timedelta
) -> tuple[x509.CertificateBuilder, ec.EllipticCurvePrivateKey]:
    """A new key, and its certificate ready to be signed. With no issuer it is a CA's."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    is_ca = issuer is None
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        encipher_only=False,
        decipher_only=False,
    )
    signer = (issuer.key if issuer else key).public_key()
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.certificate.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + life)
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer), critical=False)
    )
    return builder, key
