"""Checks the .github/ of the current folder: with actionlint for mistakes, and with zizmor for unsafe practice."""

import subprocess
import sys
from pathlib import Path

from gpuwarden.install.sandbox.programs import fetch


def main() -> int:
    programs = fetch(["actionlint", "shellcheck"])
    workflows = sorted(Path(".github/workflows").glob("*.y*ml"))
    actionlint = [programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}", *workflows]
    zizmor = [Path(sys.executable).with_name("zizmor"), "--offline", "--strict-collection", "--quiet", ".github"]
    statuses = [subprocess.run(command, check=False).returncode for command in (actionlint, zizmor)]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
