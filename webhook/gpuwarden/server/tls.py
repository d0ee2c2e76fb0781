"""The serving certificate."""

import ssl
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.source import read_bytes


class Credentials(Struct, frozen=True):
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


def load_credentials(cert: Path, key: Path) -> Credentials:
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
    return Credentials(context, leaf.not_valid_before_utc, leaf.not_valid_after_utc)
