"""Each custom kind reaches the webhook, and only its own operator's objects are passed over."""

import pytest

from gpuwarden.install.sandbox.session import Webhook, control_plane
from gpuwarden.policy.loading import load_policy
from tests.kind_samples import SAMPLES
from tests.live import KUBERNETES, apply, define_kinds, dry_run, kubectl
from tests.support import GPU, pod, policy_file, workload, write

CUSTOM = [sample for sample in SAMPLES if "." in sample.group]
OPERATOR = "system:serviceaccount:dynamo-system:dynamo-operator"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("policy") / "p.yaml", policy_file(rules={"max-gpus": {"perWorkload": 0}}))
    with control_plane(KUBERNETES) as started:
        webhook = Webhook(started, [f"--policy={path}", "--workers=1"])
        try:
            webhook.register(load_policy(path))
            define_kinds(started, [sample.object for sample in CUSTOM])
            yield started
        finally:
            webhook.process.stop()


@pytest.mark.parametrize("sample", CUSTOM, ids=str)
def test_the_cap_holds_at_apply(plane, sample):
    stored, told = dry_run(plane, sample.object)
    assert (stored is None, f"asks for {sample.gpus} GPUs at once" in told) == (sample.gpus > 0,) * 2


@pytest.mark.parametrize(("owner", "admitted"), [("DynamoComponentDeployment", True), ("Other", False)])
def test_an_operators_object_is_passed_over_only_if_its_owner_was_judged(plane, owner, admitted):
    kubectl(plane, "create", "clusterrolebinding", owner.lower(), "--clusterrole=cluster-admin", f"--user={OPERATOR}")
    made = workload(pod({GPU: 1}))
    reference = {"apiVersion": "nvidia.com/v1alpha1", "kind": owner, "name": "o", "uid": "1", "controller": True}
    made["metadata"]["ownerReferences"] = [reference]
    result = apply(plane, made, "--dry-run=server", f"--as={OPERATOR}", check=False)
    assert (result.returncode == 0, "[max-gpus]" in result.stderr) == (admitted, not admitted)
