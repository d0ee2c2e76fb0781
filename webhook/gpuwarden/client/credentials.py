"""Bearer tokens from files and exec plugins, and keeping credentials out of what others say to us."""

import math
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec import Struct

from gpuwarden.client.kubeconfig import AccessError, Cluster, User
from gpuwarden.documents.problems import InputError
from gpuwarden.documents.source import Source
from gpuwarden.regex import regex
from gpuwarden.wording import printable

_REREAD_SECONDS = 60
_RENEW_EARLY_SECONDS = 60  # a call may wait this long for its turn
_SHORTEST_SECRET = 4  # to hide less would garble ordinary words
_CONTROL_CHARACTER = regex(r"[\x00-\x08\x0a-\x1f\x7f]")
_SECRET_NAME = regex(r"(?i)(secret|token|password|passwd|key)$")
# A JSON Web Token, EKS's token, a private key, and the token in an ExecCredential.
_PLAINLY_SECRET = regex(
    r"eyJ[\w-]+\.[\w.-]+|k8s-aws-v1\.[\w-]+|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*"
    r'|(?<="token":")[^"]+|(?<="token": ")[^"]+'
)


class Credential(Struct, frozen=True):
    token: str = ""
    renew_at: float = math.inf
    certificate: str = ""  # PEM, as is the key
    key: str = ""


class Secrets:
    """The credentials that we have seen, to be hidden where a server, a proxy or a plugin repeats one."""

    def __init__(self) -> None:
        self._known: frozenset[str] = frozenset()

    def add(self, *secrets: str) -> None:
        self._known |= {each for each in secrets if len(each) >= _SHORTEST_SECRET}

    def hide(self, text: str) -> str:
        for secret in sorted(self._known, key=len, reverse=True):
            text = text.replace(secret, "[hidden]")
        return text


def clean_token(text: str, origin: str) -> str:
    """A token without what an editor or a shell puts around it."""
    token = text.strip().removeprefix("\ufeff").strip()
    if not token:
        raise AccessError(f"{origin} is empty")
    if _CONTROL_CHARACTER.search(token):
        raise AccessError(f"{origin} has a line break or a control character inside it; a token is one line")
    return token


def read_token_file(path: str, origin: str) -> Credential:
    """The token in a file, to be read again soon. An error leaves out the path, where people paste the token itself."""
    try:
        text = Source.read(path).text
    except InputError as error:
        raise AccessError(f"{origin} {error.problems[0].message}") from None
    except ValueError:
        raise AccessError(f"{origin} is not a path") from None
    return Credential(clean_token(text, origin), time.time() + _REREAD_SECONDS)


class _PluginStatus(Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


def run_plugin(user: User, cluster: Cluster, secrets: Secrets) -> Credential:
    """Runs the user's exec plugin. The kubernetes client's loader would log a failure and go on with no credential."""
    from kubernetes.config.config_exception import ConfigException
    from kubernetes.config.exec_provider import ExecProvider
    from kubernetes.config.kube_config import ConfigNode

    plugin = user.exec or {}
    arguments = plugin.get("args", [])
    settings = [(each["name"], each["value"]) for each in plugin.get("env", [])]
    settings += [*pairwise(arguments), *(each.partition("=")[::2] for each in arguments)]
    secrets.add(*(value for name, value in settings if _SECRET_NAME.search(name) and name != "get-token"))
    # Only the first word: a whole command line is sometimes written here.
    name = f"the exec plugin {Path(plugin.get('command', '').partition(' ')[0]).name}".rstrip()
    try:
        provider = ExecProvider(ConfigNode("exec", plugin), None, ConfigNode("cluster", msgspec.to_builtins(cluster)))
        status = msgspec.convert(provider.run(), _PluginStatus)
    except OSError as error:
        hint = " ".join(plugin.get("installHint", "").split())
        raise AccessError(printable(f"{name} cannot be run: {error.strerror}. {hint}".rstrip(". "))) from None
    except (ConfigException, msgspec.ValidationError) as error:
        words = " ".join(_PLAINLY_SECRET.sub("[hidden]", secrets.hide(str(error))).removeprefix("exec: ").split())
        raise AccessError(printable(f"{name} failed: {words}")) from None
    except Exception:  # odd output; or any failure at a terminal, where the plugin has written its own words
        raise AccessError(f"{name} failed") from None
    certificate, key = status.client_certificate_data or "", status.client_key_data or ""
    if bool(certificate) != bool(key) or not (status.token or key):
        raise AccessError(f"{name} gave neither a token nor a certificate with its key")
    if not status.token:
        return Credential(certificate=certificate, key=key)
    expiry = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
    return Credential(
        clean_token(status.token, f"the token of {name}"), expiry - _RENEW_EARLY_SECONDS, certificate, key
    )
