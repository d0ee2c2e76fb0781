"""Ctrl-C, sent as a terminal sends it: to every process of the group."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support import GPU, pod, write

# Runs the command line, and presses Ctrl-C at the moment that the first argument describes.
PROGRAM = """
import os, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def press(*_):
    os.killpg(0, signal.SIGINT)
def on(event, name):
    sys.addaudithook(lambda seen, details: seen == event and str(details[0]).endswith(name) and press())
os.sched_getaffinity = lambda _pid: {0, 1}
exec(sys.argv.pop(1))
from gpuwarden.cli import main
main()
"""


def interrupted(moment, *arguments):
    command = [sys.executable, "-c", PROGRAM, moment, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            _, errors = process.communicate(timeout=60)  # it also waits for every process that the command forked
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    return process.returncode, errors


@pytest.mark.parametrize("module", ["click", "msgspec", "gpuwarden.cli.options"])
def test_during_imports(module):
    assert interrupted(f"on('import', {module!r})", "check", "-") == (130, "")


@pytest.mark.parametrize("command", ["check", "fix"])
def test_while_a_command_waits_for_input(tmp_path, command):
    os.mkfifo(fifo := tmp_path / "input")
    line = [sys.executable, "-c", PROGRAM, "", command, "--policy", fifo, "-"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as process:
        with fifo.open("w"):  # returns once the command has opened it
            os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")


@pytest.mark.parametrize(
    "moment",
    [
        "os.register_at_fork(after_in_child=press)",
        "on('open', 'pod-120.json')",
        "os.register_at_fork(after_in_parent=press, after_in_child=lambda: time.sleep(2));"
        "signal.signal(signal.SIGALRM, press); os.register_at_fork(before=lambda: signal.alarm(1))",
    ],
    ids=["as the pool starts", "as it works", "and again as the pool finishes"],
)
def test_in_the_process_pool(tmp_path, moment):
    for number in range(320):
        (tmp_path / f"pod-{number}.json").write_text(json.dumps(pod({GPU: 1})))
    assert interrupted(moment, "check", tmp_path) == (130, "")


def test_a_killed_process_of_the_pool_is_an_error_and_no_endless_wait(tmp_path):
    for number in range(320):
        (tmp_path / f"pod-{number}.json").write_text(json.dumps(pod({GPU: 1})))
    moment = "os.register_at_fork(after_in_child=lambda: on('open', 'pod-120.json')); press = lambda: os._exit(9)"
    status, errors = interrupted(moment, "check", tmp_path)
    assert (status, errors) == (2, "error: a process that judged files was killed, perhaps for lack of memory\n")


FORKS = """
forks = [os.fork] * {}
def fork():
    if not forks:
        raise BlockingIOError
    return forks.pop()()
os.fork = fork"""
NO_THREAD = """
import threading
def refuse(thread):
    raise RuntimeError("can't start new thread")
os.register_at_fork(after_in_child=lambda start=threading.Thread.start: setattr(threading.Thread, "start", start))
threading.Thread.start = refuse"""


@pytest.mark.parametrize("limit", [FORKS.format(0), FORKS.format(1), NO_THREAD], ids=["none", "one", "no thread"])
def test_files_are_judged_all_the_same_where_too_few_processes_may_start(tmp_path, limit):
    for number in range(320):
        (tmp_path / f"pod-{number}.json").write_text(json.dumps(pod({GPU: "500m" if number == 319 else 1})))
    assert interrupted(limit, "check", tmp_path) == (1, "")


@pytest.mark.parametrize("flag", ["--chart", "--kustomize"])
def test_a_render_is_not_waited_for(tmp_path, monkeypatch, flag):
    write(tmp_path / "Chart.yaml", "apiVersion: v2\nname: slow\nversion: 1.0.0\n")
    write(tmp_path / "kustomization.yaml", "resources: []\n")
    for name in ("helm", "kustomize"):  # in a session of its own, so the terminal's signal does not reach it
        program = f"#!/bin/sh\necho $$ > {tmp_path}/pid\nkill -INT $PPID\nexec sleep 70\n"
        write(tmp_path / "bin" / name, program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert interrupted("", "check", "--render-timeout=90s", flag, tmp_path) == (130, "")
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
