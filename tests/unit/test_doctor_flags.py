"""How `doctor --wait` reads its time limit."""

import pytest

from tests.support import run


@pytest.mark.parametrize(
    "flags", [["--wait"], ["--wait", "120"], ["--wait=2m"], ["--wait", "1m30s"], ["--wait", "-nx"]]
)
def test_doctor_takes_a_time_limit_or_none(monkeypatch, flags):
    asked = []
    monkeypatch.setattr("gpuwarden.client.api.Api.__init__", lambda *_: None)
    monkeypatch.setattr(
        "gpuwarden.install.doctor.examination.Doctor.wait", lambda _, seconds, _tell: asked.append(seconds) or []
    )
    assert run("doctor", *flags).exit_code == 0
    assert asked == [{"120": 120, "--wait=2m": 120, "1m30s": 90}.get(flags[-1], 180)]


@pytest.mark.parametrize("text", ["soon", "", "2d", "nan"])
def test_doctor_refuses_what_is_no_time(text):
    result = run("doctor", f"--wait={text}")
    assert (result.exit_code, "is no length of time" in result.output) == (2, True)
