"""The request rules refuse exactly the amounts that the API server refuses."""

import pytest

from gpuwarden.install.sandbox.session import control_plane
from tests.live import KUBERNETES, dry_run
from tests.support import judge, only, pod

RULES = only("request-without-limit", "request-limit-mismatch", "fractional-gpu", "invalid-quantity")
AMOUNTS = [(2, 2), (2, None), (None, 2), (None, 0), (8, 6), (0, 1), (0.5, None), (-1, None)]


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES) as started:
        yield started


@pytest.mark.parametrize("name", ["rdma/hca_A", "nvidia.com/gpu", "kubernetes.io/batch-cpu", "notkubernetes.io/a"])
def test_we_agree_with_the_api_server(plane, name):
    for amounts in AMOUNTS:
        if "kubernetes.io/" in name and amounts in ((0, 1), (-1, None)):
            continue  # refused for any resource, and these are not ours to judge
        obj = pod(*(None if amount is None else {name: amount} for amount in amounts))
        stored, told = dry_run(plane, obj)
        assert judge(obj, rules=RULES).allowed == bool(stored), (amounts, told)
