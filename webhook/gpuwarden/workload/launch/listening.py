"""Where a container's only server listens."""

from ipaddress import ip_address
from itertools import pairwise

from msgspec import Struct

from gpuwarden.kube.container import Container
from gpuwarden.workload.launch.commands import Script
from gpuwarden.workload.launch.images import may_be_rebuilt
from gpuwarden.workload.launch.launch import Launch
from gpuwarden.workload.launch.launchers import Launchers
from gpuwarden.workload.launch.set_up import runs_alone
from gpuwarden.workload.launch.words import Value


class Listener(Struct, frozen=True):
    """A server, with what is known of its address."""

    launch: Launch
    port: int | None
    port_given: Value | None  # None if it takes its default
    host: str | None
    host_given: Value | None

    @property
    def is_on_loopback(self) -> bool:
        """Whether it is sure to take connections only from within its pod."""
        try:
            return self.host == "localhost" or ip_address(self.host or "").is_loopback
        except ValueError:
            return False

    @property
    def image_may_differ(self) -> bool:
        """Whether an image that is not its makers' may move it, by an entry point or a variable of its own."""
        launch, spec = self.launch, self.launch.launcher.listens
        reads_image = launch.by_image or (self.port_given is None and bool(spec.image_ports))
        return reads_image and may_be_rebuilt(launch.container.image)

    def may_open(self, port: int) -> bool:
        """Whether it may listen on this port: its own, a further one of its row, or one that any flag names."""
        if self.port in (None, port) or port in self.launch.launcher.listens.other_ports:
            return True
        for before, word in pairwise(self.launch.command.words):
            flag = word.text.partition("=")[0] if word.text.startswith("-") else before.text
            if flag.endswith("port") and self._is_further(flag) and (word.value is None or str(port) in word.text):
                return True
        return False

    def _is_further(self, flag: str) -> bool:
        return self.port_given is None or flag != self.port_given.spelling


def only_listener(container: Container, script: Script, launch: Launch, launchers: Launchers) -> Listener | None:
    """Where a launch listens, if its flags are all in sight and nothing else in its container may listen."""
    launcher, spec = launch.launcher, launch.launcher.listens
    if not (spec.default_host and runs_alone(launch.command, script) and launch.flags_complete) or launch.conditional:
        return None
    if launchers.may_be_wrapper(launcher, launch.command, container.image if launch.by_image else None):
        return None
    if launch.value_of(spec.elsewhere_with) or launch.may_miss(spec.elsewhere_with):
        return None
    if launch.chooses_sizes or launch.runs_other_tool:
        return None
    host_given = launch.value_of(spec.host)
    return Listener(launch, launch.port, launch.value_of(launch.port_setting), _host(launch, host_given), host_given)


def _host(launch: Launch, given: Value | None) -> str | None:
    spec = launch.launcher.listens
    if launch.may_miss(spec.host):
        return None
    if given:
        return given.text
    return None if any(map(launch.may_hide, spec.host.variables)) else spec.default_host
