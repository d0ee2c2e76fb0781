"""Takes secrets and colour codes out of text that a container or a cluster wrote.

The text is hostile. Each pattern starts at a fixed word, and none goes back over what it has read, so time is linear.
"""

import re

from gpuwarden.regex import regex
from gpuwarden.wording import clip

REDACTED = "[redacted]"
LONGEST_QUOTATION = 500

_TERMINAL_CODE = regex(
    r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]?|\][^\x07\x1b\n]*+\x07?|[()][A-Z0-9]|[\\78=>])?"
    r"|(?:\\u001[bB]|\\x1[bB]|\\033)\[[0-9;]*+m"  # as JSON and repr() spell them
)
# A key whose end was cut off is hidden to the end of the text.
_PRIVATE_KEY = regex(r"-{5}BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-{5}.*?(?:-{5}END [A-Z0-9 ]{1,50}-{5}|\Z)", re.S)
_KNOWN_TOKEN = regex(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?<=%3D)|(?<=%20))(?:"
    r"(?:hf_(?:oauth_|jwt_)?|api_org_)[A-Za-z0-9]{16}[\w.-]*+"  # Hugging Face
    r"|(?:AKIA|ASIA)[A-Z0-9]{16,}+"  # AWS
    r"|(?:gh[pousr]_|github_pat_|glpat-)[\w-]{16,}+"  # GitHub, GitLab
    r"|(?:sk-|nvapi-|wandb_v1_|xox[abprs]-|AIza|ya29\.)[\w-]{16}[\w.-]*+"  # OpenAI, NGC, W&B, Slack, Google
    r"|eyJ[\w-]{12}[\w.=-]*+"  # a JWT, or other JSON in base64
    r")"
)
# A password may start as a port and a path do, so only an image's digest or a path's own "/@" shows that it is none.
_URL_USER = regex(
    r"(?P<before>://)(?:[^\s/@:]*+:(?!\d*+/[^\s@]{0,200}+(?:@sha\d{3}:|(?<=/)@))[^\s@]{1,200}+@|[^\s/@]*+@)"
    r"(?:[^\s@\"']{0,200}+(?<!/)@(?!sha\d{3}:))*+"
)
_SCHEME = r"(?:bearer|basic|token|api-?key|negotiate|ntlm)"
# Eight characters or more with both letters and digits, or more letters in a row than a word has.
_IS_UNLIKE_A_WORD = r"(?=[\w.~+/=-]{8})(?:(?=[\w.~+/=-]{0,40}[0-9])(?=[\w.~+/=-]{0,40}[A-Za-z])|(?=[A-Za-z]{20}))"
# Each of these is followed by a secret.
_LEAD_IN = regex(
    rf"(?P<before>authorization\\?[\"']?[:=] ?b?\\?[\"']?{_SCHEME} ++"
    r"|\bbearer ++(?=[\w.~+/=-]{16}|[a-z]{0,15}[0-9])"
    r"|(?:[?&;]|\\u0026)(?:sig|key|code|policy|awsaccesskeyid|key-pair-id)="
    r"|wandb login ++(?:--relogin ++)?(?=[\w-]{20})"
    r"|wandb['\"], ['\"]login['\"], ['\"](?:--relogin['\"], ['\"])?(?=[\w-]{20})"  # as Python lists a command
    r"|api key(?: provided| is)?:? ++(?=[a-z_-]{0,20}[0-9])"
    r"|\b(?:invalid|incorrect|wrong|bad|unknown|expired|revoked) (?:\w{1,12} )?(?:token|password|api[ _-]?key)"
    rf" ++[\"'`(]?(?!\w{{1,20}}=[^=\s]){_IS_UNLIKE_A_WORD}"
    r")[^\s\"'&\\]++",
    re.I,
)
_NEXT_ARGUMENT = r"(?: ++|['\"], ?['\"])"  # in a shell, or as Python lists a command
_OTHER_ARGUMENTS = rf"(?={_NEXT_ARGUMENT})[^\n|;]{{0,200}}?{_NEXT_ARGUMENT}"
# Where clients take a password under no telling name. After MySQL's -p, a separate word is a database.
_CLIENT_PASSWORD = regex(
    rf"(?P<before>\b(?:(?:mysql|mariadb)[a-z-]{{0,12}}{_OTHER_ARGUMENTS}-p(?!['\"][,\]])"
    rf"|(?:redis|valkey)-cli{_OTHER_ARGUMENTS}(?:-a|--pass){_NEXT_ARGUMENT}"
    rf"|mongo(?:sh|dump|restore)?{_OTHER_ARGUMENTS}-p{_NEXT_ARGUMENT}"
    rf"|login{_OTHER_ARGUMENTS}-p(?:{_NEXT_ARGUMENT}|=)?+"
    rf"|curl{_OTHER_ARGUMENTS}(?:-u|--user\b(?!-))(?:{_NEXT_ARGUMENT}|=)?+"
    r"|auth=\(['\"][^'\"\n]{0,100}['\"], ?['\"]"
    rf"|sshpass{_NEXT_ARGUMENT}(?:-v{_NEXT_ARGUMENT})?-p{_NEXT_ARGUMENT}?+))"
    r"(?!\d++:\d)"  # the ports of `docker run --name mysql -p3306:3306`
    r"(?:'[^'\n]*+'?|\"[^\"\n]*+\"?|[^\s\"']++)"
)
# Words after which "_key" or "_pass" names no secret.
_HARMLESS = (
    *("topology", "label", "taint", "cache", "sort", "partition", "primary", "foreign", "missing", "metric"),
    *("text", "input", "output", "prompt", "forward", "backward"),
)
_NOT_HARMLESS = "".join(f"(?<!{word}_)" for word in _HARMLESS)
_SECRET_NAME = (
    r"(?:token|secret|pass(?:word|wd|phrase)|credentials?|signature|authorization|cookie"
    r"|(?:api|access|secret|private|account|license|master|auth|wandb|encryption|subscription)[_-]?keys?"
    rf"|_{_NOT_HARMLESS}(?:key|pass|pat|auth)|x-auth|pwd(?!=/)|(?-i:(?<=[a-z])Pass)"
    r"|(?<=\")auth(?=\\?\"))"
    r"(?-i:_(?!FILE|PATH|DIR|NAME)[A-Z0-9]{1,12})?"
)
_QUOTE = r"\\{0,3}[\"']"
# The kubelet writes 'volume "db-password" : secret...', so a quoted name and " : " lead only to a quoted value.
_SIGN = r"(?:[ \t]*+(?:=>|:=|=(?!= ))|:|(?<![\"'])[ \t]++:|[ \t]++:(?= *+[\"']))[ \t]*+"
_NEXT_COLUMN = r"(?<![\"'])(?:[ \t]++[|│]|\t| [ \t])[ \t]*+"
_NAME_AND_SEPARATOR = regex(
    rf"(?P<flag>(?<![\w-])--?[\w-]{{0,40}}?{_SECRET_NAME}(?:{_QUOTE}, ?(?={_QUOTE}[^-])|[ \t]++(?![-=])))"
    rf"|(?P<name>{_SECRET_NAME})(?:{_QUOTE}, ?{_QUOTE}value)?(?:{_QUOTE})?"
    rf"(?P<sign>{_SIGN}|(?P<column>{_NEXT_COLUMN}))",
    re.I,
)
_VALUE = regex(
    r"\[[^\]\n]*+\]?"
    r"|(?:\w{1,12}\(|b)?(?:\"(?:[^\"\\\n]|\\.)*+\"?|'(?:[^'\\\n]|\\.)*+'?)"
    r"|\\++[\"'][^\\\n]*+(?:\\++[\"'])?"
    r"|(?:[^\s\"',&]|[,&](?![\s\"']|[\w-]{1,40}=))++"
)
# The values of these headers have several words, and end only with the line or with the quotes around the header.
_HEADERS = ("authorization", "cookie")
_HEADER_VALUE = regex(r"(?![\[\\]|b[\"'])(?:=\"[^\"\n]*+\"|[^\n\"'])++")
_REDACTED_HEADER = regex(rf"{_SCHEME} ++{re.escape(REDACTED)}", re.I)
_NO_SECRET = regex(
    r"(?:(?:none|null|true|false|is|or|and|to|must|flag|option)[)}\].]*+|''|\"\")\Z|(?:bearer|basic)\Z", re.I
)
_PROSE = regex(r"(?:[A-Za-z][a-z]{0,14}|[45]0[0-9]):? [A-Za-z\"]")
# A passphrase reads as prose too, so it takes the words of an error, before the name or after it.
_ERROR_BEFORE = regex(
    r"\b(?:(?:failed|unable) to|cannot|can't|couldn't|could not|(?:error|while|failure)(?= \w{1,20}ing ))"
    r"(?:(?! with | using )[^:=,\n])*+\Z",
    re.I,
)
_ERROR_AFTER = regex(
    r"(?:[45]0[0-9]|no|not|the|an?|this|it|you|please|cannot|could|unable|failed|error|invalid|unexpected|unknown"
    r"|expected|missing|required|empty|expired|malformed|illegal|bad|must|unauthorized|forbidden|permission|access"
    r"|authentication|server|connection|context|open|field|input|value|token|secrets?|signature|key|jwt)\b",
    re.I,
)
_LOOK_BACK = 80  # characters before a name
_SHELL_VARIABLE = regex(r"\$\w*+\Z")
_HEADING = regex(r"[A-Z_-]{1,15}(?!\S)")
_FIGURE_OR_NOTHING = regex(r"(?:\d++\.\d++\w{0,2}|[|│]|-++)(?!\S)")
_UNLIKE_A_WORD = regex(_IS_UNLIKE_A_WORD)


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODE.sub("", text)


