"""`why` on seeded random clusters, with the real kube-scheduler as the oracle.

Each cluster is built and asked about while the scheduler is stopped, so that pods which do fit are asked about too.
The scheduler then gets the same pods one at a time, and after them each remedy.
"""

import contextlib
import copy
import json
import os
import random
import re
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import pytest

from gpuwarden.client.api import ApiError
from gpuwarden.install.sandbox.session import control_plane
from tests.live import KUBERNETES, MINOR, eventually, must_create, namespace, scheduled_to
from tests.support import GPU, REQUIRED, affinity, container, need, node, pod
from tests.why import ask, let_scheduler_catch_up

PODS = int(os.environ.get("GPUWARDEN_TEST_PODS", "60"))
PODS_IN_A_CLUSTER = 20
MIG = "nvidia.com/mig-1g.10gb"
HOST, MODEL = "kubernetes.io/hostname", "nvidia.com/gpu.product"
MODELS = ["Tesla-T4", "NVIDIA-A100-SXM4-80GB", "NVIDIA-H100-80GB-HBM3"]
TAINTS = [{"key": GPU, "value": "x", "effect": "NoSchedule"}, {"key": "team", "value": "x", "effect": "NoExecute"}]
WAITING, OTHERS = "waiting", ["waiting", "serving", "research"]
CLASSES = {"low": {"value": -5}, "high": {"value": 5}, "polite": {"value": 9, "preemptionPolicy": "Never"}}
OVERHEAD = {"cpu": "250m", "memory": "1Gi"}
FOR_ROOM = {"busy", "fragmented", "stranded"}


def amount(text):
    """Only the spellings that this file and the API server use."""
    number, unit = re.fullmatch(r"([\d.]+)(\w*)", str(text)).groups()
    return Fraction(number) * {"": 1, "m": Fraction(1, 1000), "Mi": 2**20, "Gi": 2**30}[unit]


def requests(spec):
    """The most that its containers need at any one time, and the overhead."""

    def of(each):
        return Counter({name: amount(raw) for name, raw in each.get("resources", {}).get("limits", {}).items()})

    running, peak = Counter(), Counter()
    for each in spec.get("initContainers", []):
        peak |= running + of(each)
        running += of(each) if each.get("restartPolicy") else Counter()
    overhead = Counter({name: amount(raw) for name, raw in spec.get("overhead", {}).items()})
    return (sum(map(of, spec["containers"]), running) | peak) + overhead + Counter(pods=1)


def random_node(rng, name):
    sizes = {rng.choice([GPU] * 5 + [MIG]): rng.choice([2, 4, 4, 8]), "pods": rng.choice([3, 110, 110, 110])}
    sizes |= {"cpu": rng.choice(["7500m", "16"]), "memory": rng.choice(["30500Mi", "64Gi"])}
    taints = rng.sample(TAINTS, rng.choice([0, 0, 0, 1]))
    made = node(name, sizes, {"zone": rng.choice("ab"), MODEL: rng.choice(MODELS)}, taints)
    made["spec"]["unschedulable"] = rng.random() < 0.12
    return made


def random_pod(rng, name, devices):
    """What holders and waiting pods have in common."""
    sizes = {"cpu": rng.choice(["500m", "1", "3", "6"]), "memory": rng.choice(["1Gi", "4Gi", "4Gi", "20Gi"])}
    made = pod(devices | sizes, name=name, labels={"app": rng.choice("xyz")}, terminationGracePeriodSeconds=0)
    spec = made["spec"]
    for at in range(rng.choice([0, 0, 0, 1, 2])):
        sidecar = {"restartPolicy": "Always"} if MINOR >= 29 and rng.random() < 0.5 else {}
        limits = {"cpu": rng.choice(["250m", "2"])} | dict.fromkeys(devices, rng.choice([0, 0, 1, 2]))
        spec.setdefault("initContainers", []).append(container(limits, name=f"init-{at}", **sidecar))
    if rng.random() < 0.2:
        spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": rng.choice([80, 80, 81])}]
    if rng.random() < 0.15:
        spec |= {"runtimeClassName": "heavy", "overhead": OVERHEAD}
    if rng.random() < 0.25:
        spec["priorityClassName"] = rng.choice(list(CLASSES))
    return made


