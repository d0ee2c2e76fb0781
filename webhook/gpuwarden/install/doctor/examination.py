"""Tests an installation from end to end. It only reads, and makes dry runs."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from gpuwarden.client.api import FORBIDDEN, Api, ApiError
from gpuwarden.install.doctor import policy, registration, replicas, trials
from gpuwarden.install.doctor.certificate import check_certificate
from gpuwarden.install.doctor.installation import Installation, Outcome
from gpuwarden.policy.compiled import Policy

Result = tuple[str, Outcome]  # with the name of its check
_PAUSE_SECONDS = 2.0


class Doctor:
    def __init__(self, api: Api, name: str, namespace: str, given: Policy | None) -> None:
        self._api, self._name, self._namespace, self._policy = api, name, namespace, given

    def examine(self) -> Iterator[Result]:
        installation = self._look()
        yield from _checks(installation)
        yield from _inventory(installation)

    def wait(self, seconds: float, waiting_on: Callable[[Result], None]) -> list[Result]:
        """The last results, once there is nothing to wait for or the time is up.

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
                waiting_on(("API server", Outcome("FAIL", str(error))))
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


def _checks(installation: Installation) -> Iterator[Result]:
    now = datetime.now(UTC)
    checks: dict[str, Callable[[Installation], Outcome | None]] = {
        "registration": registration.registration,
        "rollout": registration.rollout,
        "endpoints": registration.endpoints,
        "certificate": lambda it: Outcome(*check_certificate(it.api, it.configurations, it.service, now)),
        "policy": policy.installed_policy,
        "coverage": policy.coverage,
        "reachability": trials.reachability,
        "replicas": lambda it: replicas.replicas(it, now),
        "refusal": trials.refusal,
        "repair": trials.repair,
    }
    for name, check in checks.items():
        try:
            outcome = check(installation)
        except ApiError as error:
            outcome = _unchecked(error)
        if outcome:
            yield name, outcome
            if outcome.status == "FAIL" and name in ("registration", "reachability"):
                return


def _inventory(installation: Installation) -> list[Result]:
    try:
        return [("inventory", each) for each in policy.inventory(installation)]
    except ApiError as error:
        return [("inventory", _unchecked(error))]


def _unchecked(error: ApiError) -> Outcome:
    if error.status == FORBIDDEN:
        return Outcome("warn", f"could not be checked: {error}", "run this with more rights")
    return Outcome("FAIL", f"could not be checked: {error}", "mend the checks above, then run this again")
