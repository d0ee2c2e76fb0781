"""What is slow to download or to build is kept in the user's cache."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
import time

from gpuwarden.install.sandbox.programs import cache_folder

KEPT_OF_EACH_KIND = 4
MAY_BE_IN_USE_SECONDS = 3600


@contextlib.contextmanager
def locked(folder):
    """Makes the folder, which no other process uses meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield folder
    finally:
        os.close(descriptor)


def home_of(kind):
    return cache_folder() / "node-tests" / kind


def cached(kind, recipe, fill):
    """A folder that `fill` has filled, now or in an earlier run with the same recipe."""
    with locked(home_of(kind) / hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]) as folder:
        folder.touch()
        if not (folder / ".finished").exists():
            subprocess.run(["find", folder, "-mindepth", "1", "-delete"], check=True)
            fill(folder)
            (folder / ".finished").touch()
    for old in sorted(home_of(kind).iterdir(), key=lambda each: each.stat().st_mtime)[:-KEPT_OF_EACH_KIND]:
        if time.time() - old.stat().st_mtime > MAY_BE_IN_USE_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    return folder