class Holder(NamedTuple):
    pod: dict
    state: str


def random_holders(rng, on):
    name, left = on["metadata"]["name"], {key: amount(raw) for key, raw in on["status"]["allocatable"].items()}
    device = GPU if GPU in left else MIG
    for at in range(rng.randint(2, 6)):
        made = random_pod(rng, f"{name}-{at}", rng.choice([{}, *({device: count} for count in (1, 1, 2, 2, 4))]))
        made["metadata"]["namespace"] = rng.choice(OTHERS)
        made["spec"] |= {"nodeName": name, "tolerations": [{"operator": "Exists"}]}
        state, needs = rng.choice(["running"] * 7 + ["terminating", "Succeeded", "Failed"]), requests(made["spec"])
        if state in ("Succeeded", "Failed"):
            yield Holder(made, state)
        elif all(left[key] >= needs[key] for key in needs):
            left = {key: left[key] - needs[key] for key in left}
            yield Holder(made, state)


def random_waiting(rng, name, nodes):
    device = rng.choice([GPU] * 7 + [MIG])
    made = random_pod(rng, name, {device: rng.choice([1, 1, 2, 2, 3, 4, 4, 8])})
    spec, like = made["spec"], rng.choice(nodes)["metadata"]["labels"]
    spec["tolerations"] = rng.choice([[], TAINTS[:1], TAINTS, [{"operator": "Exists"}]])
    if rng.random() < 0.35:
        key = rng.choice([HOST, MODEL, "zone"])
        spec["nodeSelector"] = {key: like[key]}
    if rng.random() < 0.25:
        spec["affinity"] = affinity([need(MODEL, rng.choice(["In", "NotIn"]), like[MODEL])])
    if rng.random() < 0.15:
        term = {"topologyKey": rng.choice([HOST, "zone"]), "labelSelector": {"matchLabels": {"app": rng.choice("xyz")}}}
        term |= rng.choice([{}, {"namespaces": OTHERS[1:]}, {"namespaceSelector": {}}])
        spec.setdefault("affinity", {})["podAntiAffinity"] = {REQUIRED: [term]}
    return made


def key_of(obj):
    return "{namespace}/{name}".format(**obj["metadata"])


def path_of(key):
    return "/api/v1/namespaces/{}/pods/{}".format(*key.split("/"))


def host_ports(spec):
    return {port["hostPort"] for port in spec["containers"][0].get("ports", [])}


