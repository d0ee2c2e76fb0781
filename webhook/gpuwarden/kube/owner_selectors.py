"""How a controller finds its pods by their labels.

If a new pod does not match its owner's selector, the owner lets go of it and makes another, without end. A Pod does
not show that selector, so its template says which labels are safe to change.
"""

from collections.abc import Mapping

from gpuwarden.json_values import JsonMap, as_map, as_text, dig
from gpuwarden.kube.kinds import KnownKinds
from gpuwarden.kube.objects import controller_of
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.selectors import from_label_selector, from_labels
from gpuwarden.kube.well_known import RELABEL_ANNOTATION

# The API server selects a Job's pods by this, unless the Job has `manualSelector`.
_JOB_UID_LABEL = "controller-uid"


def labels_against_selector(template: Pod, labels: Mapping[str, str]) -> set[str]:
    """The keys of those labels that would take the template's pods out of the selector beside it."""
    metadata = template.location.metadata_path or ()
    selector = as_map(dig(template.object, (*metadata[:-2], "selector"))) if len(metadata) > 2 else {}
    if {"matchLabels", "matchExpressions"} & selector.keys():
        needs = from_label_selector(selector)
    else:  # a ReplicationController's
        needs = from_labels(selector)
    return {need.key for need in needs if need.key in labels and not need.accepts(labels[need.key])}


def labels_noted_as_safe(pod: Pod) -> list[str]:
    """The keys that the pod's annotation says are in no selector of its owner."""
    return as_text(pod.annotations.get(RELABEL_ANNOTATION)).split()


def is_released_unstarted(pod: JsonMap, stored: JsonMap) -> bool:
    """Whether an update takes a Pod from its owner before it has started, as when it never matched the selector."""
    return bool(controller_of(stored)) and not controller_of(pod) and dig(stored, ("status", "phase")) == "Pending"


def is_free_of_selectors(pod: Pod, kinds: KnownKinds) -> bool:
    """Whether a Pod has no owner that could select it by a label of its author's."""
    if not (owner := controller_of(pod.object)):
        return True
    row = kinds.row_of(owner)
    # An operator of batch jobs finds its pods by labels of its own.
    return row.lifetime == "batch" and (not row.built_in or _JOB_UID_LABEL in pod.labels)
