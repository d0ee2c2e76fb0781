"""What a person applied is told from what a controller made by who sends it, never by the object alone."""

import json

import pytest

from gpuwarden.admission.decision import Loaded, decide
from gpuwarden.admission.envelope import read_request
from tests.support import GPU, compiled, custom, pod, review, workload

POLICY = compiled(rules={"max-gpus": {"perWorkload": 1}}, controllers=["system:serviceaccount:own:*"])
ACCOUNT = "system:serviceaccount:"
WORKFLOW = "argoproj.io/v1alpha1/Workflow"
JOB_SET = "jobset.x-k8s.io/v1alpha2/JobSet"


def allowed(user, owner=JOB_SET, *, owned=True):
    api_version, _, kind = owner.rpartition("/")
    job = workload(pod({GPU: 1}), "Job", parallelism=2)
    job["metadata"]["ownerReferences"] = [
        {"apiVersion": api_version, "kind": kind, "name": "s", "uid": "1", "controller": owned}
    ]
    request = read_request(json.dumps(review(job, namespace="team", userInfo={"username": user})).encode())
    return decide("validate", request, Loaded(POLICY))[0].allowed


@pytest.mark.parametrize(
    ("account", "owner"),
    [
        ("kube-system:cronjob-controller", "batch/v1/CronJob"),
        ("jobset-system:jobset-controller-manager", JOB_SET),
        ("ray:prod-kuberay-operator", "ray.io/v1/RayJob"),
        ("knative-serving:controller", "serving.knative.dev/v1/Revision"),
        ("lws-system:lws-controller-manager", "v1/Pod"),
        ("argo:argo", WORKFLOW),
        ("appwrapper-system:appwrapper-controller-manager", "workload.codeflare.dev/v1beta2/AppWrapper"),
        ("grove:grove-operator", "grove.io/v1alpha1/PodClique"),
        ("own:anything", "example.com/v1/Anything"),
    ],
)
def test_what_a_controller_makes_is_not_judged_again(account, owner):
    assert allowed(ACCOUNT + account, owner)


@pytest.mark.parametrize(
    ("account", "owner"),
    [
        ("aibrix-system:aibrix-controller-manager", "orchestration.aibrix.ai/v1alpha1/KVCache"),
        ("nim-operator:k8s-nim-operator", "apps.nvidia.com/v1alpha1/NIMService"),  # it may have added the GPUs
        ("volcano-system:volcano-controllers", "flow.volcano.sh/v1alpha1/JobFlow"),
        ("argo:argo", JOB_SET),
    ],
)
def test_what_an_operator_makes_for_a_kind_that_was_not_judged_is_judged(account, owner):
    assert not allowed(ACCOUNT + account, owner)


@pytest.mark.parametrize(
    ("account", "dry_run", "expected"),
    [
        ("kserve:llmisvc-controller-manager", True, True),
        ("kserve:llmisvc-controller-manager", False, False),
        ("team:llmisvc-controller-manager", True, False),
    ],
)
def test_an_operator_may_try_out_an_ownerless_copy_of_its_own_kind(account, dry_run, expected):
    spec = {"replicas": 2, "template": pod({GPU: 1})["spec"]}
    obj = custom("serving.kserve.io/v1alpha2", "LLMInferenceService", spec)
    sent = review(obj, namespace="team", userInfo={"username": ACCOUNT + account}, dryRun=dry_run)
    assert decide("validate", read_request(json.dumps(sent).encode()), Loaded(POLICY))[0].allowed is expected


@pytest.mark.parametrize(
    "user",
    [
        "alice",
        ACCOUNT + "team:jobset-controller-manager",
        ACCOUNT + "argocd:argocd-application-controller",
        ACCOUNT + "flux-system:helm-controller",
        ACCOUNT + "ci:controller",
    ],
)
def test_an_invented_owner_gets_nobody_else_round_a_rule(user):
    assert not allowed(user)


def test_an_operators_object_with_no_controlling_owner_is_judged():
    assert not allowed(ACCOUNT + "argo:argo", WORKFLOW, owned=False)