class Cluster:
    def __init__(self, plane, rng):
        self.plane = plane
        self.nodes = [random_node(rng, f"n{at}") for at in range(rng.randint(4, 7))]
        self.holders = {key_of(each.pod): each for on in self.nodes for each in random_holders(rng, on)}
        self.waiting = [random_waiting(rng, f"w{at}", self.nodes) for at in range(PODS_IN_A_CLUSTER)]

    def build_and_ask(self):
        """Each waiting pod's reasons, before the scheduler has seen it. Then the scheduler starts without them."""
        scheduler, api = self.plane.processes["kube-scheduler"], self.plane.api
        scheduler.stop()
        for where in [*OTHERS, "default"]:
            api.call("DELETE", f"/api/v1/namespaces/{where}/pods", gracePeriodSeconds=0)
        api.call("DELETE", "/api/v1/nodes")
        for each in self.nodes:
            api.call("POST", "/api/v1/nodes", each)
        self._restore()
        reasons = self.ask(self.waiting)
        self._restore()
        scheduler.start()
        return reasons

    def ask(self, pods, *, once_refused=False):
        self._restore()
        if once_refused:
            let_scheduler_catch_up(self.plane)
        for each in pods:
            must_create(self.plane, each, WAITING)
            assert not once_refused or not scheduled_to(self.plane, each["metadata"]["name"], WAITING)
        return {each["name"]: each["reasons"] for each in ask(self.plane, WAITING)["workloads"]}

    def binds(self, obj, without=()):
        """Whether the scheduler binds this pod, by preemption if need be."""
        self._restore(without)
        let_scheduler_catch_up(self.plane)
        path = path_of(key_of(stored := must_create(self.plane, obj, WAITING)))
        if scheduled_to(self.plane, stored["metadata"]["name"], WAITING):
            return True
        found = self.plane.api.get(path)
        if not (chosen := found["spec"].get("nodeName") or found["status"].get("nominatedNodeName")):
            return False
        for each in self._pods():  # as the kubelet would
            is_lower = each["spec"]["priority"] < stored["spec"]["priority"]
            if is_lower and each["spec"].get("nodeName") == chosen and "deletionTimestamp" in each["metadata"]:
                self._end(key_of(each))
        return bool(eventually(lambda: self.plane.api.get(path)["spec"].get("nodeName")))

    @contextlib.contextmanager
    def uncordoned(self, name):
        def cordon(state):
            patch = [{"op": "add", "path": "/spec/unschedulable", "value": state}]
            self._restore()
            self.plane.api.call("PATCH", f"/api/v1/nodes/{name}", patch)

        cordon(False)
        yield
        cordon(True)

    def _pods(self):
        return self.plane.api.get("/api/v1/pods")["items"]

    def _end(self, key):
        with contextlib.suppress(ApiError):  # preemption may have been quicker
            self.plane.api.call("DELETE", path_of(key), gracePeriodSeconds=0)

    def _restore(self, without=()):
        """Leaves the holders, and no other pod. Those that wait go first, or they would take the room."""
        wanted, found = self.holders.keys() - set(without), {key_of(each): each for each in self._pods()}
        for key in sorted(found.keys() - wanted, key=lambda key: "nodeName" in found[key]["spec"]):
            self._end(key)
        for key in sorted(wanted - found.keys()):
            obj, state = self.holders[key]
            stored = must_create(self.plane, obj, obj["metadata"]["namespace"])
            if state == "terminating":
                self.plane.api.call("DELETE", path_of(key), gracePeriodSeconds=3600)
            elif state != "running":
                self.plane.api.call("PUT", f"{path_of(key)}/status", stored | {"status": {"phase": state}})

    def counted_reason(self, spec):
        """For a pod that the scheduler does not bind, and that has no anti-affinity."""
        needs = requests(spec)
        device = GPU if GPU in needs else MIG
        suitable = [each for each in self.nodes if suits(each, spec)]
        if not suitable:
            return "never-fits"
        in_service = [
            each
            for each in suitable
            if not each["spec"]["unschedulable"] or {"operator": "Exists"} in spec["tolerations"]
        ]
        # A node on which its host port is taken counts only if every node is such a one.
        open_to_it = [
            each for each in in_service if not any(host_ports(spec) & host_ports(held) for held in self._held_on(each))
        ]
        free = [
            amount(each["status"]["allocatable"][device]) - sum(requests(held)[device] for held in self._held_on(each))
            for each in open_to_it or in_service
        ]
        if max(free, default=0) >= needs[device]:
            return "stranded"
        return "fragmented" if sum(free) >= needs[device] else "busy"

    def _held_on(self, on):
        specs = (obj["spec"] for obj, state in self.holders.values() if state in ("running", "terminating"))
        return [spec for spec in specs if spec["nodeName"] == on["metadata"]["name"]]


