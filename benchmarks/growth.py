"""Grows an object along each pair of its axes, and along each against each axis of a cluster. Reports the worst."""

import contextlib
import gc
import io
import json
import os
import resource
import sys
import time
from functools import partial
from itertools import chain, combinations

from benchmarks import capacity, workload
from benchmarks.measure import Row
from gpuwarden.admission.decision import Loaded
from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.documents.source import Source
from gpuwarden.policy.loading import compile_policy
from gpuwarden.rules import RULES
from gpuwarden.server.app import answer_review

GPU = "nvidia.com/gpu"
LLM = "meta-llama/Llama-3.1-70B-Instruct"
TARGET_SECONDS = 0.5
TAINTS = [{"key": GPU, "effect": "NoSchedule"}]


def container(number):
    return {"name": f"c{number}", "image": "x", "resources": {"limits": {GPU: "1"}}}


def server(number):
    """One that every rule on launches has something to say of."""
    made = container(number) | {"image": f"vllm/vllm-openai:v0.11.{number}", "args": [LLM, "-tp", "3"]}
    return made | {"livenessProbe": {"httpGet": {"port": 1}}}


def affinity(count, need=lambda n: (f"k{n}", "In", ["v"])):
    terms = [
        {"matchExpressions": [dict(zip(("key", "operator", "values"), need(n), strict=True))]} for n in range(count)
    ]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def each(make):
    return lambda count: [make(n) for n in range(count)]


def keyed(prefix, value):
    return lambda count: {f"{prefix}{n}": value for n in range(count)}


# For each axis: about the most that the limits let two axes reach together, where it goes, and how it is made.
AXES = {
    "containers": (2950, "spec", "containers", each(container)),
    "servers": (2500, "spec", "initContainers", each(lambda n: server(n) | {"restartPolicy": "Always"})),
    "script": (20000, "first", "command", lambda count: ["sh", "-c", f"vllm serve {LLM} -tp 4 &\n" * count]),
    "flags": (18000, "first", "command", lambda count: ["vllm", "serve", LLM, *(f"--a{n} 1" for n in range(count))]),
    "terms": (490, "spec", "affinity", affinity),
    "selector": (4000, "spec", "nodeSelector", keyed("s", "v")),
    "tolerations": (1900, "spec", "tolerations", each(lambda n: {"key": f"t{n}", "operator": "Exists"})),
    "volumes": (5000, "spec", "volumes", each(lambda n: {"name": f"v{n}", "hostPath": {"path": f"/dev/nvidia{n}"}})),
    "claims": (900, "spec", "resourceClaims", each(lambda n: {"name": f"gpu{n}", "resourceClaimName": f"gpu{n}"})),
    "annotations": (20000, "metadata", "annotations", keyed("cdi.k8s.io/a", "x")),
    "mounts": (6000, "first", "volumeMounts", each(lambda n: {"name": f"v{n}", "mountPath": f"/m{n}"})),
    "env": (6000, "first", "env", each(lambda n: {"name": f"E{n}", "value": f"$(E{n - 1})"})),
    "resources": (190, "first", "resources", lambda count: {"limits": keyed("nvidia.com/mig-1g.", "1")(count)}),
    "templates": (245, None, None, None),
}
# These differ from "terms" only in what they cost against nodes, so they are crossed with the cluster alone.
NEEDS = {
    "Gt terms": lambda n: ("rack", "Gt", [str(5000 + n)]),
    "type terms": lambda n: ("node.kubernetes.io/instance-type", "In", [f"g{n}.{size}xlarge" for size in range(9)]),
    "host terms": lambda n: ("kubernetes.io/hostname", "In", [f"node-{n * 9 + at}" for at in range(9)]),
}
ALL_AXES = AXES | {name: (490, "spec", "affinity", partial(affinity, need=need)) for name, need in NEEDS.items()}


def node(number, pools):
    made = workload.node(number % pools)
    name = made["metadata"]["name"] = f"node-{number}"
    made["metadata"]["labels"] |= {"kubernetes.io/hostname": name, "rack": str(number)}
    made["status"]["allocatable"]["memory"] = f"{700_000_000 + number}Ki"
    return made | {"spec": {"taints": TAINTS}}


def node_pools(count, **fields):
    for made in capacity.cluster_objects(0, 0, count):
        if made["kind"] == "NodePool":
            made["spec"]["template"]["spec"] |= {"taints": TAINTS, **fields}
            yield made


def in_team(kind, count, spec):
    return [capacity.made("v1", kind, f"n{n}", spec, "team") for n in range(count)]


def limit_ranges(count, keys):
    return in_team("LimitRange", count, {"limits": [{"type": "Container", "max": keyed("example.com/r", "1")(keys)}]})


def quotas(count, keys):
    hard = {f"requests.{GPU}": "0", "limits.cpu": "1"} | keyed("requests.nvidia.com/mig-1g.", "0")(keys)
    return in_team("ResourceQuota", count, {"hard": hard})


def queues(flavors, resources):
    names = [GPU, *keyed("nvidia.com/mig-1g.", "")(resources - 1)]
    amounts = [{"name": name, "nominalQuota": "1"} for name in names]
    group = {"coveredResources": names, "flavors": [{"name": f"f{n}", "resources": amounts} for n in range(flavors)]}
    for n in range(flavors):
        yield capacity.made(capacity.KUEUE, "ResourceFlavor", f"f{n}", {"nodeLabels": {"rack": str(n)}})
    yield capacity.made(capacity.KUEUE, "ClusterQueue", "all", {"namespaceSelector": {}, "resourceGroups": [group]})
    yield capacity.made(capacity.KUEUE, "LocalQueue", "main", {"clusterQueue": "all"}, "team")


