"""The self-managed certificate, through years of a clock that the test sets."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from gpuwarden.client.api import ApiError
from gpuwarden.install.certs.certificates import decoded, read_certificates
from gpuwarden.install.certs.keeper import CertificateKeeper
from gpuwarden.install.sandbox.session import control_plane
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, configuration_path
from tests.chart import render
from tests.live import KUBERNETES, kubectl
from tests.support import as_list, need

HOST = "gpuwarden.gpuwarden.svc"
SECRET = "/api/v1/namespaces/default/secrets/tls"
START = datetime(2030, 1, 1, tzinfo=UTC)
AKS_TERM = need("control-plane", "DoesNotExist")


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES, controllers=()) as started:
        objects = render({"webhook": {"namespaceExpressions": [AKS_TERM]}}, f"{KUBERNETES}.0")
        kubectl(started, "create", "-f", "-", stdin=as_list(each for each in objects if "webhooks" in each))
        yield started


@pytest.fixture
def replicas(plane, tmp_path):
    yield {
        file: CertificateKeeper(plane.api, "default/tls", [HOST], "gpuwarden", file)
        for file in (tmp_path / name for name in "abcd")
    }
    plane.api.call("DELETE", SECRET)


def hooks(plane):
    return [
        hook
        for phase in CONFIGURATION_KINDS
        for hook in plane.api.get(configuration_path(phase, "gpuwarden"))["webhooks"]
    ]


def assert_trusted(plane, files, now):
    """Returns the CAs, and the certificates that are served."""
    (bundle,) = {hook["clientConfig"]["caBundle"] for hook in hooks(plane)}
    authorities = read_certificates(decoded(bundle))
    verifier = PolicyBuilder().store(Store(authorities)).time(now).build_server_verifier(x509.DNSName(HOST))
    served = {read_certificates(file.read_bytes())[0] for file in files if file.exists()}
    for leaf in served:
        verifier.verify(leaf, [])
    return authorities, served


def test_racing_replicas_agree_and_touch_only_ca_bundle(plane, replicas):
    def without_bundles():
        return [{**hook, "clientConfig": hook["clientConfig"]["service"]} for hook in hooks(plane)]

    def until_done(keeper):
        while True:
            try:
                return keeper.reconcile(START)
            except ApiError as error:
                if error.status != 409:
                    raise

    before = without_bundles()
    with ThreadPoolExecutor() as pool:
        list(pool.map(until_done, replicas.values()))
    assert len(assert_trusted(plane, replicas, START)[1]) == 1
    assert without_bundles() == before
    assert AKS_TERM in before[0]["namespaceSelector"]["matchExpressions"]


def test_twenty_years_pass_and_every_replica_is_always_trusted(plane, replicas):
    two = dict(list(replicas.items())[:2])
    leaves, authorities, overlaps = set(), set(), 0
    for days in range(0, 20 * 365, 100):
        for seconds, keeper in zip((0, 1, 10, 11), [*two.values()] * 2, strict=True):
            now = START + timedelta(days, seconds)
            keeper.reconcile(now)
            trusted, served = assert_trusted(plane, two, now)
        (leaf,) = served
        assert leaf.not_valid_after_utc - now > timedelta(days=100)
        leaves.add(leaf)
        authorities.add(trusted[0])
        overlaps += len(trusted) > 1
    assert (len(authorities), len(trusted)) == (3, 1)
    assert len(leaves) > 20
    assert overlaps >= 2


@pytest.mark.parametrize("damage", ["secret deleted", "secret garbled", "bundle wiped"])
def test_damage_heals(plane, replicas, damage):
    for keeper in replicas.values():
        keeper.reconcile(START)
    if damage == "secret deleted":
        plane.api.call("DELETE", SECRET)
    elif damage == "secret garbled":
        plane.api.call(
            "PATCH",
            SECRET,
            [{"op": "replace", "path": f"/data/{key}", "value": "eA=="} for key in ("ca.key", "tls.crt")],
        )
    else:
        plane.api.call(
            "PATCH",
            configuration_path("mutate", "gpuwarden"),
            [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}],
        )
    for moment in (timedelta(seconds=1), timedelta(seconds=9), timedelta(hours=2)):
        for keeper in replicas.values():
            keeper.reconcile(START + moment)
            trusted, served = assert_trusted(plane, replicas, START + moment)
    assert (len(trusted), len(served)) == (1, 1)
