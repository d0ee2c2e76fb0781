"""Tells a template from a broken manifest: a template can be read further once its placeholders are filled in."""

from yaml import DocumentEndEvent, ScalarEvent

from gpuwarden.documents.events import yaml_events
from gpuwarden.documents.reader import Document, Unreadable, read_parts
from gpuwarden.documents.source import Source
from gpuwarden.regex import regex

_LINE_START = r"(?<![^\r\n])[ \t]*+"
_LINE_END = r"(?=[ \t]*+(?:[\r\n#]|$))"


def _between(opening: str, closing: str) -> str:
    """A pattern for text between two marks. It stops at the next opening, so many openings are no more costly."""
    return rf"{opening}(?:(?!{opening})[\s\S])*?{closing}"


# The shapes that placeholders take, whatever fills them in. One that matches plain text does no harm.
_PLACEHOLDER = regex(
    "|".join(
        (
            _between(r"\$?\{\{", r"\}\}+"),
            _between(r"\{%", r"%\}"),
            _between(r"(?<!\$)\{#", r"#\}"),
            _between("<%", "%>"),
            _between(r"\[%", r"%\]"),
            r"[$%#@]\{(?:[^{}\r\n]|\{[^{}\r\n]*+\})*+\}#?",  # ${name}, %{ if x }
            r"""\$\([^()"'\r\n]*+\)|\$\w+""",  # $(name), $name
            r"""\{ ?[\w.$][\w.:!()\[\]'"-]*+ ?\}""",  # {name}
            r"(?:\{[\w -]*+\}|\[[\w -]++\])(?=[\w/.:@-])",  # {}-suffix, [YOUR REGISTRY]/app
            r"""<<?[^<>"'\r\n]++>>?""",  # <name>, << name >>
            r"\[\[(?! ?[-!] ?\w? )[^][\r\n]++\]\]|\(\([^()\r\n]++\)\)",  # [[ name ]] but no shell test, ((name))
            r"@@?[\w.-]++@@?|%%?\w++%%?|%(?:\(\w+\)|\[[0-9]+\])?[sdfqv]\b",  # @name@, %name%, %s
            rf"{_LINE_START}(?:__\w++|[A-Z][A-Z0-9_]{{3,}}+|\.\.\.|\u2026){_LINE_END}",  # a line to replace or fill in
            rf"{_LINE_START}[%@] ?(?:if|else|elif|for|end)[^\r\n]*+",  # a statement that takes a line
        )
    )
)
_HOLE = "\0"  # no text that we read holds one
_VISIBLE = regex(r"\S")
_LINE_OF_HOLES = regex(rf"({_LINE_START})\0(?=[\0 \t]*+{_LINE_END})")
# ytt keeps its code in comments, so its templates are valid YAML, with values missing.
_CODE_COMMENT = regex(r"(?<!\S)#@(?: +[\w\"'(\[{]|[a-z]+/[a-z])")
_CODE_COMMENT_LINE = regex(rf"(?<![^\r\n]){_CODE_COMMENT.pattern}")


def fails_at_placeholder(part: Unreadable) -> bool:
    """Whether a placeholder is the reason that this document cannot be parsed."""
    text = part.text
    if _CODE_COMMENT_LINE.search(text):
        return True
    spans = [match.span() for match in _PLACEHOLDER.finditer(text)]
    if not spans:
        return False
    holes = _PLACEHOLDER.sub(lambda match: _VISIBLE.sub(_HOLE, match[0]), text)
    # A placeholder that has a line to itself stands for any number of lines, so it becomes a comment.
    holes = _LINE_OF_HOLES.sub(r"\1#", holes)
    if _reads_past(holes.replace(_HOLE, "x"), part.offset):
        return True
    if any(start < part.offset < end for start, end in spans):
        return True
    return any(start == part.offset for start, _ in spans) and _reads_past(holes.replace(_HOLE, " "), part.offset)


def _reads_past(text: str, offset: int) -> bool:
    """Whether the text can be parsed up to and including the line of this offset."""
    source = Source("", text)
    line = source.position(min(offset, len(text) - 1))[0]
    return all((each.problem.line or 0) > line for each in read_parts(source) if isinstance(each, Unreadable))


def code_in_comments(document: Document) -> int | None:
    """The offset in the file of the first comment that holds ytt's code. The same text in a string is only data."""
    if document.is_json or "#@" not in (text := document.text):
        return None
    at = 0
    for event in yaml_events(text):
        start, end = event.start_mark.index, event.end_mark.index
        if found := _CODE_COMMENT.search(text, at, start):
            return document.start + found.start()
        if type(event) is DocumentEndEvent:
            break
        at = max(at, end if type(event) is ScalarEvent else start)
    return None