def claims(count):
    requests = [{"name": f"r{n}", "exactly": {"deviceClassName": "gpu.nvidia.com"}} for n in range(32)]
    spec = {"devices": {"requests": requests}}
    return [capacity.made("resource.k8s.io/v1", "ResourceClaim", f"gpu{n}", spec, "team") for n in range(count)]


CLUSTERS = {
    "5,000 like nodes": lambda: (node(n, 1) for n in range(5000)),
    "5,000 nodes in 50 pools": lambda: (node(n, 50) for n in range(5000)),
    "50 NodePools": lambda: node_pools(50),
    "20 NodePools of any type": lambda: node_pools(20, requirements=[]),
    "a LimitRange of 1,000 keys": lambda: limit_ranges(1, 1000),
    "500 LimitRanges": lambda: limit_ranges(500, 1),
    "500 quotas": lambda: quotas(500, 20),
    "a queue of 64 flavors": lambda: queues(64, 64),
    "900 claims and a quota": lambda: claims(900) + quotas(1, 1),
}


def grown(pair, scale):
    counts = {axis: int(ALL_AXES[axis][0] * scale) for axis in pair}
    templates = counts.pop("templates", 0)
    pod = {"metadata": {"name": "p"}, "spec": {"containers": [container(0)]}}
    for axis, count in counts.items():
        _, place, key, make = ALL_AXES[axis]
        holder = pod["spec"]["containers"][0] if place == "first" else pod[place]
        holder[key] = make(max(count // max(templates, 1), 1))
    if templates:
        return {"apiVersion": "example.com/v1", "kind": "Fleet", "spec": {"roles": [pod] * templates}}
    return {"apiVersion": "v1", "kind": "Pod", **pod}


def as_workload(axis):
    """A queued workload that chooses a model and is grown along one axis, so that every rule on the cluster runs."""
    template = grown(() if axis == "templates" else (axis,), 1)
    template = {"metadata": template["metadata"] | {"labels": {"accelerator": "l4"}}, "spec": template["spec"]}
    metadata = {"name": "w", "labels": {"kueue.x-k8s.io/queue-name": "main"}}
    spec = {"parallelism": 2, "template": template}
    if axis != "templates":
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
    jobs = [{"name": f"j{n}", "template": {"spec": spec}} for n in range(AXES[axis][0])]
    return {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": metadata,
        "spec": {"replicatedJobs": jobs},
    }


def body_of(obj, *, update):
    request = {"uid": "u", "namespace": "team", "object": obj}
    if update:  # a refused update is judged twice
        request |= {"operation": "UPDATE", "oldObject": obj}
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).encode()


def strict_policy(declared=20):
    rules = {rule.id: "fix" if "fix" in rule.modes else "deny" for rule in RULES.values() if not rule.one_of}
    rules |= {"max-gpus": {"perPod": 2}, "accelerator-allowed": {"models": ["l4", "a10g"]}}
    pools = [{"name": f"p{n}", "labels": {"accelerator": "l4"}, "allocatable": {GPU: n + 1}} for n in range(declared)]
    exemptions = [{"rules": ["*"], "names": [f"job{n}"], "reason": "a benchmark"} for n in range(20)]
    specs = {"GPUPolicy": {"rules": rules, "exemptions": exemptions}, "GPUInventory": {"pools": pools}}
    head = {"apiVersion": "gpuwarden.io/v1", "metadata": {"name": "strict"}}
    files = {kind: json.dumps({**head, "kind": kind, "spec": spec}).encode() for kind, spec in specs.items()}
    return compile_policy(Source.decode(f"{kind}.json", data) for kind, data in files.items())


def measure(body, loaded):
    """CPU seconds, peak MB and the answer's size, in a process of its own so that each peak is its own."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            with contextlib.redirect_stdout(io.StringIO()):
                started = time.process_time()
                answer = answer_review("mutate", body, loaded, None)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            os.write(writing, json.dumps([time.process_time() - started, peak, len(answer) / len(body)]).encode())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(pid, 0)
    with os.fdopen(reading) as result:
        return json.load(result)


def reviews_in_clusters():
    policies = {"default": compile_policy([]), "strict": strict_policy(declared=0)}
    bodies = {axis: body_of(as_workload(axis), update=True) for axis in ALL_AXES}
    for name, objects in CLUSTERS.items():
        cluster = NO_CLUSTER.with_objects(objects(), listed=True)
        for policy_name, policy in policies.items():
            policy.affinity_builder(cluster)  # a worker indexes new facts as it loads them
            gc.freeze()
            for axis, body in bodies.items():
                yield f"{axis} and {name}, {policy_name} policy", measure(body, Loaded(policy, cluster=cluster))


def reviews():
    loaded = Loaded(strict_policy())  # it runs every rule that the defaults do
    for pair in combinations(AXES, 2):
        for scale in (1, 4):
            body = body_of(grown(pair, scale), update="templates" in pair)
            if len(body) < 3_000_000:
                yield f"{' and '.join(pair)} x{scale}, strict policy", measure(body, loaded)


def growth(folder):
    gc.set_threshold(20_000)  # as the command line does for `serve`
    gc.freeze()
    results = {}
    for name, figures in chain(reviews(), reviews_in_clusters()):
        results[name] = figures
        if figures[0] > TARGET_SECONDS:
            print(f"{name}: {figures[0]:.2f} s", file=sys.stderr)
    targets = (
        (f"CPU time, against {TARGET_SECONDS} s", "s", TARGET_SECONDS),
        ("memory, against 150 MB", "MB", 150),
        ("answer, against 5 times the review", "times", 5),
    )
    for at, (what, unit, bound) in enumerate(targets):
        worst, name = max((figures[at], name) for name, figures in results.items())
        yield Row(f"The worst review's {what}", f"{worst:.2f} {unit}: {name}", worst / bound, 1)
