"""From Kubernetes 1.35, an update may change the resources of a suspended Job."""

import msgspec
import pytest

from gpuwarden.admission.decision import Loaded, decide
from gpuwarden.admission.envelope import AdmissionRequest
from tests.admission import admit
from tests.queues import labelled
from tests.support import GPU, compiled, pod, review, workload

LOADED = Loaded(compiled(rules={"max-gpus": {"perPod": 4, "perWorkload": 6}}))


def suspended(limits):
    return workload(pod(limits), "Job", parallelism=2, suspend=True)


@pytest.mark.parametrize("phase", ["mutate", "validate"])
@pytest.mark.parametrize(
    ("before", "after", "refused_by"),
    [
        ({GPU: 1}, {GPU: 3}, None),
        ({GPU: 1}, {GPU: 4}, "6 per workload"),
        ({"cpu": 1}, {GPU: 5}, "4 per pod"),
        ({GPU: 8}, {GPU: 5}, None),
        ({GPU: 5}, {GPU: 8}, "4 per pod"),
        ({GPU: 8}, {"cpu": 1}, None),
        ({GPU: 1}, {"nvidia.com/gpus": 1}, "resource-name-typo"),
    ],
)
def test_new_resources_are_refused_if_they_are_worse(phase, before, after, refused_by):
    sent = review(suspended(after), suspended(before))["request"]
    response, _, _ = decide(phase, msgspec.convert(sent, AdmissionRequest), LOADED)
    assert response.allowed == (refused_by is None)
    assert response.allowed or refused_by in response.status.message
    assert not response.patch


def test_a_queued_job_that_gains_a_gpu_is_patched_only_where_it_may_change():
    """The API server would refuse the whole update for a patch to any other field."""
    before = labelled(suspended({"cpu": 1}))
    after = labelled(workload(pod({GPU: 1}, annotations={"gpuwarden.io/accelerator": "h100"}), "Job", suspend=True))
    stored, told = admit(after, before, rules={"runtime-class": {"mode": "fix", "name": "nvidia"}})
    assert stored["spec"]["template"]["spec"].keys() - after["spec"]["template"]["spec"].keys() == {"affinity"}
    assert "[runtime-class]" in told
