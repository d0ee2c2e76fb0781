"""An image or a dtype that the pod's accelerator or processor cannot run."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuwarden.catalogue.families import GENERIC, GOOGLE_TPU
from gpuwarden.cluster.facts.table import NODES
from gpuwarden.cluster.inventory.hardware import FIRST_DRIVER, Levels, PodHardware, Unsuited
from gpuwarden.cluster.inventory.processors import other_processors
from gpuwarden.cluster.inventory.templates import ARCH
from gpuwarden.kube.pod import Container
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.node_choice import model_label
from gpuwarden.rules.registry import Options, Pods, rule
from gpuwarden.rules.violation import Certainty, Failure, Symptom, Violation, certain_unless
from gpuwarden.workload.gpu_pod import DeviceRequest, GpuPod
from gpuwarden.workload.launch.commands import is_idle
from gpuwarden.workload.launch.images import (
    CPU,
    Build,
    Version,
    build_of,
    parse_version,
    processor_of,
    uses_compatibility,
)
from gpuwarden.workload.launch.set_up import only_waits

# By vendor, what its images are built for and the resource that they use. Other vendors' devices are not judged:
# several of them run programs that were written for CUDA or ROCm.
_PLATFORMS = {
    "nvidia": ("CUDA", "nvidia.com/gpu"),
    "amd": ("ROCm", "amd.com/gpu"),
    "intel": ("Intel GPUs", "gpu.intel.com/i915 or gpu.intel.com/xe"),
    "habana": ("Gaudi", "habana.ai/gaudi"),
    "aws": ("Neuron", "aws.amazon.com/neuron"),
    "google": ("TPUs", GOOGLE_TPU),
}
# The next two tables are from "CUDA Toolkit, Driver, and Architecture Matrix" in NVIDIA's data center driver docs.
# By major version of CUDA, the lowest compute capability that it still supports.
_OLDEST_CARD = {12: 5.0, 13: 7.5}
# The first CUDA for each later architecture, and the highest compute capability before that architecture.
_NEWEST_CARD_BEFORE = {(11, 0): 7.5, (11, 8): 8.9, (12, 8): 9.0}
_BFLOAT16 = Levels(lowest=8.0)  # the floor in vLLM's own check
_OTHER_ARCHITECTURE = ("old card", "new card", "other card", "dtype", "processor")  # keys of violations


def _on_v100(image: str) -> str:
    return pod_yaml(spec="nodeSelector:\n  accelerator: nvidia-tesla-v100").replace("image: trainer", f"image: {image}")


@rule(
    "image-mismatch",
    "An image or a dtype that the pod's card, driver or processor cannot run",
    subject=Pods(as_operated=True),
    default="warn",
    reads=[NODES],
    symptoms=[
        *(Symptom(Failure.CRASHED, key, cause="wrong-architecture") for key in _OTHER_ARCHITECTURE),
        Symptom(Failure.NO_IMAGE, "processor", saying="no match for platform|no matching manifest|no image found in"),
        Symptom(Failure.CRASHED, "on the CPU", cause="no-gpu-visible", needs_evidence=True),
        Symptom(Failure.CRASHED, "vendor"),
        Symptom(Failure.CRASHED, "driver", cause="driver-too-old"),
        Symptom(Failure.NOT_STARTED, "driver", saying="unsatisfied condition", cause="driver-too-old"),
    ],
    example=Example(
        _on_v100("pytorch/pytorch:2.9.1-cuda13.0-cudnn9-runtime"),
        _on_v100("pytorch/pytorch:2.9.1-cuda12.6-cudnn9-runtime"),
    ),
)
def image_mismatch(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Such a pod is scheduled, pulls its image and then fails, or holds a GPU and runs on the CPU. The rule reports:

    - One vendor's image on another's device, such as a ROCm image with `nvidia.com/gpu`. Vulkan runs on any,
      so llama.cpp's `-vulkan` tags are quiet. So is Ollama's default image with `OLLAMA_VULKAN=1`, from 0.12.11. From
      0.30 that is the default, and it only warns on an AMD card, for which Ollama has a ROCm build.
    - A CPU-only image of llama.cpp, TEI, vLLM or KServe's servers in a container that asks for a GPU. KServe's are
      not judged in a custom resource, since KServe may add `-gpu` to the tag.
    - A tag of TEI for another card. `turing-`, `86-`, `hopper-` and the like each name a compute capability, and a
      tag with no prefix runs on 8.0 to 8.9 only.
    - A tag for another processor, such as `-aarch64` or `-amd64`, in any container of the pod. The nodes' processor
      comes from `kubernetes.io/arch` or an instance type in the pod's selectors, or from the inventory.
    - A card that the image's CUDA has dropped: 12 needs compute capability 5.0, and 13 needs 7.5, so no V100.
      An older CUDA on a newer card is reported only for `pytorch/pytorch`, which mostly ships without PTX.
    - A major version of CUDA that the driver lacks: 11 needs 450, 12 needs 525 and 13 needs 580. A newer minor
      version works. This is only ever a warning, because the image's compatibility package may bridge the gap, and
      it is quiet where `VLLM_ENABLE_CUDA_COMPATIBILITY` or `LD_LIBRARY_PATH` turns that on.
    - vLLM with `--dtype bfloat16` below compute capability 8.0, as on a T4. SGLang falls back to float16 itself.

    The build comes from a policy's `images`, else from a table of well-known repositories under any mirror's prefix,
    else from a word in the tag such as `cuda12.8`, `cu130` or `rocm6.2`. Cards come from the pod's own selectors and
    the [inventory](inventory.md), and drivers from GPU Feature Discovery's node labels. An unknown tag, card or
    driver is quiet, and stale nodes are not used. So are devices that come through a claim, and ROCm's version.
    `devic.es/dri` and `squat.ai/dri` may be any vendor's card, so only a CPU-only image is wrong for them.

    Even in `deny` mode it only warns where some nodes would do, for a custom resource, for a tag of an unknown
    repository, and for a base image such as `nvidia/cuda`, whose programs may bring their own CUDA. So it does
    for a container that only sleeps, and for TEI's image with a `command` of its own.

    The limits for CUDA 11 to 13 are from NVIDIA's architecture matrix and its page on minor version compatibility.
    PyTorch's builds of CUDA 12.8 and 12.9 need 7.0, and its releases 2.7 and 2.11 with CUDA 12.8 need 7.5. The table
    of images names its sources. None of this was run on a GPU.
    """
    hardware = None
    for container in pod.devices_of:
        if not ((build := _build(container, context)) or context.launches(container)):
            continue
        hardware = hardware or _hardware_of(pod, context)
        for found in _of_container(pod, container, build, hardware, context):
            yield replace(found, certainty=Certainty.POSSIBLE) if only_waits(container, context.commands) else found
    yield from _processors(pod, context)