def suits(on, spec):
    """Whether the node would take the pod, were it empty and in service."""
    labels, sizes, tolerations = on["metadata"]["labels"], on["status"]["allocatable"], spec["tolerations"]
    terms = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED, {}).get("nodeSelectorTerms", [])
    wishes = [each for term in terms for each in term["matchExpressions"]]
    return (
        all(amount(sizes.get(name, 0)) >= needed for name, needed in requests(spec).items())
        and spec.get("nodeSelector", {}).items() <= labels.items()
        and all((labels[each["key"]] in each["values"]) == (each["operator"] == "In") for each in wishes)
        and all(taint in tolerations or {"operator": "Exists"} in tolerations for taint in on["spec"]["taints"])
    )


def made_smaller(obj, remedy):
    """The pod with the requests that the remedy names, if it names any."""
    if not (told := re.search(r"ask for at most (.+?) in each pod", remedy)):
        return None
    smaller = copy.deepcopy(obj)
    main, *others = [*smaller["spec"]["containers"], *smaller["spec"].get("initContainers", [])]
    for most, resource in map(str.split, told[1].split(" and ")):
        main["resources"]["limits"][resource] = most
        for each in others:
            each["resources"]["limits"].pop(resource, None)
    return smaller


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES, controllers=("namespace",)) as started:
        for name in OTHERS:
            namespace(started, name)
        for name, fields in CLASSES.items():
            started.api.call(
                "POST", "/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": name}} | fields
            )
        heavy = {"metadata": {"name": "heavy"}, "handler": "h", "overhead": {"podFixed": OVERHEAD}}
        started.api.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", heavy)
        yield started


def faults_of_a_refused_pod(cluster, obj, reasons, seen):
    first = reasons[0] if reasons else {"reason": "none", "remedy": ""}
    seen[first["reason"]] += 1
    shuns_pods = "podAntiAffinity" in obj["spec"].get("affinity", {})
    if not shuns_pods and first["reason"] != (counted := cluster.counted_reason(obj["spec"])):
        yield f"by counting it is {counted}"
    if first["reason"] not in FOR_ROOM:
        return
    blockers, cordoned = first.get("blockers", []), re.findall(r'uncordon or repair node "(.+?)"', first["remedy"])
    if blockers or cordoned:
        seen["uncordoned" if cordoned else "pods ended"] += 1
        if not all(each in first["remedy"] for each in blockers):
            yield "the remedy does not name its blockers"
        with cluster.uncordoned(*cordoned) if cordoned else contextlib.nullcontext():
            if not cluster.binds(obj, without=blockers):
                yield "it is not bound once room is made"
    elif not shuns_pods:  # those that it shuns may be all over a zone
        yield "the remedy names no pods to end"
    if smaller := made_smaller(obj, first["remedy"]):
        seen["made smaller"] += 1
        if not cluster.binds(smaller):
            yield "it is not bound with the smaller request"


def test_reasons_and_remedies_agree_with_the_scheduler(plane):
    rng, seen, faults = random.Random(int(os.environ.get("GPUWARDEN_TEST_SEED", "1"))), Counter(), []
    for _ in range(PODS // PODS_IN_A_CLUSTER):
        cluster = Cluster(plane, rng)
        unseen = cluster.build_and_ask()
        refused = [each for each in cluster.waiting if not cluster.binds(each)]
        told = cluster.ask(refused, once_refused=True)
        for obj in cluster.waiting:
            name = obj["metadata"]["name"]
            if obj in refused:
                found = list(faults_of_a_refused_pod(cluster, obj, told[name], seen))
            else:
                seen["bound"] += 1
                found = ["the scheduler binds it"] if unseen[name] else []
            faults += [f"{each}: {told.get(name, unseen[name])}\n{json.dumps(obj['spec'])}" for each in found]
    print(dict(seen))
    assert not faults, "\n\n".join(faults)
    for outcome in ("bound", "never-fits", *FOR_ROOM, "pods ended", "made smaller"):
        assert seen[outcome] >= min(PODS // 25, 5), seen  # each did come up; some are rare
