import codecs
import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuwarden import limits
from gpuwarden.documents.problems import Problem
from gpuwarden.documents.reader import Document, read_all, read_documents, read_value
from gpuwarden.documents.source import Source
from gpuwarden.documents.writer import dump_yaml
from gpuwarden.install.sandbox import programs
from tests.support import GPU, ROOT, as_list, run, write

CLEAN = (ROOT / "examples/half-a-gpu.yaml").read_text()
AS_JSON = json.dumps(read_value(CLEAN), indent="\t")
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-without-bom": CLEAN.encode("utf-16-be"),
    "latin-1": CLEAN.replace("Refused", "Refus\xe9").encode("latin-1"),
    "wide characters": CLEAN.replace("Refused", "\u62d2\u7edd\U0001f600").encode(),
    "empty documents": f"---\n# none\n---\n{CLEAN}...\n--- # end\n".encode(),
    "joined with a bom": f"# one\n---\n\ufeff{CLEAN}".encode(),
    "directive": f"%YAML 1.1\n---\n{CLEAN}".encode(),
    "json": AS_JSON.encode(),
    "json with an emoji": AS_JSON.replace("pytorch/", "\\ud83d\\ude00\\/").encode(),
    "json with a trailing comma": (AS_JSON[:-1] + ",}").encode(),
    "list": dump_yaml([as_list([read_value(CLEAN)])]).encode(),
    "merge": ("x: &gpu {nvidia.com/gpu: 0.5}\n" + CLEAN.replace("nvidia.com/gpu: 0.5", "<<: *gpu")).encode(),
}


def report(*arguments, **options):
    result = run("check", "--format=json", *arguments, **options)
    return result.exit_code, json.loads(result.stdout)


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_finding_at_its_place(tmp_path, form):
    path = tmp_path / "POD.YAML"
    path.write_bytes(SAVED[form])
    status, found = report(tmp_path)
    (finding,) = found["findings"]
    assert (status, found["errors"], finding["rule"]) == (1, [], "fractional-gpu")
    assert Source.read(path).line(finding["line"], finding["column"] - 1).lstrip('"').startswith(GPU)


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["no bom", "bom"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_each_unicode_encoding_is_read_and_written_back_byte_for_byte(encoding, mark):
    text = "# caf\xe9 \U0001f600\r\na: b\n"
    data = (mark + text).encode(encoding)
    source = Source.decode("f", data)
    assert (source.text, source.encode(source.text)) == (text, data)


def test_a_file_cut_off_inside_a_character_is_refused_with_its_encoding():
    _, found = report("-", stdin=CLEAN.encode("utf-16")[:-1])
    assert "is not valid utf-16" in found["errors"][0]["message"]


SCALARS = [
    *("y", "n", "Yes", "oN", "OFF", "~", "Null", "nULL", "010", "08", "0o10", "0x1F", "0b11", "1_000", "1_0.5", "1e3"),
    *(
        "2e0",
        ".5",
        "+1",
        "-0",
        "1.",
        "1:30",
        "2001-01-01",
        "=",
        "1e999",
        "_1",
        "1_",
        "0o8",
        "<<",
        "!!str 1",
        "!!int '3'",
    ),
    *(
        "!foo 1",
        "!!binary aGk=",
        "{1: a, true: b}",
        "{a: 1, <<: {a: 2, b: 2}}",
        "{<<: [{a: 1}, {a: 2}]}",
        "{a: 1, a: 2}",
    ),
    *("[&x 1, &x 2, *x]", "|\n      a", "'1'"),
]


def test_half_a_surrogate_pair_is_read_as_the_real_kubectl_reads_it():
    halves = rb'"\ud800", "\uDC00\ud83d", "\\ud800", "\ud83d\ud83d\ude00", "' + b'caf\xe9"'
    data = b'{"apiVersion": "x/v1", "kind": "X", "metadata": {"name": "a"}, "v": [%s]}' % halves
    assert read_all(Source.decode("f", data))[0].value["v"] == kubectls_reading(data)


def kubectls_reading(data):
    command = [programs.control_plane() / "kubectl", "label", "--local", "-f", "-", "a=b", "-o", "json"]
    return json.loads(subprocess.check_output(command, input=data))["v"]


def test_scalars_are_read_as_the_real_kubectl_reads_them():
    text = "apiVersion: x/v1\nkind: X\nmetadata: {name: a}\nv:\n" + "".join(f"  - {each}\n" for each in SCALARS)
    theirs = kubectls_reading(text.encode())
    assert json.dumps(read_value(text)["v"], sort_keys=True) == json.dumps(theirs, sort_keys=True)


@given(st.text("ynON~0189xe._+-:<", max_size=5))
def test_written_text_is_read_back_as_text(text):
    assert read_value(dump_yaml([{text: text}])) == {text: text}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} {'[' * 50}*a{n - 1}{']' * 50}\n" for n in range(1, 60))
