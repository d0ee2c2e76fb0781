"""What the rules about amounts have in common."""

from gpuwarden.catalogue.families import NO_ACCELERATOR
from gpuwarden.json_values import Json
from gpuwarden.kube.kinds import PodShape
from gpuwarden.kube.quantity import quantity_or_none, show_raw
from gpuwarden.rules.base import Certainty, MatchCondition, Pods, RuleContext, Trait, certain_unless
from gpuwarden.wording import clip, quote
from gpuwarden.workload.gpu_pod import DeviceRequest, GpuPod

UNUSUAL_RESOURCE = MatchCondition(
    container=[
        """@AMOUNTS@.exists(m, m.exists(k, !(k in ['cpu', 'memory', 'ephemeral-storage'])
        && !k.startsWith('hugepages-') && (string(m[k]) != '0' || !k.contains('/'))))"""
    ]
)
ODD_AMOUNTS = Pods(when=[Trait.ODD_VALUE, Trait.ODD_OTHER], sent_if=UNUSUAL_RESOURCE)


def shown(raw: Json, context: RuleContext) -> str:
    """An amount as its author wrote it. The API server respells 0.5 as 500m, so from there we give the value."""
    if raw is None or quantity_or_none(raw) is None:
        return quote(raw)
    return show_raw(raw) if context.request.from_api else str(raw).strip()


def asking(device: DeviceRequest, raw: Json, context: RuleContext) -> str:
    return f"{device.container} asks for {shown(raw, context)} {clip(device.name)}"


def certain_in(pod: GpuPod, device: DeviceRequest, unless: bool = False) -> Certainty:
    """Outside a container, a name that we do not know may never become a pod's resource."""
    return certain_unless(unless or (pod.shape is PodShape.BLOCK and device.family is NO_ACCELERATOR))
