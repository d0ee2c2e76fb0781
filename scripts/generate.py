"""The files that are derived from the code. Run through scripts/generate."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from gpuwarden.cluster.facts.table import chart_rules
from gpuwarden.install.registration import definition
from gpuwarden.install.sandbox.programs import fetch
from gpuwarden.policy.schema import schema_text
from scripts.rule_reference import default_policy, reference

ROOT = Path(__file__).resolve().parent.parent
NAMESPACE = """\
# Written by scripts/generate from manifests/chart, for Kubernetes {versions}.
apiVersion: v1
kind: Namespace
metadata:
  name: gpuwarden
  labels:
    pod-security.kubernetes.io/enforce: restricted
"""


def plain_yaml(version: str, versions: str) -> str:
    helm = fetch(["kubernetes-helm", "kustomize"]) / "helm"
    command = [
        helm,
        "template",
        "gpuwarden",
        ROOT / "manifests/chart",
        "--namespace=gpuwarden",
        f"--kube-version={version}",
    ]
    # Helm's versions differ in the blank lines that they leave.
    lines = subprocess.check_output(command, text=True).splitlines()
    return NAMESPACE.format(versions=versions) + "".join(f"{line}\n" for line in lines if line.strip())


GENERATED: dict[str, Callable[[], str]] = {
    "docs/rules.md": reference,
    "docs/schema.json": schema_text,
    "manifests/chart/files/admission.json": lambda: json.dumps(definition(), indent=1) + "\n",
    "manifests/chart/files/facts.json": lambda: json.dumps(chart_rules(), indent=1) + "\n",
    "manifests/install.yaml": lambda: plain_yaml("1.34.0", "1.28 and later"),
    "manifests/install-1.25.yaml": lambda: plain_yaml("1.25.0", "1.25 to 1.27, where every entry fails open"),
    "policies/defaults.yaml": default_policy,
}


def main() -> int:
    stale = []
    for name, make in GENERATED.items():
        path, text = ROOT / name, make()
        if not path.exists() or path.read_text() != text:
            stale.append(name)
            if "--check" not in sys.argv:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
    if stale and "--check" in sys.argv:
        print(f"stale: {', '.join(stale)}; run scripts/generate", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
