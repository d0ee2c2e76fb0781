"""Replaces `policies` in a user's Helm values file, and leaves the rest of its text as it is."""

from pathlib import Path

from gpuwarden.documents.problems import InputError, Problem, UserError
from gpuwarden.documents.reader import Document, read_all, read_documents
from gpuwarden.documents.source import LINE_BREAK, Source, write_atomically
from gpuwarden.documents.writer import dump_yaml
from gpuwarden.json_values import Json


def write_policies(file: str, policies: dict[str, str]) -> None:
    """Replaces `policies` in a Helm values file, and leaves the rest of its text as it is.

    The file must exist: a misspelt name would otherwise give values that lack `enforcement`, and so enforce.
    """
    source = Source.read(file)
    documents = read_all(source)
    if len(documents) > 1 or any(type(each.value) is not dict for each in documents):
        raise InputError(Problem(file, None, "is no values file, which is one YAML mapping"))
    line_break = found[0] if (found := LINE_BREAK.search(source.text)) else "\n"
    block = dump_yaml([{"policies": policies}]).replace("\n", line_break)
    document = documents[0] if documents else None
    before, after = _around_policies(source, document)
    if before and not before.endswith(line_break):
        before += line_break
    text = before + block + after
    if _values_of(text) != [{**(document.value if document else {}), "policies": policies}]:
        raise UserError(
            f"cannot replace `policies` in {file} and keep the rest; "
            "write each top-level key at the start of a line, with no anchor inside `policies`"
        )
    path = Path(file).resolve()
    try:
        write_atomically(path, source.encode(text), path.stat().st_mode & 0o777)
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}") from None


def _around_policies(source: Source, document: Document | None) -> tuple[str, str]:
    text = source.text
    if text.strip() in ("null", "{}"):  # what `helm get values` prints if there are none
        return "", ""
    if document is None or "policies" not in document.value:
        return text, ""
    node = document.node(("policies",))
    start, end = document.start + (node.key or node).start, document.start + node.end
    # Up to the end of the value's last line. Blank lines after it stay.
    line_break = LINE_BREAK.search(text, len(text[:end].rstrip()))
    return text[:start], text[line_break.end() :] if line_break else ""


def _values_of(text: str) -> list[Json]:
    return [each.value if isinstance(each, Document) else None for each in read_documents(Source("", text))]
