"""Tells what a person applied from what a controller made of it."""

from gpuwarden.admission.envelope import AdmissionRequest
from gpuwarden.engine import Origin
from gpuwarden.kube.kinds import BUILT_IN, WorkloadKind
from gpuwarden.kube.objects import controller_of
from gpuwarden.policy.compiled import Policy

_SERVICE_ACCOUNT = "system:serviceaccount:"
_CONTROLLER_MANAGER = "system:kube-controller-manager"  # every built-in controller, unless each has an account
_SCHEDULER = "system:kube-scheduler"
_BUILT_IN_CONTROLLERS = frozenset(
    (_CONTROLLER_MANAGER, *(_SERVICE_ACCOUNT + account for row in BUILT_IN for account in row.operator_accounts))
)


def origin_of(request: AdmissionRequest, policy: Policy) -> Origin:
    """Whether a controller or a person sent the object. The user decides, since anyone can write an owner."""
    user = request.user_info.username if request.user_info else ""
    obj = request.typed(request.object)
    if obj.get("kind") == "ResourceClaim":
        # Only the scheduler's claims come from a pod that was judged. A template may be older than the policy.
        by_controller = user == _SCHEDULER
    elif user in _BUILT_IN_CONTROLLERS:
        by_controller = True
    elif owner := controller_of(obj):
        rows = (row for row in policy.workloads.operated_as(owner) if not row.adds_gpus)
        by_controller = user in policy.controllers or any(_operates(user, row, request.namespace) for row in rows)
    else:
        # KServe tries out a copy of each object, without its labels or an owner, and stops if that is refused.
        by_controller = bool(request.dry_run) and _operates(user, policy.workloads.row_of(obj), request.namespace)
    return Origin.CONTROLLER if by_controller else Origin.API


def _operates(user: str, row: WorkloadKind, object_namespace: str | None) -> bool:
    """Whether the user is the kind's operator. Accounts in the object's namespace never are: tenants name those."""
    if not user.startswith(_SERVICE_ACCOUNT):
        return False
    namespace, _, name = user.removeprefix(_SERVICE_ACCOUNT).partition(":")
    return namespace != object_namespace and any(
        # Charts put a release's name around the account's.
        account in (f"{namespace}:{name}", f"*:{name}") or f"-{account}-" in f"-{name}-"
        for account in row.operator_accounts
    )


def is_queue_controller(request: AdmissionRequest, policy: Policy) -> bool:
    """Whether Kueue sent the request. Only the user tells, since a tenant can write Kueue's labels and gates."""
    return request.user_info is not None and request.user_info.username in policy.queue_controllers