def redact(text: str) -> str:
    """The text without its colour codes, tokens, keys and passwords. Call this before cutting the text short."""
    text = _PRIVATE_KEY.sub(REDACTED, without_terminal_codes(text))
    text = _URL_USER.sub(rf"\g<before>{REDACTED}@", text)
    text = _CLIENT_PASSWORD.sub(rf"\g<before>{REDACTED}", text)
    text = _LEAD_IN.sub(rf"\g<before>{REDACTED}", text)
    return _KNOWN_TOKEN.sub(REDACTED, _without_named_secrets(text))


def has_secret(text: str) -> bool:
    """Whether `redact` would take anything out of the text."""
    return redact(text) != text


def quotation(text: str, longest: int = LONGEST_QUOTATION) -> str:
    """Words of a container or a cluster, redacted and then cut to one short line."""
    return clip(" ".join(redact(text).split()), longest)


def _without_named_secrets(text: str) -> str:
    """Hides the value of each flag, variable and key whose name says that it is a secret."""
    kept: list[str] = []
    copied = position = 0
    while named := _NAME_AND_SEPARATOR.search(text, position):
        position = named.end()
        is_harmless = _is_harmless_column(named) if named["column"] else _is_prose(named)
        if is_harmless or not (value := _value_after(named)):
            continue
        if not _NO_SECRET.match(value[0]):
            kept += text[copied:position], REDACTED
            copied = value.end()
        position = value.end()
    return "".join([*kept, text[copied:]])


