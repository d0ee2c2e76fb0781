"""Values that are no count of anything."""

import re
from collections.abc import Iterator

from gpuwarden.catalogue.families import NO_ACCELERATOR, SMALLEST_SIZE
from gpuwarden.json_values import Json, KeyPath
from gpuwarden.kube.kinds import PodShape
from gpuwarden.kube.quantity import why_unreadable
from gpuwarden.regex import regex
from gpuwarden.rules.base import Certainty, Example, Options, RuleContext, Violation, certain_unless, pod_yaml, rule
from gpuwarden.rules.request import Origin
from gpuwarden.rules.requests.entries import ODD_AMOUNTS, asking, certain_in
from gpuwarden.wording import clip, listing, quote
from gpuwarden.workload.gpu_pod import SUSPECT_COUNT, DeviceRequest, GpuPod

_PLACEHOLDER = regex(
    r"""[$<{] | [%@][\w(] | \(\( | \[\[       # a template language's marks; 50% is a mistake, not one of them
    | ^(?!(ALL|NONE|ONE|TWO)$)[A-Z][-A-Z0-9]*$  # GPUS
    | ^(?=[A-Za-z_])[A-Za-z0-9]*_\w*$          # NUM_GPUS, __N__
    | ^[a-z]+[A-Z][A-Za-z]*$                   # gpuCount
    """,
    re.VERBOSE,
)
# Argo, Tekton and kro fill these in at run time.
_RUN_TIME_PLACEHOLDER = regex(r"\{\{|\$\(|\$\{[a-z]+\.")


@rule(
    "invalid-quantity",
    "A value that is no quantity, is empty or negative, or is a size where a count belongs",
    subject=ODD_AMOUNTS,
    never_runs=True,
    doctor_trial="refusal",
    example=Example(pod_yaml("nvidia.com/gpu: 16Gi"), pod_yaml()),
)
def invalid_quantity(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Kubernetes takes `nvidia.com/gpu: 16Gi` as 17 billion GPUs, and the pod stays Pending.

    A count of a million or more is refused as a size, however it is spelt; one from 1024 up only
    warns, as does an empty count, which gives no GPU. An unreadable or negative value is refused for
    any extended resource.

    A placeholder such as `$GPUS` is refused in a file that is named or piped. In a folder the file is
    probably filled in before it is applied, so each pod gets one warning for all its placeholders. One
    that a custom resource's controller may fill in only warns too.
    """
    unfilled: list[tuple[DeviceRequest, Json, KeyPath]] = []
    for device in (*pod.devices, *pod.odd_others):
        for path, raw, value in device.entries():
            if value is None and context.request.in_folder and _is_placeholder(raw):
                if not context.is_exempt(pod, device.container):
                    unfilled.append((device, raw, path))
            elif value is None:
                yield _unreadable(pod, device, raw, path)
            elif raw is None:
                yield from _empty(pod, device, path, context)
            elif value < 0:
                problem = f"{asking(device, raw, context)}, which is negative"
                yield Violation(problem, "ask for 1 or more", path, device.container, certainty=certain_in(pod, device))
            elif value >= SUSPECT_COUNT and device.family.unit == "device":
                yield Violation(
                    f"{asking(device, raw, context)}, which looks like a size, but this resource counts devices",
                    "ask for a number of devices, such as 1",
                    path,
                    device.container,
                    certainty=certain_unless(value < SMALLEST_SIZE),
                )
    if unfilled:
        yield _unfilled(unfilled)


def _is_placeholder(raw: Json) -> bool:
    if isinstance(raw, dict):  # YAML reads an unquoted {gpus} as a map
        return list(raw.values()) == [None]
    return isinstance(raw, str) and _PLACEHOLDER.search(raw) is not None


def _unfilled(entries: list[tuple[DeviceRequest, Json, KeyPath]]) -> Violation:
    first, raw, path = entries[0]
    problem = f"{first.container} asks for {quote(raw)} {clip(first.name)}, which is an unrendered placeholder"
    if others := listing(quote(other) for _, other, _ in entries if other != raw):
        problem += f" (the pod also has {others})"
    remedy = "fill it in before applying, and check the rendered file"
    return Violation(problem, remedy, path, first.container, certainty=Certainty.POSSIBLE)


def _unreadable(pod: GpuPod, device: DeviceRequest, raw: Json, path: KeyPath) -> Violation:
    reason = "is an unrendered placeholder" if _is_placeholder(raw) else why_unreadable(raw)
    filled_later = pod.location.substitutes and isinstance(raw, str) and bool(_RUN_TIME_PLACEHOLDER.search(raw))
    return Violation(
        f"{device.container} asks for {quote(raw)} {clip(device.name)}, which {reason}",
        "write a whole number, such as 1",
        path,
        device.container,
        certainty=certain_in(pod, device, unless=filled_later),
    )


def _empty(pod: GpuPod, device: DeviceRequest, path: KeyPath, context: RuleContext) -> Iterator[Violation]:
    # In a patch or a chart's values, null removes the entry that lies underneath.
    removes = context.request.origin is Origin.PATCH_FILE or pod.shape in (
        PodShape.BLOCK,
        PodShape.GPU_FIELD,
        PodShape.GPU_COUNT,
    )
    # Beside a count, it is a request that differs from its limit.
    if not (removes or device.family is NO_ACCELERATOR or device.limit or device.request):
        yield Violation(
            f"{device.container} has an empty count for {clip(device.name)}, so it gets none",
            "write a whole number, such as 1, or drop the entry",
            path,
            device.container,
            certainty=Certainty.POSSIBLE,
        )
