import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwarden.kube.container import Container, EnvVar, Image

PATH = ("spec", "containers", 0)


def container(*env, **fields):
    entries = [{"name": entry[0], "value": entry[1]} if type(entry) is tuple else entry for entry in env]
    return Container({"env": entries, **fields}, PATH)


def values(*env):
    return {name: variable.value for name, variable in container(*env).env.items()}


def test_the_last_entry_wins_and_sees_the_one_before():
    variable = container(("A", "1"), ("B", "x"), ("A", "$(A)2")).env["A"]
    assert variable == EnvVar("A", "12", (*PATH, "env", 2), "value", "$(A)2")


def test_an_entry_sees_only_earlier_ones():
    assert values(("A", "$(B)"), ("B", "1"), ("C", "$(B)"), ("B", "2")) == {"A": None, "B": "2", "C": "1"}


def test_what_comes_from_elsewhere_is_unknown_and_so_is_what_refers_to_it():
    secret = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    assert values(("A", "1"), secret, ("B", "x$(A)")) == {"A": None, "B": None}
    assert container(secret).env["A"].source == "secretKeyRef"


def test_absent_unquoted_and_malformed_values():
    assert values({"name": "A"}, ("B", 4), ("C", ["x"]), {"value": "nameless"}) == {"A": "", "B": "4", "C": None}


def test_env_from():
    assert container(envFrom=[{"configMapRef": {"name": "c"}}]).has_env_from
    assert not container(envFrom=[]).has_env_from


@pytest.mark.parametrize(
    ("raw", "text", "resolved"),
    [
        ("--tp=$(N)", "--tp=4", True),
        ("$$(N)", "$(N)", True),
        ("$$$(N)", "$4", True),
        ("$N ${N} $", "$N ${N} $", True),
        ("$(N) $(N $$", "4 $(N $", True),
        ("$(ESCAPED)", "$(N)", True),  # a value is not expanded twice
        ("run -n $(N) -j $(nproc)", "run -n 4 -j $(nproc)", False),
        ("$(X$(N))", "$(X$(N))", False),
    ],
)
def test_expansion(raw, text, resolved):
    (word,) = container(("N", "4"), ("ESCAPED", "$$(N)"), args=[raw]).argv.words
    assert (word.text, word.raw, word.value) == (text, raw, text if resolved else None)


def expand_by_character(text, variables):
    out, at = "", 0
    while at < len(text):
        close = text.find(")", at)
        if text.startswith("$$", at):
            out, at = out + "$", at + 2
        elif text.startswith("$(", at) and close > 0:
            out, at = out + variables.get(text[at + 2 : close], text[at : close + 1]), close + 1
        else:
            out, at = out + text[at], at + 1
    return out


@given(st.lists(st.sampled_from(["$", "(", ")", "A", "$(", "$(A)", "\n"])).map("".join))
def test_expansion_agrees_with_a_plain_scan(raw):
    assert container(("A", "v"), args=[raw]).argv.words[0].text == expand_by_character(raw, {"A": "v"})


def test_a_doubling_chain_stays_small_and_spoils_nothing_else():
    chain = [("V0", "ab"), *((f"V{n + 1}", f"$(V{n})$(V{n})") for n in range(200)), ("N", "4"), ("M", "$(N)")]
    found = values(*chain)
    assert (found["V3"], found["V200"], found["M"]) == ("ab" * 8, None, "4")
    assert sum(len(value or "") for value in found.values()) < 30_000


def test_many_references_to_a_long_value_stay_small():
    words = container(("A", "x" * 10_000), args=["$(A)"] * 1000).argv.words
    assert (words[0].value, words[-1].value) == ("x" * 10_000, None)
    assert sum(len(word.text) for word in words) < 150_000


def test_argv_is_command_then_args():
    argv = container(command=["serve"], args=["--tp", 2]).argv
    assert argv.has_command
    assert [(word.text, word.path[3:]) for word in argv.words] == [
        ("serve", ("command", 0)),
        ("--tp", ("args", 0)),
        ("2", ("args", 1)),
    ]
    assert not container(command=[], args=["x"]).argv.has_command


@pytest.mark.parametrize(
    ("raw", "parts"),
    [
        ("ubuntu", ("", "ubuntu", "", "")),
        ("ubuntu:24.04", ("", "ubuntu", "24.04", "")),
        ("vllm/vllm-openai:v0.9.0", ("", "vllm/vllm-openai", "v0.9.0", "")),
        ("localhost/train", ("localhost", "train", "", "")),
        ("mirror:5000/a/b", ("mirror:5000", "a/b", "", "")),
        ("r.example.com/a/b:1@sha256:abc", ("r.example.com", "a/b", "1", "sha256:abc")),
    ],
)
def test_image(raw, parts):
    assert container(image=raw).image == Image(*parts, raw)


@pytest.mark.parametrize("junk", [None, 3, "", {"a": 1}, [None, [], {"name": {}, "valueFrom": 1}]])
def test_malformed_fields_read_as_nothing_known(junk):
    view = Container(dict.fromkeys(("env", "command", "args", "image"), junk), PATH)
    assert (view.env, view.image) == ({}, None)
    assert not any(word.value for word in view.argv.words)