def _value_after(named: re.Match[str]) -> re.Match[str] | None:
    """The value that follows a secret's name, unless it is hidden already."""
    text, start = named.string, named.end()
    if (named["name"] or "").lower() in _HEADERS and ":" in named["sign"]:
        if _REDACTED_HEADER.match(text, start):
            return None
        return _HEADER_VALUE.match(text, start) or _VALUE.match(text, start)
    return _VALUE.match(text, start)


def _is_prose(named: re.Match[str]) -> bool:
    """Whether a sentence goes on after the name, as in "failed to fetch token: unexpected status"."""
    name, text, end = named["name"], named.string, named.end()
    if named["sign"] not in (": ", " : ") or name.isupper() or name == "Authorization" or not _PROSE.match(text, end):
        return False
    before = _text_before(named)
    if "pass" in name.lower():  # CRI-O puts "invalid username/password: " before a registry's answer
        return before.endswith("invalid username/")
    return bool(_ERROR_AFTER.match(text, end) or _ERROR_BEFORE.search(before))


def _is_harmless_column(named: re.Match[str]) -> bool:
    """Whether what follows the gap is no value of that name: the next heading, a command in a pipe, or a word."""
    name, text, end, before = named["name"], named.string, named.end(), _text_before(named)
    is_variable = "_" in before[-1:] + name
    if _FIGURE_OR_NOTHING.match(text, end) or _SHELL_VARIABLE.search(before):
        return True
    if not is_variable and _HEADING.match(text, end):
        return True
    is_ruled_password = name.lower() == "password" and bool(named["column"].strip())
    return not (is_variable or name.isupper() or is_ruled_password or _UNLIKE_A_WORD.match(text, end))


def _text_before(named: re.Match[str]) -> str:
    return named.string[max(named.start() - _LOOK_BACK, 0) : named.start()]
