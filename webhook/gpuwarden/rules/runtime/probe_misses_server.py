"""A probe that asks where the container's server does not listen."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from gpuwarden.json_values import as_map
from gpuwarden.kube.container import Container
from gpuwarden.kube.probes import PROBE_KINDS, PROXY_PORTS, asks_for_proxy, declares_port, probe_target, probed_port
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, server_yaml
from gpuwarden.rules.registry import LAUNCHING_PODS, Options, rule
from gpuwarden.rules.violation import Certainty, Failure, Symptom, Violation, certain_unless
from gpuwarden.wording import clip, quote
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.launch.listening import Listener, only_listener
from gpuwarden.workload.launch.operators import runs_as_written

_RESTARTS, _UNREADY = "restarts", "unready"
_OUTCOMES = {_RESTARTS: "so the kubelet keeps restarting it", _UNREADY: "so the pod never gets ready"}
_READINESS = "readinessProbe:\n  httpGet: {{path: /health, port: {}}}"


@rule(
    "probe-misses-server",
    "A probe on a port or address where the container's only server does not listen",
    default="warn",
    subject=LAUNCHING_PODS,
    symptoms=[Symptom(Failure.KILLED, _RESTARTS), Symptom(Failure.WRONGLY_PROBED, _RESTARTS)],
    example=Example(server_yaml(container=_READINESS.format(8080)), server_yaml(container=_READINESS.format(8000))),
)
def probe_misses_server(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """The server loads its model and holds its GPUs, but its probe never passes. The pod then gets no traffic, or is
    restarted for ever. Listing a port under `ports` does not move the server there.

    | Server | Port | Address |
    |---|---|---|
    | vLLM | `--port`, or 8000 | `--host`, or all |
    | SGLang | `--port`, or 30000 | `--host`, or 127.0.0.1 |
    | TGI | `--port` or `PORT`, or 80 in its own image | not judged |
    | TensorRT-LLM | `--port`, or 8000 | `--host`, or localhost |
    | LMDeploy | `--server-port`, or 23333 | `--server-name`, or all |
    | Ollama | 11434 in its own image; not judged with `OLLAMA_HOST` | not judged |

    The kubelet asks at the pod's IP, so it cannot reach a server on 127.0.0.1. It looks up a port's name in the same
    container's `ports`, so a name that is not there is reported too.

    Quiet about an `exec` probe and one with its own `host`, and where a flag or variable may be out of sight. Quiet
    too where something else may answer: another container or program, the node under `hostNetwork`, a service mesh
    that the pod asks for, or an operator's proxy, such as Knative's. A TCP probe only warns, since the proxy of a
    namespace's mesh may accept it. So does a server on 127.0.0.1 beside a container that does not declare its port, and
    one in an image that may be an in-house rebuild, by its owner or its tag.
    """
    if pod.spec.get("hostNetwork") or asks_for_proxy(pod.labels, pod.annotations):
        return
    running = pod.running()
    for container in running:
        targets = {kind: probe_target(container.raw, kind) for kind in PROBE_KINDS}
        kinds = [kind for kind, target in targets.items() if target and not target.get("host")]
        if not kinds or not (listener := _listener(pod, container, context)):
            continue
        others = (each for each in running if each is not container)
        if violation := _miss(container, kinds, listener, others, is_alone=len(running) == 1):
            yield violation


def _listener(pod: GpuPod, container: Container, context: RuleContext) -> Listener | None:
    launches = context.launches(container)
    # A controller that adds resources does so with a container of its own, which may forward the probes.
    as_written = pod.is_as_written("resources") and runs_as_written(pod, container, is_patch=context.request.is_patch)
    if len(launches) != 1 or not as_written:
        return None
    if context.slips(pod, container):  # its flags are not as meant
        return None
    return only_listener(container, context.commands(container), launches[0], context.launchers)


def _miss(
    container: Container, kinds: Sequence[str], listener: Listener, others: Iterable[Container], *, is_alone: bool
) -> Violation | None:
    """The first fault among a container's probes of these kinds."""
    ports = {kind: probed_port(container.raw, kind) for kind in kinds}
    if listener.is_on_loopback and (
        unheard := [kind for kind in kinds if ports[kind] and ports[kind] == listener.port]
    ):
        # Another container may listen on the same port at the pod's IP, and need not say so.
        if any(declares_port(each.raw, listener.port) for each in others):
            return None
        found = _on_loopback(container, unheard, listener)
        return found if is_alone else replace(found, certainty=Certainty.POSSIBLE)
    for kind, port in ports.items():
        if port is None:
            if isinstance(name := probe_target(container.raw, kind).get("port"), str) and listener.port:
                return _undeclared_name(container, kind, name, listener)
        elif is_alone and port not in PROXY_PORTS and not listener.may_open(port):
            return _other_port(container, [each for each in kinds if ports[each] == port], port, listener)
    return None


