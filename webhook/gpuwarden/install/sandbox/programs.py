"""Fetches programs from conda-forge, once, into the user's cache, unless the user has brought a control plane.

The download runs in a process of its own: `python -m gpuwarden.install.sandbox.programs PREFIX SPEC...`.
"""

import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from gpuwarden.documents.problems import UserError
from gpuwarden.install.sandbox import assets

DEFAULT_KUBERNETES = "1.34"
_PLATFORMS = {
    ("Linux", "x86_64"),
    ("Linux", "aarch64"),
    ("Linux", "ppc64le"),
    ("Darwin", "x86_64"),
    ("Darwin", "arm64"),
}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuwarden"


def default_version() -> str:
    """The version of Kubernetes that runs when none is asked for."""
    return assets.version_in(own) if (own := assets.own_folder()) else DEFAULT_KUBERNETES


def control_plane(version: str | None = None) -> Path:
    """The folder of the control plane's programs. The user's own must be of the version, if one is asked for."""
    if own := assets.own_folder():
        if version and version != (found := assets.version_in(own)):
            raise UserError(
                f"Kubernetes {version} was asked for, but {assets.VARIABLE} names {own}, which holds {found}; "
                f"ask for no version, or unset {assets.VARIABLE} to fetch one of 1.25 to {DEFAULT_KUBERNETES}"
            )
        return own
    version = version or DEFAULT_KUBERNETES
    try:
        return fetch([f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"])
    except UserError as error:
        advice = f"To use programs of your own, name their folder in {assets.VARIABLE}"
        raise UserError(f"{error}\nKubernetes 1.25 to {DEFAULT_KUBERNETES} can be fetched. {advice}") from None


def fetch(specs: Sequence[str]) -> Path:
    """Installs the packages unless they are cached, and returns the folder that holds their programs."""
    if (platform.system(), platform.machine()) not in _PLATFORMS:
        raise UserError(
            f"conda-forge has no Kubernetes control plane for {platform.system()} on {platform.machine()}; "
            "run the sandbox on Linux (WSL will do). `gpuwarden check` works everywhere"
        )
    import fcntl

    prefix = cache_folder() / f"{specs[0].replace('=', '-')}-{hashlib.sha256(' '.join(specs).encode()).hexdigest()[:8]}"
    finished = prefix / ".finished"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            if importlib.util.find_spec("rattler") is None:
                raise UserError("the sandbox needs the extra `sandbox`: in the checkout, run pip install '.[sandbox]'")
            shutil.rmtree(prefix, ignore_errors=True)
            print(f"Fetching {', '.join(specs)} from conda-forge into {prefix} (once)", file=sys.stderr)
            # In a process of its own, as the installer's threads would outlive it and trouble a fork.
            command = [sys.executable, "-m", __name__, str(prefix), *specs]
            result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
            if result.returncode:
                raise UserError(
                    f"cannot get {', '.join(specs)} for this platform from conda-forge: {result.stdout.strip()}"
                )
            finished.touch()
    return prefix / "bin"


async def _install(prefix: Path, specs: list[str]) -> None:
    import rattler

    cache = prefix.parent / "downloads"
    terminal = sys.stderr.isatty()
    gateway = rattler.Gateway(cache_dir=cache, show_progress=terminal)
    records = await rattler.solve(["conda-forge"], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache_dir=cache, show_progress=terminal)


if __name__ == "__main__":
    import asyncio

    status = 0
    try:
        asyncio.run(_install(Path(sys.argv[1]), sys.argv[2:]))
    except (Exception, KeyboardInterrupt) as error:
        print(error, flush=True)
        status = 1
    os._exit(status)  # rattler's threads can crash the interpreter while it shuts down