def _of_container(
    pod: GpuPod, container: Container, build: Build | None, hardware: PodHardware, context: RuleContext
) -> Iterator[Violation]:
    devices = pod.devices_of[container]
    vendors = {device.family.vendor for device in devices.values()}
    if build and build.vendor not in vendors:
        if _cannot_use(vendors, pod, container, build):
            yield _other_vendor(pod, next(iter(devices.values())), build)
        elif vendors == {"amd"} and build.vulkan and build.vulkan.is_on_unasked(container):
            yield _only_by_vulkan(next(iter(devices.values())), build, build.vulkan.variable)
    elif "nvidia" in vendors:
        if build and not build.version:
            yield from _compiled_for(pod, container, build, hardware)
        if build and build.vendor == "nvidia" and build.version:
            found = list(_cuda(pod, container, build, build.version, hardware))
            # nvidia-smi works with any image.
            if found and not (build.base and is_idle(container, context.commands, counting_sshd=True)):
                yield from found
        yield from _dtype(pod, container, hardware, context)


def _hardware_of(pod: GpuPod, context: RuleContext) -> PodHardware:
    return PodHardware(
        pod,
        context.builder,
        model_label=model_label(context),
        is_patch=context.request.is_patch,
    )


def _build(container: Container, context: RuleContext) -> Build | None:
    told = context.image_facts(container)
    if told is None or not (told.cuda or told.rocm or told.vendor):
        return build_of(container.image)
    vendor = told.vendor or ("nvidia" if told.cuda else "amd")
    version = {"nvidia": told.cuda, "amd": told.rocm}.get(vendor)
    return Build(vendor, parse_version(str(version or "")))


