"""Changes to a text that often leave it readable, so that a fuzzer gets past the parser."""

import re

_WORD = re.compile(r"""(?:"[^"\n]*"|[^\s:,=\[\]{}"]+)""")
_LINE = re.compile(r"[^\n]*\n")
VALUES = [
    *("0", "-1", "0.5", "1e3", "1e400", "9" * 30, "9" * 5000, "0x10", "010", "1_0", "true", "no", "null", "~", "nan"),
    *("[]", "{}", "[[]]", "[null]", '""', '"*"', '"["', '"1Gi"', '"\u00b2"', '"\u0663"', "2030-01-01", '"2030-02-30"'),
    *(r'"\u001b[2J"', r'"a\nb"', r'"\ud800"', r'"\u0000"', r'"\u2028"', r'"\uffff"', '"\U0001f600"', '"\'"', r'"\\"'),
]
SYNTAX = [
    *":-,#'\"[]{}?\t\r\n\x85\u2028\ufeff",
    " ",
    "&a ",
    "*a",
    "<<: *a\n",
    "!!str ",
    "!!map ",
    "|\n",
    ">-\n",
    "---\n",
]


def mangle(text, other, random):
    """One change to `text`; `other` lends words and lines."""

    def some(pattern, of):
        return random.choice(list(pattern.finditer(of)) or [re.match("", of)])

    word, line, at = some(_WORD, text), some(_LINE, text), random.randint(0, len(text))
    start, end, put = random.choice(
        [
            (*word.span(), random.choice(VALUES)),
            (*word.span(), random.choice(VALUES)),
            (*word.span(), some(_WORD, other)[0]),
            (word.start(), word.start(), random.choice(SYNTAX)),
            (word.end(), word.end(), random.choice(SYNTAX)),
            (at, at + 1, random.choice(["", *"0123456789.eimK/*"])),
            (*line.span(), ""),
            (*line.span(), line[0] * 2),
            (line.end(), line.end(), some(_LINE, other)[0]),
            (line.end(), line.end(), " " * random.randint(0, 12) + f"# note{at}; - x\n"),
        ]
    )
    return text[:start] + put + text[end:]
