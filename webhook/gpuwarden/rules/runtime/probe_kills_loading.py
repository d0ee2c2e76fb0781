"""A liveness or startup probe that gives up before a model is loaded."""

import math
from collections.abc import Iterator

from gpuwarden.json_values import JsonMap, as_map, as_text
from gpuwarden.kube.probes import PROBE_DEFAULTS, probe_setting, probe_target, probed_port
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, server_yaml
from gpuwarden.rules.registry import LAUNCHING_PODS, Options, rule
from gpuwarden.rules.violation import Failure, Symptom, Violation
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.launch.launch import Launch
from gpuwarden.workload.launch.operators import runs_as_written
from gpuwarden.workload.launch.served_llm import named_llm, parameters_by_name

_TOO_SHORT = 120  # seconds
_AMPLE_MINUTES = 30  # what a remedy allows for the load
_TINY_LLM = 3 * 2**30  # bytes
_BYTES_PER_PARAMETER = 2
_LIVENESS = "livenessProbe:\n  httpGet: {path: /health, port: 8000}"
_STARTUP = "startupProbe:\n  httpGet: {path: /health, port: 8000}\n  failureThreshold: 90"


@rule(
    "probe-kills-loading",
    "A liveness or startup probe that restarts a model server while it loads",
    default="warn",
    subject=LAUNCHING_PODS,
    symptoms=[Symptom(Failure.KILLED)],
    mended_by=["startupProbe", "livenessProbe", "initialDelaySeconds", "failureThreshold", "periodSeconds"],
    example=Example(bad=server_yaml(container=_LIVENESS), good=server_yaml(container=f"{_LIVENESS}\n{_STARTUP}")),
)
def probe_kills_loading(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """A model server answers only once it has fetched and loaded its model, which often takes minutes. If the
    `startupProbe` gives up first, or the `livenessProbe` where there is none, the kubelet restarts the container, and
    the load begins again.

    The probe allows at most `initialDelaySeconds` + `failureThreshold` x `periodSeconds`, which by default is 30
    seconds. The rule speaks when that is two minutes or less. It is quiet about an
    `exec` probe, a probe of another port, and any path of NIM's but `/v1/health/ready`: NIM 2 answers on
    `/v1/health/live` while it loads. It is also quiet for a [known LLM](llm-table.md) of 3 GiB or less, and for
    another whose name claims as little, such as `tiny-70m`.

    Checked against the kubelet's prober, vLLM's guide to Kubernetes, the start-up code of SGLang (late 2024) and
    `trtllm-serve`, logs of TGI from 2024, and the API reference of NIM 2.1.6.
    """
    for container in pod.running():
        kind = "startup" if container.raw.get("startupProbe") else "liveness"  # liveness waits for startup
        probe = as_map(container.raw.get(f"{kind}Probe"))
        if not probe or not (timing := _timing(probe)):
            continue
        delay, failures, period = timing
        allowed = delay + failures * period
        if allowed > _TOO_SHORT or not runs_as_written(pod, container, is_patch=context.request.is_patch):
            continue
        action, port = probe_target(container.raw, kind), probed_port(container.raw, kind)
        servers = (each for each in context.launches(container) if action and _loads_slowly(each, context))
        if launch := next((each for each in servers if _fails_while_loading(action, port, each)), None):
            yield Violation(
                f"{container} runs {launch.launcher.title}, whose model may take minutes to load, but its "
                f"{kind}Probe restarts it within {allowed} s ({delay} s + {failures} x {period} s)",
                _remedy(kind, period),
                (*container.path, f"{kind}Probe"),
                container,
            )


def _remedy(kind: str, period: int) -> str:
    if kind == "startup":
        failures = math.ceil(_AMPLE_MINUTES * 60 / period)
        return f"raise its failureThreshold to outlast the load: {failures} allows {_AMPLE_MINUTES} minutes"
    failures = _AMPLE_MINUTES * 60 // PROBE_DEFAULTS["periodSeconds"]
    return f"add a startupProbe with failureThreshold {failures}, or raise initialDelaySeconds"


def _loads_slowly(launch: Launch, context: RuleContext) -> bool:
    named = named_llm(launch, context.llms)
    weight_bytes = named[0].weight_bytes if named else (parameters_by_name(launch) or 0) * _BYTES_PER_PARAMETER
    return launch.launcher.server and not 0 < weight_bytes <= _TINY_LLM


def _timing(probe: JsonMap) -> list[int] | None:
    values = [probe_setting(probe, field) for field in ("initialDelaySeconds", "failureThreshold", "periodSeconds")]
    return values if all(type(value) is int and value >= 0 for value in values) else None


def _fails_while_loading(action: JsonMap, probed: int | None, launch: Launch) -> bool:
    if ready_path := launch.launcher.ready_path:
        return as_text(action.get("path")).endswith(ready_path)
    return launch.port is None or probed is None or launch.port == probed