def _has_image(container: Container, build: Build) -> str:
    if build.vendor == CPU:
        return f"{container} has an image for CPUs only"
    version = f" {build.version}" if build.version else ""
    return f"{container} has an image for {_PLATFORMS[build.vendor][0]}{version}"


def _asks(device: DeviceRequest) -> str:
    """The words "asks for 1 nvidia.com/gpu", without the container's name before them."""
    return device.saying().removeprefix(f"{device.container} ")


def _cannot_use(vendors: set[str], pod: GpuPod, container: Container, build: Build) -> bool:
    """Whether a build for none of these vendors is known to be of no use with their devices."""
    if (build.retagged and pod.partial) or (build.vulkan and build.vulkan.may_be_on(container)):
        return False
    if build.vendor == CPU:
        return vendors <= {*_PLATFORMS, GENERIC}
    return _PLATFORMS.keys() >= {build.vendor, *vendors}


def _other_vendor(pod: GpuPod, device: DeviceRequest, build: Build) -> Violation:
    container = device.container
    vendor = device.family.vendor
    image = build.instead.get(vendor) or f"an image for {_PLATFORMS[vendor][0] if vendor in _PLATFORMS else 'that GPU'}"
    otherwise = "drop the request" if build.vendor == CPU else f"ask for {_PLATFORMS[build.vendor][1]}"
    on_cpu = build.vendor == CPU or build.falls_back
    may_bring_own = build.base or (on_cpu and container.argv.has_command)
    return Violation(
        f"{_has_image(container, build)}, but {_asks(device)}" + ", which it would leave idle" * on_cpu,
        f"use {image}, or {otherwise}",
        (*container.path, "image"),
        container,
        certainty=certain_unless(pod.partial or build.guessed or may_bring_own),
        key="on the CPU" if on_cpu else "vendor",
    )


def _only_by_vulkan(device: DeviceRequest, build: Build, variable: str) -> Violation:
    container = device.container
    return Violation(
        f"{_has_image(container, build)}, but {_asks(device)}, which it can use only if Vulkan runs on that card",
        f"use {build.instead['amd']}, or set {variable}=1 if you mean to use Vulkan",
        (*container.path, "image"),
        container,
        certainty=Certainty.POSSIBLE,
        key="on the CPU",
    )


def _compiled_for(pod: GpuPod, container: Container, build: Build, hardware: PodHardware) -> Iterator[Violation]:
    """Judges an image whose cards are set by its program, and not by a version of CUDA."""
    if build.oldest_card and (found := hardware.cards_outside(Levels(lowest=build.oldest_card))):
        key, needs, remedy = "old card", f"{build.oldest_card} or more", found.way_off("a newer card")
    elif build.only_cards and (found := hardware.cards_outside(Levels(*build.only_cards))):
        key, needs = "other card", " to ".join(map(str, dict.fromkeys(build.only_cards)))
        remedy = f"use the tag for that card, or {build.instead['nvidia']}"
    else:
        return
    yield Violation(
        f"{container} has an image for compute capability {needs}, but {found}",
        remedy,
        (*container.path, "image"),
        container,
        certainty=certain_unless(pod.partial or not found.sure or container.argv.has_command),
        key=key,
    )


