"""Plays cert-manager: its kinds, its issuers, and an injector that overwrites caBundle, as releases before 1.19 do."""

import base64
import contextlib
import threading
from datetime import UTC, datetime

from gpuwarden.client.api import ApiError
from gpuwarden.install.certs.certificates import make_ca, make_leaf
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, configuration_path
from tests.live import eventually

GROUP = "/apis/cert-manager.io/v1"


def encoded(data):
    return base64.b64encode(data).decode()


def new_tls_data(host, ca=None):
    now = datetime.now(UTC)
    ca = ca or make_ca(now)
    leaf = make_leaf(ca, [host], now)
    files = {"ca.crt": ca.certificate_pem, "tls.crt": leaf.certificate_pem, "tls.key": leaf.key_pem}
    return {name: encoded(data) for name, data in files.items()}


def create_tls_secret(api, namespace, name, data):
    secret = {"metadata": {"name": name}, "type": "kubernetes.io/tls", "data": data}
    api.call("POST", f"/api/v1/namespaces/{namespace}/secrets", secret)


class CertManager:
    def __init__(self, api):
        self.api, self.ca = api, make_ca(datetime.now(UTC))
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        for kind in ("Issuer", "Certificate"):
            plural = f"{kind.lower()}s"
            spec = {
                "group": "cert-manager.io",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            }
            definition = {"metadata": {"name": f"{plural}.cert-manager.io"}, "spec": spec}
            api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
            eventually(lambda plural=plural: api.find(f"{GROUP}/{plural}"))

    def act(self):
        for each in self.api.get(f"{GROUP}/certificates")["items"]:
            namespace, spec = each["metadata"]["namespace"], each["spec"]
            if "dnsNames" in spec and not self.api.find(f"/api/v1/namespaces/{namespace}/secrets/{spec['secretName']}"):
                create_tls_secret(self.api, namespace, spec["secretName"], new_tls_data(spec["dnsNames"][0], self.ca))
        for phase in CONFIGURATION_KINDS:
            for each in self.api.get(configuration_path(phase))["items"]:
                if "cert-manager.io/inject-ca-from" in each["metadata"].get("annotations", {}):
                    for hook in each["webhooks"]:
                        hook["clientConfig"]["caBundle"] = encoded(self.ca.certificate_pem)
                    path = configuration_path(phase, each["metadata"]["name"])
                    self.api.call("PUT", path, each, fieldManager="cert-manager-cainjector")

    @contextlib.contextmanager
    def running(self):
        stop = threading.Event()

        def run():
            while not stop.wait(0.5):
                with contextlib.suppress(ApiError):  # a conflict, or a namespace that is ending
                    self.act()

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
