"""The caBundles of our two webhook configurations, and what the chart's annotations say about them."""

from datetime import datetime

from gpuwarden.client.api import Api
from gpuwarden.install.certs.issuing import read_certificates
from gpuwarden.install.certs.secret import decoded
from gpuwarden.install.certs.trust import Certificates, is_trusted
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, SECRET_ANNOTATION, configuration_path
from gpuwarden.report.log import log

SELF_MANAGED = "self-managed"
# The chart's _certificate.tpl writes these, and says what they mean.
_MODE = "gpuwarden.io/certificate-mode"
_KEEPER = "gpuwarden.io/ca-keeper"
_GIVEN_BUNDLE = "gpuwarden.io/ca-bundle"
_MANAGER = "gpuwarden"


class Bundles:
    """As they were at one moment. A write fails with a conflict if the configuration has changed since."""

    def __init__(self, api: Api, registration: str) -> None:
        self._api = api
        paths = (configuration_path(phase, registration) for phase in CONFIGURATION_KINDS)
        self._configurations = {path: found for path in paths if (found := api.find(path))}
        self._annotations = [as_map(each["metadata"].get("annotations")) for each in self._configurations.values()]
        hooks = [hook for each in self._configurations.values() for hook in as_list(each.get("webhooks"))]
        self.texts = list(dict.fromkeys(as_text(hook["clientConfig"].get("caBundle")) for hook in hooks))
        self.authorities = [read_certificates(decoded(text)) for text in self.texts]
        # Whether the chart has left caBundle to the replicas in every mode, and lets them list their pods.
        self.handed_over = any(each.get(_KEEPER) == "replicas" for each in self._annotations)
        self.given = next((as_text(each.get(_GIVEN_BUNDLE)) for each in self._annotations), "")

    def are_kept_by(self, mode: str, secret_name: str) -> bool:
        """False for the old replicas of a rollout that changes the mode or the Secret."""
        if mode == SELF_MANAGED:
            return all(each.get(_MODE, SELF_MANAGED) == SELF_MANAGED for each in self._annotations)
        ours = {_KEEPER: "replicas", _MODE: mode, SECRET_ANNOTATION: secret_name}
        return all(ours.items() <= each.items() for each in self._annotations)

    def trust(self, chain: Certificates, now: datetime) -> bool:
        return all(is_trusted(chain, each, now) for each in self.authorities)

    def publish(self, bundle: str) -> None:
        for path, configuration in self._configurations.items():
            changes: list[JsonMap] = [
                {"op": "add", "path": f"/webhooks/{at}/clientConfig/caBundle", "value": bundle}
                for at, hook in enumerate(as_list(configuration.get("webhooks")))
                if hook["clientConfig"].get("caBundle") != bundle
            ]
            written = configuration
            if changes:
                written = self._patch(path, configuration, changes)
                log("ca-bundle-written", configuration=configuration["kind"])
            if self.handed_over:
                self._disown(path, written)

    def _disown(self, path: str, configuration: JsonMap) -> None:
        """A release may hold an older caBundle, and applying that server-side would conflict with any owner."""
        managers = as_list(configuration["metadata"].get("managedFields"))
        others = [each for each in managers if each.get("manager") != _MANAGER]
        if others and others != managers:
            self._patch(path, configuration, [{"op": "replace", "path": "/metadata/managedFields", "value": others}])

    def _patch(self, path: str, configuration: JsonMap, changes: list[JsonMap]) -> JsonMap:
        version = configuration["metadata"]["resourceVersion"]
        unchanged = {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
        return self._api.call("PATCH", path, [unchanged, *changes], fieldManager=_MANAGER).body
