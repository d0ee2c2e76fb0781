"""A custom rule with `subject: pod` holds for every GPU pod, whoever makes it and however it changes."""

from copy import deepcopy

import pytest

from gpuwarden.admission.decision import Loaded
from gpuwarden.documents.problems import InputError
from gpuwarden.engine import Origin, Request, evaluate
from gpuwarden.policy.loading import load_policy
from gpuwarden.server.app import create_app
from tests.support import GPU, ROOT, TODAY, compiled, custom, pod, review, workload
from tests.unit.test_custom_rules import JOB, house, ours, said

GOOD, BAD = "registry.example.org/a:1", "elsewhere.example/a:latest"
RULES = ("approved-registries", "no-latest-tag")


def of_pods(expression="false", **fields):
    return house(expression, subject="pod", **fields)


def running(image, *, debug=None, sidecars=0, **fields):
    obj = deepcopy(pod({GPU: 1}, **fields))
    obj["spec"]["containers"][0]["image"] = image
    obj["spec"]["containers"] += [{"name": f"side-{at}", "image": GOOD} for at in range(sidecars)]
    if debug:
        obj["spec"]["ephemeralContainers"] = [{"name": "debug", "image": debug}]
    return obj


def admits(policy, new, old):
    body = review(new)
    body["request"] |= {"operation": "UPDATE", "oldObject": old}
    if "ephemeralContainers" in new["spec"]:
        body["request"]["subResource"] = "ephemeralcontainers"
    client = create_app(lambda: Loaded(policy)).test_client()
    return client.post("/validate", json=body).json["response"]["allowed"]


@pytest.mark.parametrize("origin", [Origin.FILE, Origin.API, Origin.CONTROLLER])
@pytest.mark.parametrize("obj", [JOB, pod({GPU: 2})])
def test_it_judges_templates_and_pods_whoever_sends_them(obj, origin):
    def actions(expression):
        verdict = evaluate(obj, Request("ml", TODAY, origin=origin), compiled(of_pods(expression)))
        return [each.action for each in ours(verdict)]

    true = "pod.gpus == 2 && size(pod.spec.containers) == 1 && namespaceName == 'ml' && models == []"
    assert (actions(true), actions(f"!({true})")) == ([], ["deny"])


def test_it_judges_a_pod_with_a_claim_for_gpus_and_none_without():
    def claiming(name):
        return workload(pod(resourceClaims=[{"name": name, "resourceClaimTemplateName": name}]))

    assert said(claiming("gpu"), of_pods()) == ["deny"]
    assert said(claiming("nic"), of_pods()) == said(pod(), of_pods()) == []


def test_each_template_has_its_own_variables():
    steps = [{"name": f"step-{gpus}", "container": pod({GPU: gpus})["spec"]["containers"][0]} for gpus in (2, 3, 4)]
    flow = custom("argoproj.io/v1alpha1", "Workflow", {"templates": steps})
    assert said(flow, of_pods("pod.gpus == 3")) == ["deny", "deny"]


@pytest.mark.parametrize(
    ("file", "says"),
    [
        (house("pod.gpus == 1"), "add `subject: pod`"),
        (of_pods("size(pods) == 1"), "use `pod`"),
        (of_pods("totalGpus == 1"), "use `pod.gpus`"),
        (of_pods("has(object.metadata.labels)"), "test `object.kind`"),
        (of_pods(kinds=["Job"]), "whatever kind makes it"),
    ],
)
def test_what_does_not_go_with_the_subject_is_an_error(file, says):
    with pytest.raises(InputError) as raised:
        compiled(file)
    (problem,) = raised.value.problems
    assert says in problem.message


def test_a_loop_of_a_workload_rule_may_still_call_its_variable_pod():
    assert said(JOB, house("pods.all(pod, pod.count == 3)")) == []


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(
    ("old", "new", "allowed"),
    [
        (running(GOOD), running(BAD), False),
        (running(GOOD), running(GOOD, debug=BAD), False),
        (running(GOOD), running(GOOD, debug=GOOD), True),
        (running(BAD), running(BAD, annotations={"a": "b"}), True),
        (running(BAD), running(GOOD), True),
        (running(BAD), running(BAD, debug=GOOD), True),
        (running(BAD), running(BAD, debug=BAD), False),
        (running(BAD), running("another.example/b"), False),
        (running(BAD, sidecars=20), running(BAD, sidecars=20, annotations={"a": "b"}), True),
        (running(BAD, sidecars=20), running(BAD, sidecars=20, debug=BAD), False),
    ],
)
def test_an_update_may_keep_a_breach_but_not_add_one(name, old, new, allowed):
    assert admits(load_policy(ROOT / f"policies/house-rules/{name}.yaml"), new, old) == allowed


@pytest.mark.parametrize(
    "expression",
    ["pod.spec.containers.exists(c, c.name == 'logs')", "pod.spec.containers.all(c, has(c.securityContext))"],
)
def test_an_old_offender_may_change_what_the_rule_does_not_object_to(expression):
    policy = compiled(of_pods(expression))
    assert admits(policy, running(BAD), running(GOOD))
    assert admits(policy, running(GOOD, debug=BAD), running(GOOD))


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("place", [None, "driver", "executor"])
def test_the_house_rules_see_each_image_of_a_spark_application(name, place):
    spec = {"image": GOOD, "driver": {}, "executor": {"gpu": {"name": GPU, "quantity": 1}}}
    obj = custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", spec)
    policy = load_policy(ROOT / f"policies/house-rules/{name}.yaml")
    assert evaluate(obj, Request("ml", TODAY), policy).allowed
    (obj["spec"][place] if place else obj["spec"])["image"] = BAD
    assert not evaluate(obj, Request("ml", TODAY), policy).allowed
