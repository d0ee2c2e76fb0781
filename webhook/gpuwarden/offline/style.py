"""Writes new values the way a document already writes its own."""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

from gpuwarden.documents.outline import Node
from gpuwarden.documents.scalars import stays_text
from gpuwarden.documents.source import LINE_BREAK
from gpuwarden.json_values import Json

_PLAIN = re.compile(r"[A-Za-z0-9_/][-A-Za-z0-9_./]*")


def line_start(text: str, offset: int) -> int:
    newline = text.rfind("\n", 0, offset) + 1
    return text.rfind("\r", newline, offset) + 1 or newline


def column(text: str, offset: int) -> int:
    return offset - line_start(text, offset)


def dash_before(text: str, offset: int) -> int:
    return text.rfind("-", 0, offset)


class Style(Struct, frozen=True):
    newline: str
    is_json: bool
    indent: str  # of a map within a map
    list_indent: int  # of a dash, from its key
    inline_lists: bool  # lists of scalars are written [a, b]

    @classmethod
    def of(cls, text: str, root: Node, *, is_json: bool) -> "Style":
        nodes = [node for node in _descendants(root) if node.key and node.children]
        blocks = [(node, node.key.start) for node in nodes if node.key and not node.flow]
        maps = (column(text, node.opening) - column(text, key) for node, key in blocks if node.is_map)
        lists = (
            column(text, dash_before(text, node.opening)) - column(text, key) for node, key in blocks if not node.is_map
        )
        scalar_lists = (node.flow for node in nodes if not node.is_map and node.children[0].text is not None)
        indent = " " * next(maps, 2)
        if root.flow:
            is_json = is_json or text[root.opening] == '"'  # JSON with a comment or a trailing comma
            indent = text[line_start(text, root.opening) : root.opening]
            indent = indent[column(text, root.start) :] if indent.isspace() else ""
        line_break = LINE_BREAK.search(text)
        return cls(line_break[0] if line_break else "\n", is_json, indent, next(lists, 0), next(scalar_lists, False))

    def scalar(self, value: Json) -> str:
        plain = type(value) is str and not self.is_json and _PLAIN.fullmatch(value) and stays_text(value)
        return value if plain else json.dumps(value)

    def flow(self, value: Json, margin: str | None = None) -> str:
        """On one line; JSON is spread over lines when a margin is given."""
        if self.is_json:
            if margin is None or not self.indent:
                return json.dumps(value)
            return json.dumps(value, indent=self.indent).replace("\n", self.newline + margin)
        if type(value) is dict:
            return "{" + ", ".join(f"{self.scalar(key)}: {self.flow(item)}" for key, item in value.items()) + "}"
        return f"[{', '.join(map(self.flow, value))}]" if type(value) is list else self.scalar(value)

    def fits_on_a_line(self, value: Json) -> bool:
        if not isinstance(value, dict | list) or not value:
            return True
        return self.inline_lists and type(value) is list and not any(isinstance(item, dict | list) for item in value)

    def below_key(self, value: Json) -> list[str]:
        margin = self.indent if type(value) is dict else " " * self.list_indent
        return [margin + line for line in self.block(value)]

    def block(self, value: Json) -> list[str]:
        """The lines of a map or a list, at column 0."""
        lines = []
        if type(value) is dict:
            for key, item in value.items():
                if self.fits_on_a_line(item):
                    lines.append(f"{self.scalar(key)}: {self.flow(item)}")
                else:
                    lines += [f"{self.scalar(key)}:", *self.below_key(item)]
            return lines
        for item in value:
            first, *rest = [self.flow(item)] if self.fits_on_a_line(item) else self.block(item)
            lines += [f"- {first}", *(f"  {line}" for line in rest)]
        return lines


def _descendants(node: Node) -> Iterator[Node]:
    for child in node.children.values():
        if not child.borrowed:
            yield child
            yield from _descendants(child)
