"""What `check` learns from one file for its verdict on another."""

from tests.cases.model_servers import ONE, script, server, service
from tests.support import run, write

POLICY = """\
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata: {name: acme}
spec:
  launchers:
    - {name: acme, server: true, commands: [acme serve], serviceLinks: [{service: acme-api}]}
"""


def test_a_service_that_only_a_policy_names_is_found_in_another_file(tmp_path):
    policy, folder = tmp_path / "policy.yaml", tmp_path / "deploy"
    write(policy, POLICY)
    folder.mkdir()
    write(folder / "a.yaml", server(ONE, image="ml/acme:1", **script("acme serve m")))
    assert "service-link-clash" not in run("check", "--policy", policy, folder).output
    write(folder / "b.yaml", service("acme-api"))
    assert "service-link-clash" in run("check", "--policy", policy, folder).output