def _on_loopback(container: Container, kinds: Sequence[str], listener: Listener) -> Violation:
    problem = f"which listens only on {clip(listener.host or '')}{'' if listener.host_given else ' by default'}"
    return _violation(container, kinds, listener, problem, "at the pod's IP", _open_up(listener))


def _other_port(container: Container, kinds: Sequence[str], port: int, listener: Listener) -> Violation:
    given = listener.port_given
    problem = f"which listens on port {listener.port}{'' if given else ' by default'}"
    remedy = f"probe port {listener.port}"
    if move := _move_to(port, listener):
        remedy += f", or {move}"
    if listener.is_on_loopback:
        remedy += f"; also {_open_up(listener)}"
    return _violation(container, kinds, listener, problem, f"at port {port}", remedy)


def _move_to(port: int, listener: Listener) -> str:
    ways, address = listener.launch.port_setting, listener.launch.launcher.listens.address_variable
    if listener.port_given:
        return f"set {listener.port_given.spelling} to {port}"
    if ways.flags:
        return f"add {ways.flags[0]} {port}"
    if ways.variables:
        return f"set {ways.variables[0]} to {port}"
    return f"set {address} to 0.0.0.0:{port}" if address else ""


def _open_up(listener: Listener) -> str:
    if listener.host_given:
        return f"set {listener.host_given.spelling} to 0.0.0.0"
    ways = listener.launch.launcher.listens.host
    if ways.flags:
        return f"add {ways.flags[0]} 0.0.0.0"
    return f"set {ways.variables[0]} to 0.0.0.0" if ways.variables else "use an exec probe"


def _violation(
    container: Container, kinds: Sequence[str], listener: Listener, listens: str, asks_at: str, remedy: str
) -> Violation:
    key = _UNREADY if list(kinds) == ["readiness"] else _RESTARTS
    only_tcp = all("tcpSocket" in as_map(container.raw[f"{kind}Probe"]) for kind in kinds)
    probes = " and ".join(f"{kind}Probe" for kind in kinds)
    return Violation(
        f"{container} runs {listener.launch.launcher.title}, {listens}, but its {probes} "
        f"{'asks' if len(kinds) == 1 else 'ask'} {asks_at}, {_OUTCOMES[key]}",
        remedy,
        (*container.path, f"{kinds[0]}Probe"),
        container,
        certainty=certain_unless(only_tcp or listener.image_may_differ),
        key=key,
    )


def _undeclared_name(container: Container, kind: str, name: str, listener: Listener) -> Violation:
    remedy = f"add {{name: {clip(name)}, containerPort: {listener.port}}} to its ports"
    return Violation(
        f"{container} has a {kind}Probe on the port {quote(name)}, but declares none of that name, so it cannot pass",
        f"{remedy}, and {_open_up(listener)}" if listener.is_on_loopback else remedy,
        (*container.path, f"{kind}Probe"),
        container,
        # The kubelet discards the result of a probe that it cannot run, so for liveness the pod runs on.
        certainty=certain_unless(kind == "liveness"),
        key="name",
    )
