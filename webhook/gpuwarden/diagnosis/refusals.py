"""Tells from the API server's error who refused an object."""

import re
from enum import Enum

from msgspec import Struct


class Refuser(Enum):
    """Each is the pattern of its error."""

    WEBHOOK = r'admission webhook "(?P<name>[^"]+)" denied the request:? ?'
    UNREACHABLE_WEBHOOK = r'failed calling webhook "(?P<name>[^"]+)": '
    ADMISSION_POLICY = r"ValidatingAdmissionPolicy '(?P<name>[^']+)'(?: with binding '[^']+')? denied request: "
    POD_SECURITY = r'violates PodSecurity "(?P<name>[^"]+)": '
    SERVICE_ACCOUNT = r'error looking up service account \S+ serviceaccount "(?P<name>[^"]+)" not found'
    PRIORITY_CLASS = r"no PriorityClass with name (?P<name>\S+) was found"
    RUNTIME_CLASS = r'RuntimeClass "(?P<name>[^"]+)" not found'
    FULL_QUOTA = r"exceeded quota: (?P<name>[^\s,]+), "
    DEMANDING_QUOTA = r"failed quota: (?P<name>[^\s:]+): "
    UNCOUNTED_QUOTA = r"status unknown for quota: (?P<name>[^\s,]+)"
    MISSING_QUOTA = r"(?=insufficient quota to )"
    LIMIT_RANGE = r"(?=(?:(?:maximum|minimum) \S+ usage|\S+ max limit to request ratio) per )"
    VALIDATION = r"is invalid: "


OF_QUOTAS = frozenset(
    (Refuser.FULL_QUOTA, Refuser.DEMANDING_QUOTA, Refuser.UNCOUNTED_QUOTA, Refuser.MISSING_QUOTA, Refuser.LIMIT_RANGE)
)


class Refusal(Struct, frozen=True):
    by: Refuser | None  # None for an admission plugin that we do not know
    name: str
    words: str


def read_refusal(error: str) -> Refusal | None:
    """None for an error that is no refusal, such as a timeout."""
    found = [(match, refuser) for refuser in Refuser if (match := re.search(rf"(?<![^\s\[]){refuser.value}", error))]
    if not found:
        _, forbidden, words = error.partition("is forbidden: ")
        return Refusal(None, "", words) if forbidden else None
    # The first counts, since a webhook's own words may quote any of the others.
    match, refuser = min(found, key=lambda each: each[0].start())
    return Refusal(refuser, match.groupdict().get("name", ""), error[match.end() :].strip())
