"""What custom rules cost the webhook."""

import json

from benchmarks import servers, workload
from benchmarks.measure import Row, in_turns
from benchmarks.webhook import TEMPLATES

EACH_CONTAINER = "pods.all(p, (p.spec.containers + p.spec.?initContainers.orValue([])).all(c, {}))".format
RULES = {
    "team-label": "'team' in object.metadata.?labels.orValue({})",
    "commit": "object.metadata.?annotations[?'example.com/commit'].hasValue()",
    "name": "object.metadata.name.matches('^job-')",
    "size": "totalGpus <= 64 || pods.all(p, p.count == 1 && p.gpus <= 64)",
    "namespace": "namespaceName.startsWith('team-')",
    "priority": "pods.all(p, p.spec.?priorityClassName.orValue('low') in ['low', 'high'])",
    "host-path": "pods.all(p, p.spec.?volumes.orValue([]).all(v, !has(v.hostPath)))",
    "registry": EACH_CONTAINER("c.image.startsWith('models/')"),
    "tag": EACH_CONTAINER("c.image.contains(':') && !c.image.endsWith(':latest')"),
    "memory": EACH_CONTAINER("quantity(c.resources.limits.memory).isLessThan(quantity('64Gi'))"),
}


def applied_by_a_person(number, obj=None, **request):
    """Custom rules pass over the pods that a controller makes."""
    review = json.loads(workload.review(number, obj))
    review["request"] |= {"userInfo": {"username": "researcher"}, **request}
    return json.dumps(review, separators=(",", ":"))


def against_every_rule():
    obj = workload.pod(0)
    obj["metadata"] = {"name": "other"}
    obj["spec"] |= {"priorityClassName": "top", "volumes": [{"name": "data", "hostPath": {"path": "/data"}}]}
    limits = {workload.GPU: "128", "memory": "1Ti"}
    obj["spec"]["containers"] = [{"name": "main", "image": "other", "resources": {"limits": limits}}]
    return applied_by_a_person(0, obj, namespace="other")


def custom_rules(folder):
    rules = [{"id": f"acme/{name}", "expression": text, "message": "not allowed"} for name, text in RULES.items()]
    header = {"apiVersion": "gpuwarden.io/v1", "kind": "GPUPolicy", "metadata": {"name": "house"}}
    policy, bodies = folder / "house.json", folder / "bodies"
    policy.write_text(json.dumps(header | {"spec": {"customRules": rules}}))
    lines = list(map(applied_by_a_person, range(TEMPLATES)))
    bodies.write_text("".join(line + "\n" for line in lines))
    with servers.gpuwarden(folder, f"--policy={policy}") as ten, servers.gpuwarden(folder) as none:
        refusal, *answers = map(json.dumps, ten.answers([against_every_rule(), *lines[:200]]))
        if silent := [rule["id"] for rule in rules if rule["id"] not in refusal]:
            raise SystemExit(f"{', '.join(silent)} did not judge the review: {refusal}")
        if refused := next((answer for answer in answers if "acme/" in answer), None):
            raise SystemExit(f"a custom rule refused a pod that it should admit: {refused}")
        (rate, _), (plain_rate, _) = in_turns(lambda: ten.load(bodies), lambda: none.load(bodies))
    figures = f"{rate:,.0f} and {plain_rate:,.0f} reviews/s"
    yield Row("Throughput with ten custom rules, against none", figures, rate / plain_rate, 0.5, at_least=True)
