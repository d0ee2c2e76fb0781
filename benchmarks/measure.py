"""What every benchmark needs."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from gpuwarden.install.sandbox import programs

HERE = Path(__file__).parent
GPUWARDEN = Path(sys.executable).with_name("gpuwarden")
ROUNDS = int(os.environ.get("ROUNDS", "15"))


class Row(NamedTuple):
    what: str
    figures: str
    ratio: float
    bound: float
    at_least: bool = False

    @property
    def met(self):
        return self.ratio >= self.bound if self.at_least else self.ratio <= self.bound

    def __str__(self):
        target = f"{'at least' if self.at_least else 'at most'} {self.bound:g}"
        return f"| {self.what} | {self.figures} | {self.ratio:.2f} | {target} | {'yes' if self.met else 'NO'} |"


def peer(name):
    return programs.fetch(["opa", "conftest"]) / name


def in_turns(*sides, rounds=ROUNDS):
    """Runs the sides one after another, again and again. Gives each side's medians."""
    results = [[side() for side in sides] for _ in range(rounds)]
    return [[statistics.median(column) for column in zip(*runs, strict=True)] for runs in zip(*results, strict=True)]


def timed(*command, env=None, expected=(0, 1)):
    """Seconds, and the peak MB of its largest process."""
    # A small process starts it, since a child inherits its parent's peak.
    launcher = (
        "import os, sys, time; t = time.perf_counter();"
        "pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, "
        "file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]);"
        "_, s, u = os.wait4(pid, 0); print(time.perf_counter() - t, u.ru_maxrss / 1024, os.waitstatus_to_exitcode(s))"
    )
    seconds, memory, status = subprocess.check_output(
        [sys.executable, "-S", "-c", launcher, *map(str, command)], env=env
    ).split()
    if int(status) not in expected:
        raise SystemExit(f"{command[0]} ended with {int(status)}")
    return float(seconds), float(memory)


def family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *map(int, children)]


def memory_mb(pid, measure="Rss"):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{measure}:")) / 1024


def stopwatch(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started
