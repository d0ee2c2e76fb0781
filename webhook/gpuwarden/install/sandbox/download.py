"""Installs conda-forge packages: `python -m gpuwarden.install.sandbox.download PREFIX SPEC...`."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    cache = prefix.parent / "downloads"
    terminal = sys.stderr.isatty()
    gateway = rattler.Gateway(cache_dir=cache, show_progress=terminal)
    records = await rattler.solve(["conda-forge"], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache_dir=cache, show_progress=terminal)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    except (Exception, KeyboardInterrupt) as error:
        print(error, flush=True)
        status = 1
    os._exit(status)  # rattler's threads can crash the interpreter while it shuts down
