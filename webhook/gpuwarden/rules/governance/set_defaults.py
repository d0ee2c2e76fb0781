"""A team's defaults: their options, and the labels, which are set first. default_fields.py sets the rest."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from gpuwarden.cluster.facts.queues import CLUSTER_QUEUES, LOCAL_QUEUES, VOLCANO_QUEUES
from gpuwarden.cluster.facts.table import CLAIMS_AND_GROUPS, NAMESPACES, PRIORITY_CLASSES
from gpuwarden.documents.typed import about
from gpuwarden.json_values import dig
from gpuwarden.kube import priority
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.kind_names import KindName
from gpuwarden.kube.locations import PodShape
from gpuwarden.kube.managed_fields import was_sent
from gpuwarden.kube.metadata import check_label, check_pod_annotations, is_object_name
from gpuwarden.kube.objects import controller_of
from gpuwarden.kube.owner_selectors import is_free_of_selectors, labels_against_selector, labels_noted_as_safe
from gpuwarden.kube.schedulers import QUEUE_LABEL
from gpuwarden.kube.selectors import label_text
from gpuwarden.kube.taints import Toleration
from gpuwarden.kube.well_known import RELABEL_ANNOTATION
from gpuwarden.regex import regex
from gpuwarden.rules.cluster_names import LocalQueueName, NamespaceLabelKeys, PriorityClassName
from gpuwarden.rules.context import Origin, RuleContext
from gpuwarden.rules.examples import Example, job_yaml, pod_yaml
from gpuwarden.rules.loosening import if_taken_from, perhaps
from gpuwarden.rules.registry import GPU_OR_CLAIM_PODS, Options, rule
from gpuwarden.rules.violation import Applies, Certainty, Fix, FixStage, Violation, certain_unless
from gpuwarden.wording import listing, quote
from gpuwarden.workload.gpu_pod import GpuPod

_KYVERNO_VARIABLE = regex(r"\{\{\s*request\.")
_VARIABLE_NAME = regex(r"[-._a-zA-Z][-._a-zA-Z0-9]*")


class Defaults(Options, kw_only=True, frozen=True):
    queue: Annotated[LocalQueueName, about("the workload's LocalQueue of Kueue", loosens=perhaps)] = ""
    ttl_seconds_after_finished: Annotated[
        Annotated[int, Meta(ge=0)] | None, about("how long a Job is kept once it has ended")
    ] = None
    kinds: Annotated[
        tuple[KindName, ...], about("the kinds that get a queue and a TTL; default: every batch kind", loosens=perhaps)
    ] = ()
    labels: Annotated[dict[str, str], about("the labels of each GPU pod", loosens=perhaps)] = {}
    annotations: Annotated[dict[str, str], about("the annotations of each GPU pod")] = {}
    labels_from_namespace: Annotated[
        NamespaceLabelKeys,
        about("labels to copy from the namespace; these do replace the author's", loosens=if_taken_from),
    ] = ()
    priority_class_name: Annotated[PriorityClassName, about("the PriorityClass of each GPU pod", loosens=perhaps)] = ""
    scheduler_name: Annotated[str, about("the scheduler of each GPU pod", loosens=perhaps)] = ""
    tolerations: Annotated[tuple[Toleration, ...], about("added to those of each GPU pod", loosens=perhaps)] = ()
    env: Annotated[dict[str, str], about("variables for the containers that hold a GPU")] = {}

    def __post_init__(self) -> None:
        if QUEUE_LABEL in (*self.labels, *self.labels_from_namespace):
            raise ValueError(f"{QUEUE_LABEL} has no effect on the pods of a Job: give the option queue instead")
        for key, value in (*self.labels.items(), (QUEUE_LABEL, self.queue)):
            check_label(key, value)
        check_pod_annotations(self.annotations)
        for name in filter(None, (self.queue, self.priority_class_name, self.scheduler_name)):
            if not is_object_name(name):
                raise ValueError(
                    f"{quote(name)} is no valid name: use lower-case letters and digits, with - or . between"
                )
        for name in self.env:
            if not _VARIABLE_NAME.fullmatch(name):
                raise ValueError(f"env: {quote(name)} is no valid name for a variable")
        for key, text in (self.env | self.annotations).items():
            if _KYVERNO_VARIABLE.search(text):
                raise ValueError(f"{key}: a default is written as it is, and has no variables such as Kyverno's")
        if (self.ttl_seconds_after_finished or 0) >= 2**31:
            raise ValueError(f"ttlSecondsAfterFinished can be at most {2**31 - 1}")

    def names_written(self) -> set[str]:
        """The labels, annotations, variables and fields that these defaults may give a workload."""
        fields = {
            QUEUE_LABEL: self.queue,
            "ttlSecondsAfterFinished": self.ttl_seconds_after_finished is not None,
            priority.CLASS_FIELD: self.priority_class_name,
            "schedulerName": self.scheduler_name,
            "tolerations": self.tolerations,
        }
        keys = {*self.labels, *self.labels_from_namespace, *self.annotations, *self.env}
        return keys | {name for name, is_given in fields.items() if is_given}


@rule(
    "set-defaults",
    "A GPU workload that lacks a team's queue, labels, priority class or other defaults",
    subject=GPU_OR_CLAIM_PODS,
    default="off",
    mode_when_on="fix",
    quiet=True,
    options=Defaults,
    one_of=tuple(name for name in Defaults.__struct_fields__ if name not in (*Options.__struct_fields__, "kinds")),
    fix_stage=FixStage.DEFAULTS,
    reads=[NAMESPACES, PRIORITY_CLASSES, LOCAL_QUEUES, CLUSTER_QUEUES, VOLCANO_QUEUES, *CLAIMS_AND_GROUPS],
    example=Example(
        job_yaml(),
        job_yaml(metadata=f"labels:\n  {QUEUE_LABEL}: batch", pod=pod_yaml(spec="priorityClassName: low")),
        options="{queue: batch, priorityClassName: low}",
    ),
)
def set_labels(pod: GpuPod, options: Defaults, context: RuleContext) -> Iterator[Violation]:
    """Fills in what the author left out, before any other rule looks: a default queue satisfies `require-queue`.
    Only `labelsFromNamespace` replaces what an author wrote. [Team defaults](defaults.md) says what is written
    where, and when a default is held back so as not to harm a workload.
    """
    if not (options.labels or options.labels_from_namespace) or not has_metadata(pod, context):
        return
    known = context.namespace_labels or {}
    copied = {key: known[key] for key in options.labels_from_namespace if key in known}
    missing = {key: value for key, value in (options.labels | copied).items() if key not in pod.labels}
    wrong = {key: value for key, value in copied.items() if label_text(pod.labels.get(key, value)) != value}
    if not (missing or wrong) or not context.uses_gpus(pod):
        return
    selected = labels_against_selector(pod, missing | wrong)
    for key in sorted(selected):
        will_be_set = key in missing or key in labels_noted_as_safe(pod)
        yield Violation(
            f"GPU pods here have the label {key}={(missing | wrong)[key]}, and the workload's selector rules that out",
            "take that label out of the selector, and create the workload again if it exists",
            (*(pod.location.metadata_path or ())[:-2], "selector"),
            certainty=certain_unless(not will_be_set),
            key=f"selector {key}",
        )
    if addable := {key: value for key, value in missing.items() if key not in selected}:
        yield lacking_entries(pod, "labels", addable)
    for key, value in wrong.items():
        if key not in selected:
            yield _wrong_label(pod, key, value, context)
    if wrong.keys() - selected and pod.shape is not PodShape.POD and context.setting.fixes:
        yield from _note_for_pods(pod, sorted(wrong.keys() - selected), context)


def has_metadata(pod: GpuPod, context: RuleContext) -> bool:
    """Whether the pod has a place for labels and annotations. A patch's base may have any of them."""
    return pod.location.metadata_path is not None and not context.request.is_patch


