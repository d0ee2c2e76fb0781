"""A control plane with nodes, and the webhook registered."""

import base64
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from gpuwarden.client.api import Api, ApiError
from gpuwarden.cluster.facts.files import load_objects
from gpuwarden.cluster.facts.table import NODES, POOL_SOURCES
from gpuwarden.documents.writer import dump_yaml
from gpuwarden.install.certs.certificates import write_certificates
from gpuwarden.install.probe import answering_phases
from gpuwarden.install.registration import FIRST_MINOR_WITH_CONDITIONS, Registration
from gpuwarden.install.sandbox import assets, programs
from gpuwarden.install.sandbox.control_plane import CONTROLLER_PROGRAMS, CONTROLLERS, ControlPlane
from gpuwarden.install.sandbox.objects import create_objects, default_pools, node_objects, quotas_are_enforced
from gpuwarden.install.sandbox.processes import Process, free_port
from gpuwarden.kube.objects import name_of
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, configuration_path
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.files import Enforcement
from gpuwarden.policy.loading import load_policy_and_cluster


class Webhook:
    """`gpuwarden serve` beside a control plane."""

    def __init__(self, plane: ControlPlane, arguments: Sequence[object], metrics_port: int | None = None) -> None:
        self.plane = plane
        self.port = free_port()
        self.metrics_url = f"http://127.0.0.1:{metrics_port}/metrics" if metrics_port else ""
        self.certs = plane.folder / f"webhook-{self.port}"
        write_certificates(self.certs, ["127.0.0.1"])
        command = [sys.executable, "-m", "gpuwarden", "serve", "--host=127.0.0.1", f"--port={self.port}"]
        command += [f"--tls-cert={self.certs / 'tls.crt'}", f"--tls-key={self.certs / 'tls.key'}"]
        command += [f"--metrics-port={metrics_port}"] if metrics_port else []
        environment = {**plane.environment(), "TMPDIR": str(self.certs)}
        self.process = Process("webhook", [*command, *arguments], self.certs, environment)

    def register(
        self,
        policy: Policy,
        phases: Sequence[str] = tuple(CONFIGURATION_KINDS),
        namespace: str = "default",
        *,
        fail_open: bool = False,
    ) -> None:
        """Registers the webhook, and returns once the API server really calls it."""
        api = self.plane.api
        registration = Registration(
            f"https://127.0.0.1:{self.port}",
            base64.b64encode((self.certs / "ca.crt").read_bytes()).decode(),
            has_conditions=int(api.get("/version")["minor"].rstrip("+")) >= FIRST_MINOR_WITH_CONDITIONS,
            fail_open=fail_open,
        )
        for phase, configuration in zip(CONFIGURATION_KINDS, registration.configurations(policy), strict=True):
            if phase in phases:
                api.call("POST", configuration_path(phase), configuration)
        self.process.wait_until(lambda: answering_phases(api, namespace).keys() == set(phases))

    def wait_for_cluster_knowledge(self) -> None:
        self.process.wait_until(lambda: "cluster-known" in self.process.log.read_text())


@contextmanager
def control_plane(
    version: str | None = None,
    *,
    controllers: Sequence[str] = CONTROLLERS,
    api_flags: Sequence[str] = (),
) -> Iterator[ControlPlane]:
    """A running control plane, which is removed afterwards."""
    binaries = programs.control_plane(version)
    with tempfile.TemporaryDirectory(prefix="gpuwarden-sandbox-", ignore_cleanup_errors=True) as folder:
        plane = ControlPlane(binaries, Path(folder))
        try:
            plane.start(controllers=controllers, api_flags=api_flags)
            yield plane
        finally:
            plane.stop()


@contextmanager
def sandbox(
    policies: Sequence[str] = (),
    nodes: str | None = None,
    version: str | None = None,
    cluster_paths: Sequence[str] = (),
    note: Callable[[str], None] = lambda _: None,
    enforcement: Enforcement = "enforce",
) -> Iterator[Webhook]:
    """Starts all that `gpuwarden sandbox` offers. `enforcement` means what the chart's value does."""
    policy, cluster = load_policy_and_cluster(policies, nodes, cluster_paths)
    pools = [*NODES.combine(policy.seen_pools, list(cluster.of(NODES).all_seen())), *policy.declared_pools]
    objects = load_objects(cluster_paths)
    if not (pools or any(objects.get(kind) for kind in POOL_SOURCES)):
        pools = default_pools()
    controllers, on_trial = _available_controllers(note), enforcement != "enforce"
    with ExitStack() as stack:
        plane = stack.enter_context(control_plane(version, controllers=controllers))
        for node in node_objects(pools, objects.pop(NODES, ())):
            plane.api.call("POST", "/api/v1/nodes", node)
        arguments = [f"--policy={path}" for path in policies]
        if on_trial:
            arguments.append(f"--enforcement={enforcement}")
        if unwatched := create_objects(plane.api, objects, note):
            file = plane.folder / "cluster.yaml"
            file.write_text(dump_yaml(unwatched), encoding="utf-8")
            arguments.append(f"--cluster={file}")
        webhook = Webhook(
            plane,
            [*arguments, "--workers=1", "--refuse-in=validate", "--watch-cluster", f"--kubeconfig={plane.kubeconfig}"],
            metrics_port=free_port(),
        )
        stack.callback(webhook.process.stop)
        with _probe_namespace(plane.api) if objects else nullcontext("default") as namespace:
            webhook.register(policy, namespace=namespace, fail_open=on_trial)
        webhook.wait_for_cluster_knowledge()
        if controllers:
            plane.processes["kube-controller-manager"].wait_until(lambda: quotas_are_enforced(plane.api))
        for process in plane.processes.values():
            process.check_running()
        yield webhook


def _available_controllers(note: Callable[[str], None]) -> Sequence[str]:
    """All of ours, or none if the user's folder lacks their programs, as envtest's does."""
    if (own := assets.own_folder()) and (absent := assets.missing_from(own, CONTROLLER_PROGRAMS)):
        note(
            f"{assets.VARIABLE} has no {' or '.join(absent)}, so only the API server and the webhook run: "
            "workloads make no pods, pods get no node, and quotas are not enforced"
        )
        return ()
    return CONTROLLERS


@contextmanager
def _probe_namespace(api: Api) -> Iterator[str]:
    """A namespace for the pod with which we try the webhook, as a quota or LimitRange in `default` could refuse it."""
    name = name_of(api.call("POST", "/api/v1/namespaces", {"metadata": {"generateName": "gpuwarden-probe-"}}).body)
    yield name
    ending = api.call("DELETE", f"/api/v1/namespaces/{name}").body
    # It is empty, so there is no need to wait for the namespace controller, unless that was quicker.
    with suppress(ApiError):
        api.call("PUT", f"/api/v1/namespaces/{name}/finalize", {**ending, "spec": {}})