def _processors(pod: GpuPod, context: RuleContext) -> Iterator[Violation]:
    unsuited: dict[str, Unsuited | None] = {}
    for container in pod.containers:
        if not (processor := processor_of(container.image)):
            continue
        if processor not in unsuited:
            unsuited[processor] = other_processors(processor, pod, _hardware_of(pod, context), context.builder)
        if (found := unsuited[processor]) and (found.everywhere or not _may_get_selector(pod)):
            build = build_of(container.image)
            elsewhere = f"run it on {processor} nodes" if found.everywhere else f"select {ARCH}: {processor}"
            yield Violation(
                f"{container} has an image tagged for {processor} processors, but {found}",
                f"use a tag for that processor, or {elsewhere}",
                (*container.path, "image"),
                container,
                certainty=certain_unless(pod.partial or build is None or build.guessed or not found.sure),
                key="processor",
            )


def _may_get_selector(pod: GpuPod) -> bool:
    """Whether its nodes may be chosen elsewhere, as a serving runtime's are by the service that uses it."""
    return pod.kind.blueprint or not pod.location.pattern or pod.may_inherit("nodeSelector")


def _cuda(pod: GpuPod, container: Container, build: Build, cuda: Version, hardware: PodHardware) -> Iterator[Violation]:
    def violation(key: str, needs: str, found: Unsuited, image: str, node: str, *, doubt: bool = True) -> Violation:
        problem = f"{_has_image(container, build)}, which needs {needs}, but {found}"
        remedy = f"use an image for {image}, or {found.way_off(node)}"
        path = (*container.path, "image")
        return Violation(problem, remedy, path, container, certainty=certain_unless(doubt), key=key)

    dropped = max((card for major, card in _OLDEST_CARD.items() if major <= cuda.major), default=0)
    oldest = max(dropped, build.oldest_card)
    if oldest and (found := hardware.cards_outside(Levels(lowest=oldest))):
        older = _older_cuda(build, hardware)
        doubt = pod.partial or build.guessed or build.base or not found.sure
        yield violation("old card", f"compute capability {oldest} or more", found, older, "a newer card", doubt=doubt)
        return  # another image or other nodes may settle the driver too
    if not build.ptx and cuda.minor is not None:
        first = next((each for each in _NEWEST_CARD_BEFORE if (cuda.major, cuda.minor) < each), None)
        if first and (found := hardware.cards_outside(Levels(highest=_NEWEST_CARD_BEFORE[first]))):
            needs = f"compute capability {_NEWEST_CARD_BEFORE[first]} or less"
            yield violation("new card", needs, found, f"CUDA {Version(*max(_NEWEST_CARD_BEFORE))}", "an older card")
    driver = FIRST_DRIVER.get(cuda.major)
    if driver and (found := hardware.drivers_outside(Levels(lowest=cuda.major))) and not uses_compatibility(container):
        needs = f"driver {driver} or newer (or CUDA's compatibility package)"
        yield violation("driver", needs, found, "an older major version", "a node with a newer driver")


def _older_cuda(build: Build, hardware: PodHardware) -> str:
    if hardware.cards_outside(Levels(lowest=_OLDEST_CARD[12])):
        return "CUDA 11"
    if build.base:
        return "CUDA 12"
    # Later builds for CUDA 12 often leave out cards that CUDA 12 itself supports. PyTorch's for 12.6 have them all.
    return "CUDA 12 that still supports that card" if build.ptx else "CUDA 12.6"


def _dtype(pod: GpuPod, container: Container, hardware: PodHardware, context: RuleContext) -> Iterator[Violation]:
    for launch in context.launches(container):
        # A script with branches may choose the dtype by the card.
        if not launch.launcher.fails_without_bfloat16 or launch.conditional:
            continue
        dtype = launch.setting("dtype")
        if dtype and dtype.text == "bfloat16" and (found := hardware.cards_outside(_BFLOAT16)):
            yield Violation(
                f"{container} runs {launch.launcher.title} with {dtype.spelling} bfloat16, "
                f"which needs compute capability {_BFLOAT16.lowest} or more, but {found}",
                f"set it to float16, or {found.way_off('a newer card')}",
                dtype.path,
                container,
                certainty=certain_unless(pod.partial or not found.sure),
                key="dtype",
                at=dtype.at,
            )
            return