def lacking_entries(pod: GpuPod, section: str, entries: Mapping[str, str]) -> Violation:
    place = (*(pod.location.metadata_path or ()), section)
    shown = listing([f"{key}={value}" for key, value in entries.items()] if section == "labels" else list(entries))
    edits = [Edit("set", (*place, key), value) for key, value in entries.items()]
    return Violation(
        f"the pod lacks {section} that GPU pods get here", f"add {shown}", pod.anchor, fix=Fix(edits), key=section
    )


def _wrong_label(pod: GpuPod, key: str, value: str, context: RuleContext) -> Violation:
    problem = f"the pod's label {key} is {quote(pod.labels[key])}, and its namespace's is {quote(value)}"
    edit = Edit("set", (*(pod.location.metadata_path or ()), "labels", key), value)
    violation = Violation(problem, f"set it to {value}", pod.label_path(key), key=f"label {key}")
    if pod.shape is not PodShape.POD or _may_relabel(pod, key, value, context):
        return replace(violation, fix=Fix([edit]))
    remedy = "change it in its owner's template, as that may select pods by it; if it is not there, replace the pod"
    return replace(violation, remedy=remedy, certainty=Certainty.POSSIBLE)


def _may_relabel(pod: GpuPod, key: str, value: str, context: RuleContext) -> bool:
    """Whether a Pod stays in its owner's selector with this value of the label.

    A template has its selector beside it, but a Pod does not show one. So this goes by what else the Pod shows, and
    last by the annotation that `_note_for_pods` left in its template.
    """
    request, path = context.request, pod.label_path(key)
    if request.old is not None and dig(request.old, path) == value:
        return True
    is_new = request.old is None and request.origin is Origin.API
    has_invented_owner = is_new and context.kinds.row_of(controller_of(pod.object)).built_in
    is_ours = was_sent(pod.object, path) is False
    return has_invented_owner or is_ours or is_free_of_selectors(pod, context.kinds) or key in labels_noted_as_safe(pod)


def _note_for_pods(template: GpuPod, keys: list[str], context: RuleContext) -> Iterator[Violation]:
    """Notes in a service's template that these labels are in no selector, so that they are replaced on its pods."""
    request, metadata = context.request, template.location.metadata_path or ()
    if request.origin is not Origin.API or template.kind.lifetime == "batch" or labels_noted_as_safe(template) == keys:
        return
    if request.old is not None and dig(request.old, metadata[:-1]) == dig(context.original, metadata[:-1]):
        return  # a change of ours alone would replace the running pods
    edit = Edit("set", (*metadata, "annotations", RELABEL_ANNOTATION), " ".join(keys))
    yield Violation(
        f"the template and its namespace differ in {listing(keys)}",
        "drop that from the template's labels",
        template.label_path(keys[0]),
        fix=Fix([edit], Applies.TO_WORKLOAD) if template.may_write(edit.path) else None,
        certainty=Certainty.POSSIBLE,
        key="note",
    )