HOSTILE = {
    "alias bomb": (BOMB, "limit of 1,000,000"),
    "alias tower": (TOWER, "limit of 200"),
    "alias loop": ("a: &a [*a]", "no finished anchor"),
    "yaml brackets": ("a: " + "[" * 200_000, "limit of 200"),
    "json brackets": ("[" * 200_000, "limit of 200"),
    "closed json": ('{"a":' * 300 + "1" + "}" * 300, "limit of 200"),
    "dashes": ("- " * 200_000, "limit of 200"),
    "binary": ("\x7fELF\0\0\0\0\0", "binary"),
    "escape": ("a: \x1b[31m", "control characters"),
    "fence": ("```yaml\na: b\n```", "Markdown fence"),
    "nbsp": ("a:\xa0b\nc: d", "non-breaking space"),
    "comment": ('{\n  // note\n  "a": 1}', "// comments"),
    "infinity": ("a: .inf", "not a number"),
    "placeholder": ("a: {{ gpus }}", "unrendered"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_file_is_refused_by_name_and_the_others_are_still_judged(tmp_path, kind):
    text, reason = HOSTILE[kind]
    write(tmp_path / "a.yaml", text)
    write(tmp_path / "b.yaml", CLEAN)
    assert report(tmp_path)[1]["summary"].items() >= {"skipped": 1, "errors": 0, "denied": 1}.items()
    status, found = report(tmp_path / "a.yaml", tmp_path / "b.yaml")
    (error,) = found["errors"]
    assert (status, len(found["findings"]), Path(error["file"]).name) == (2, 1, "a.yaml")
    assert reason in error["message"]


def test_odd_things_in_a_folder(tmp_path):
    write(tmp_path / "pod.yaml", CLEAN)
    os.mkfifo(tmp_path / "pipe.yaml")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self.yaml").symlink_to(tmp_path / "self.yaml")
    with (tmp_path / "huge.yaml").open("wb") as huge:
        huge.write(CLEAN.encode())
        huge.truncate(limits.MAX_FILE_BYTES + 1)
    _, found = report(tmp_path)
    assert len(found["findings"]) == 1
    assert [Path(each["file"]).name for each in found["errors"]] == ["huge.yaml"]
    assert found["summary"]["skipped"] == 2
    assert "limit of 64 MiB" in found["errors"][0]["message"]


def test_a_broken_document_is_reported_at_its_line_and_its_neighbours_are_judged():
    _, found = report("-", stdin=f"a: [\n---\n{CLEAN}---\nb: 'x\n")
    assert [each["line"] for each in found["errors"]] == [2, 16]
    assert found["findings"][0]["line"] == 14


@given(
    st.lists(
        st.sampled_from(
            [
                *"ab:-[]{}&*!|>'\"#?,%\t\r\x85\ufeff\u2028",
                " ",
                "\n",
                ": ",
                "- ",
                "\n  ",
                "<<",
                "---",
                "...",
                "&a ",
                "*a",
            ]
        ),
        max_size=16,
    )
)
def test_any_text_gives_documents_or_problems(pieces):
    for found in read_documents(Source("f", "".join(pieces))):
        assert isinstance(found, Problem | Document)
        assert (found if isinstance(found, Problem) else found.problem(("a", 0), "")).line >= 1
