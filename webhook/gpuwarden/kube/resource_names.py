"""Which resource names the API server takes for extended resources."""

from gpuwarden.regex import regex

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DOMAIN = regex(rf"{_LABEL}(\.{_LABEL})*")
_NAME = regex(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_QUOTA_PREFIX = "requests."
# The name must still be valid with the prefix that a ResourceQuota gives it.
_LONGEST_DOMAIN = 253 - len(_QUOTA_PREFIX)


def is_extended_resource(name: str) -> bool:
    """Whether this is a resource that comes in whole numbers and needs a limit, which its request must equal."""
    domain, _, leaf = name.partition("/")
    if len(domain) > _LONGEST_DOMAIN or domain.endswith("kubernetes.io") or domain.startswith(_QUOTA_PREFIX):
        return False
    return bool(_NAME.fullmatch(leaf) and _DOMAIN.fullmatch(domain))
