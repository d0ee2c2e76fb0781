"""Caps that a platform team sets."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from gpuwarden.documents.text import listing
from gpuwarden.documents.typed import about
from gpuwarden.hardware.demand import GPU, GpuPod
from gpuwarden.kube.quantity import show_number
from gpuwarden.rules.base import Example, Options, Scene, Violation, pod_yaml, rule


class GpuCaps(Options, kw_only=True, frozen=True):
    per_container: Annotated[Annotated[int, Meta(ge=0)] | None, about("the most devices for one container")] = None
    per_pod: Annotated[Annotated[int, Meta(ge=0)] | None, about("the most devices for one pod")] = None


@rule(
    "max-gpus",
    "More GPUs than the policy allows",
    default="off",
    needs=(GPU,),
    options=GpuCaps,
    one_of=("per_container", "per_pod"),
    example=Example(pod_yaml("nvidia.com/gpu: 2"), pod_yaml(), options="{perPod: 1}"),
)
def max_gpus(pod: GpuPod, options: GpuCaps, scene: Scene) -> Iterator[Violation]:
    """Devices of all families are added up. A slice or a share counts as the cards that it touches.

    A pod's total is its effective request: containers and sidecars together, or its largest init step
    if that is more.
    """
    if (cap := options.per_container) is not None:
        for container, asks in pod.asks_of.items():
            cards = pod.cards(container)
            if (total := sum(cards.values())) > cap:
                yield Violation(
                    f"{container} asks for {show_number(total)} GPUs ({listing(cards)}), "
                    f"over the cap of {cap} per container",
                    f"ask for {cap} or fewer",
                    next(iter(asks.values())).path,
                    container,
                    excess=(str(container), total - cap),
                )
    if (cap := options.per_pod) is not None:
        cards = pod.total_cards()
        if (total := sum(cards.values())) > cap:
            yield Violation(
                f"the pod asks for {show_number(total)} GPUs ({listing(cards)}) in "
                f"{listing(map(str, pod.asks_of)) or 'all'}, over the cap of {cap} per pod",
                f"ask for {cap} or fewer",
                pod.anchor,
                excess=("pod", total - cap),
            )


class ContainerCap(Options, kw_only=True, frozen=True):
    max: Annotated[Annotated[int, Meta(ge=1)] | None, about("the most containers, sidecars included")] = None


@rule(
    "max-containers",
    "More containers in a GPU pod than the policy allows",
    default="off",
    options=ContainerCap,
    one_of=("max",),
    example=Example(
        pod_yaml(spec="initContainers:\n  - {name: proxy, image: proxy, restartPolicy: Always}"),
        pod_yaml(spec="initContainers:\n  - {name: fetch, image: fetcher}"),
        options="{max: 1}",
    ),
)
def max_containers(pod: GpuPod, options: ContainerCap, scene: Scene) -> Iterator[Violation]:
    """Counts what runs at once: containers and sidecars, but not init or ephemeral containers."""
    yield from too_many_containers(pod, options.max, "GPU")


def too_many_containers(pod: GpuPod, cap: int | None, kind: str) -> Iterator[Violation]:
    running = pod.running()
    if cap is not None and len(running) > cap:
        yield Violation(
            f"the {kind} pod runs {len(running)} containers at once "
            f"({listing(each.name for each in running)}), over the cap of {cap}",
            f"run {cap} or fewer, or split the pod",
            running[cap].path,
            excess=("pod", len(running) - cap),
        )
