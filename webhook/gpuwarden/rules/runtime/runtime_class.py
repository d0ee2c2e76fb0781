"""The RuntimeClass that GPU pods need."""

from collections.abc import Iterator
from typing import Annotated

from gpuwarden.documents.typed import about
from gpuwarden.kube.edits import Edit
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.registry import Options, rule
from gpuwarden.rules.violation import Fix, FixStage, Violation, certain_unless
from gpuwarden.wording import quote
from gpuwarden.workload.gpu_pod import GpuPod

_VENDORS = ("nvidia", "amd", "habana", "intel")


class RuntimeOptions(Options, kw_only=True, frozen=True):
    name: Annotated[str, about("the RuntimeClass", pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")] = "nvidia"


@rule(
    "runtime-class",
    "A GPU pod without the RuntimeClass",
    default="off",
    mode_when_on="fix",
    options=RuntimeOptions,
    fix_stage=FixStage.POD_FIELDS,
    example=Example(pod_yaml(), pod_yaml(spec="runtimeClassName: nvidia"), options="{name: nvidia}"),
)
def runtime_class(pod: GpuPod, options: RuntimeOptions, context: RuleContext) -> Iterator[Violation]:
    """Where the vendor's runtime is not the nodes' default, a pod without it starts and sees no GPU.

    The fix sets `runtimeClassName`. A pod that chose another class is never changed: it is refused in
    `deny` mode and warned in `fix` mode. A class named after a vendor is not forced on pods that ask
    for another's devices. The rule is quiet where the class [may come from elsewhere](kinds.md#what-pods-inherit).
    """
    owners = {vendor for vendor in _VENDORS if vendor in options.name}
    chosen = pod.spec.get("runtimeClassName")
    if not pod.has_spec or chosen == options.name or (owners and not pod.vendors & (owners | {""})):
        return
    if pod.may_inherit("runtimeClassName"):
        return
    path, remedy = (*pod.path, "runtimeClassName"), f"set runtimeClassName: {options.name}"
    if "podSpecPatch" in pod.kind.patch_keys:  # Argo's templates have no such field
        remedy += " in a podSpecPatch"
    if chosen:
        problem = f"the pod has the RuntimeClass {quote(chosen)}, which is not the one for GPU pods here"
        yield Violation(problem, remedy, path, certainty=certain_unless(context.setting.mode == "fix"))
    else:
        edits = [Edit("set", path, options.name)]
        yield Violation("the pod has no RuntimeClass, so would see no GPU", remedy, pod.anchor, fix=Fix(edits))
