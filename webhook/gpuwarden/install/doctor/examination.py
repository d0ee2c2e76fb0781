"""Tests an installation from end to end. It only reads, and makes dry runs."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from gpuwarden.client.api import FORBIDDEN, Api, ApiError
from gpuwarden.install.doctor import checks, replicas
from gpuwarden.install.doctor.installation import CheckResult, Installation
from gpuwarden.policy.compiled import Policy

NamedResult = tuple[str, CheckResult]  # with the name of the check
_PAUSE_SECONDS = 2.0


class Doctor:
    """Runs the checks on the installation called `name`. `given` is the policy of --policy."""

    def __init__(self, api: Api, name: str, namespace: str, given: Policy | None) -> None:
        self._api, self._name, self._namespace, self._policy = api, name, namespace, given

    def examine(self) -> Iterator[NamedResult]:
        installation = self._look()
        yield from _checks(installation)
        yield from _inventory(installation)

    def wait(self, seconds: float, waiting_on: Callable[[NamedResult], None]) -> list[NamedResult]:
        """Examines until there is nothing to wait for or the time is up, and returns the last results.

        All must be well twice in a row. An API server takes up a changed registration a moment after it has stored it,
        and nothing shows which one it uses.
        """
        deadline, was_well = time.monotonic() + seconds, False
        while True:
            is_last = time.monotonic() >= deadline
            try:
                installation = self._look()
            except ApiError as error:
                if is_last or 400 <= error.status < 500:
                    raise
                was_well = False
                waiting_on(("API server", CheckResult("FAIL", str(error))))
            else:
                results = list(_checks(installation))
                unwell = next((each for each in results if each[1].is_worth_waiting_on), None)
                if is_last or (was_well and not unwell):
                    return [*results, *_inventory(installation)]
                was_well = not unwell
                if unwell:
                    waiting_on(unwell)
            time.sleep(max(0, min(_PAUSE_SECONDS, deadline - time.monotonic())))

    def _look(self) -> Installation:
        return Installation(self._api, self._name, self._namespace, self._policy)


def _checks(installation: Installation) -> Iterator[NamedResult]:
    now = datetime.now(UTC)
    by_name: dict[str, Callable[[Installation], CheckResult | None]] = {
        "registration": checks.registration,
        "rollout": checks.rollout,
        "endpoints": checks.endpoints,
        "certificate": lambda it: checks.check_certificate(it.api, it.configurations, it.service, now),
        "policy": checks.installed_policy,
        "expiry": lambda it: checks.expiry(it, now.date()),
        "coverage": checks.coverage,
        "reachability": checks.reachability,
        "replicas": lambda it: replicas.replicas(it, now),
        "refusal": checks.refusal,
        "repair": checks.repair,
    }
    for name, check in by_name.items():
        try:
            result = check(installation)
        except ApiError as error:
            result = _unchecked(error)
        if result:
            yield name, result
            if result.status == "FAIL" and name in ("registration", "reachability"):
                return


def _inventory(installation: Installation) -> list[NamedResult]:
    try:
        return [("inventory", each) for each in checks.inventory(installation)]
    except ApiError as error:
        return [("inventory", _unchecked(error))]


def _unchecked(error: ApiError) -> CheckResult:
    if error.status == FORBIDDEN:
        return CheckResult("warn", f"could not be checked: {error}", "run this with more rights")
    return CheckResult("FAIL", f"could not be checked: {error}", "mend the checks above, then run this again")
