"""The webhook under load."""

import base64
import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

import jsonpatch

from benchmarks import servers, workload
from benchmarks.measure import Row, family, in_turns, memory_mb, stopwatch

TEMPLATES = 2400


def write_bodies(folder, *, hard=False):
    path = folder / "bodies"
    path.write_text("".join(workload.review(at, workload.pod(at, hard=hard)) + "\n" for at in range(TEMPLATES)))
    return path


def outcome(body, response):
    if not response["allowed"]:
        return set(re.findall(r"^\[([a-z-]+)\]", response["status"]["message"], re.MULTILINE))
    return jsonpatch.apply_patch(
        json.loads(body)["request"]["object"], json.loads(base64.b64decode(response.get("patch", "W10=")))
    )


def throughput(folder):
    yield from _against_opa(folder, write_bodies(folder), "gpu.rego", "against OPA", 1.5)
    yield from _against_opa(
        folder, write_bodies(folder, hard=True), "gpu_lean.rego", "against OPA, on the hard mix", 1.7
    )


def _against_opa(folder, bodies, rules, title, target):
    with servers.gpuwarden(folder) as ours, servers.opa(folder, rules) as theirs:
        lines = bodies.read_text().splitlines()
        for body, one, other in zip(lines, ours.answers(lines), theirs.answers(lines), strict=True):
            if outcome(body, one) != outcome(body, other):
                raise SystemExit(f"the verdicts differ: {one} and {other}")
        (rate, p99), (their_rate, their_p99) = in_turns(lambda: ours.load(bodies), lambda: theirs.load(bodies))
    yield Row(
        f"Throughput {title}", f"{rate:,.0f} and {their_rate:,.0f} reviews/s", rate / their_rate, target, at_least=True
    )
    yield Row(f"p99 {title}", f"{p99:.1f} and {their_p99:.1f} ms", p99 / their_p99, 1)


def _rates(folder, one_flags, other_flags):
    bodies = write_bodies(folder)
    with servers.gpuwarden(folder, *one_flags) as one, servers.gpuwarden(folder, *other_flags) as other:
        (first, _), (second, _) = in_turns(lambda: one.load(bodies), lambda: other.load(bodies))
    return first, second


def policies(folder):
    many, none = _rates(folder, [f"--policy={workload.many_policies(folder / 'policies')}"], [])
    yield Row(
        "Throughput with 200 policies and 1,000 exemptions, against none",
        f"{many:,.0f} and {none:,.0f} reviews/s",
        many / none,
        0.8,
        at_least=True,
    )


def nodes(folder):
    for count in (5000, 50):
        (folder / f"{count}.json").write_text(
            json.dumps({"kind": "List", "items": list(map(workload.node, range(count)))})
        )
    large, small = _rates(folder, [f"--nodes={folder / '5000.json'}"], [f"--nodes={folder / '50.json'}"])
    yield Row(
        "A review with 5,000 nodes in 50 pools, against 50 nodes",
        f"{1e6 / large:.0f} and {1e6 / small:.0f} µs",
        small / large,
        1.5,
    )


def containers(folder):
    def timer(server, count):
        obj, rng = workload.pod(0), random.Random(0)
        sorts = [{workload.GPU: "1"}, {workload.LEGACY: "1"}]
        obj["spec"]["containers"] = [workload.container(rng, f"c{at}", sorts[at % 2]) for at in range(count)]
        bodies = [workload.review(at, obj) for at in range(40)]
        return lambda: [stopwatch(lambda: list(server.answers(bodies))) / len(bodies) * 1000]

    with servers.gpuwarden(folder) as server:
        (large,), (small,) = in_turns(timer(server, 1000), timer(server, 100), rounds=5)
    yield Row("A pod with 1,000 containers, against 100", f"{large:.1f} and {small:.1f} ms", large / small, 11)


def memory(folder):
    bodies = write_bodies(folder)
    with servers.gpuwarden(folder) as server:
        seconds = round(1.25 * 200_000 / server.load(bodies, 3)[0])
        worker = family(server.process.popen.pid)[-1]
        # One run, so that the connections stay the same, as an API server's do.
        with ThreadPoolExecutor() as pool:
            running = pool.submit(server.load, bodies, seconds + 4)
            time.sleep(3)
            warm = memory_mb(worker)
            time.sleep(seconds)
            after = memory_mb(worker)
        done = running.result()[0] * seconds
    yield Row("A worker's memory, against 100 MB", f"{after:.0f} MB resident", after / 100, 1)
    yield Row(
        "A worker's memory after a long run, against before",
        f"{after:.1f} and {warm:.1f} MB, over {done:,.0f} reviews",
        after / warm,
        1.05,
    )
