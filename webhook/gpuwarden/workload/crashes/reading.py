"""Finds the line of a log that says why the program failed."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.regex import regex
from gpuwarden.wording import clip, printable
from gpuwarden.workload.crashes.lines import Line, read_lines
from gpuwarden.workload.crashes.redaction import redact
from gpuwarden.workload.crashes.signatures import FIGURE, GAP, Role, Signature, built_in

LONGEST_LINE = 300
# When one process dies, the others may log this many signs of life before they notice.
_MOST_SIGNS_WHILE_DYING = 20
# A progress bar is drawn once more as its program dies, so it takes several different drawings to show progress.
_DRAWINGS_OF_PROGRESS = 3
# After this many ordinary lines of its own, a program has outlived an error that no signature knows.
_NOTES_OF_SURVIVAL = 20
# A dump of buffers or registers has no level either, so it takes this many such lines after an error to show life.
_PLAIN_LINES_OF_LIFE = 300
# Python prints a traceback at once, and this much of what it had written before only as it exits.
_BUFFERED_CHARACTERS = 8192
# A script goes on after a command's complaint, unless that is among this many lines at the end.
_LAST_LINES = 3
_MOST_LINES_OF_STATEMENT = 4

_FATAL = regex(
    r"^\s{0,40}(?:[\w.]{0,200}(?:Error|Exception)(?:: |:?$)|Value error, |what\(\): |Exception in thread \"main\""
    r"|(?:[\w./ -]{1,80}: )?(?:[Ee]rror|[Ff]atal(?: error)?|panic): |Fatal Python error|CUDA error: |exec \S{1,300}: )"
    r"|Segmentation fault|Illegal instruction|\(core dumped\)|' panicked at |: can't open file |: No module named "
    r"|error while loading shared libraries|executable file not found|: error loading model: "
    r"|terminated with exception: |Error response from daemon: |OCI runtime create failed|: symbol lookup error: "
    r"|^Could not load library |^LLVM ERROR: |GGML_ASSERT|: Assertion .{1,400} failed\.$|\| UNAVAILABLE: "
    r"|^(?:Killed|Aborted|Bus error)$|^SIG(?:SEGV|ILL|BUS|ABRT): |' not found \(required by "
    r"|^Memory access fault by GPU|^nvidia-container-cli: [a-z ]{1,30} error: |^CUDA error \d{1,4} at "
    r"|^UnfilteredStackTrace: "
)
# These are fatal only in a log's last statement.
_NAMES_EXCEPTION = regex(r"[a-zA-Z](?:Error|Exception)(?:: |\(['\"])")
_GIVES_UP = regex(r"^(?:Error [a-z]{1,20}ing|Failed to|Fatal)\b|\bAborting[.!]{0,3}$")
_SAYS_IT_FAILED = regex(r"(?i)\b(?:error|fail|cannot|can't|could not|unable)")
_STACK_OR_FAREWELL = regex(
    r"^\s*(?:frame )?#\d|^\s+at |^Exception raised from |^Caused by:|^Traceback \(most|^goroutine \d|^created by "
    r"|NCCL INFO \S{1,200}:\d{1,6} -> \d"
    r"|(?i:\b(?:shutting down|application shutdown|exiting|exited with code [1-9]|exit status [1-9]))"
)
# What may follow a program's last statement: the rest of it, a rule, pip's or W&B's notes, a stack, or a farewell.
_TRAILER = regex(rf"^\s|^\W{{1,200}}$|^\[notice\] |^wandb: (?!ERROR)|{_STACK_OR_FAREWELL.pattern}")
_COMPLAINT = regex(
    r"E: |\S{1,200}: (?:line \d{1,6}: |\d{1,6}: |cannot |can't "
    r"|.{0,300}(?:not found|Permission denied|No such file or directory)$)"
)
_COPES = regex(r"\b(?:retrying|will retry|trying again|falling back|PASSED)\b|\bRetrying\b")
# No earlier warning explains these.
_BUG = regex(r"(?:ModuleNotFound|FileNotFound|Syntax|Indentation|Name|Key|Type|ZeroDivision)Error\b")
_TOLD_TO_STOP = regex(r"(?:KeyboardInterrupt|SystemExit|GeneratorExit|asyncio\.(?:exceptions\.)?CancelledError)\b")
_STEP = regex(
    r"\b(?:step|epoch|iter|iteration|batch)\b[ :=\[]{0,3}\d.{0,120}?loss|\bloss['\"]?[ :=]{1,3}\d|^frame= {0,8}[1-9]"
)
_REQUEST_SERVED = regex(r"(?:get|post) /(?!metrics)\S{0,200} (?:http/[\d.]{1,3}\"|[\d.]{7,15}) 200\b")
_BAR = regex(r"(?<!\d)\d{1,3}%(?:\|| completed)")
_GOES_ON = regex(r"(?::|validation errors? for \w{1,80}|panicked at \S{1,200})$")
_NUMBER = regex(r"[ :=(]{0,3}(\d{1,15}(?:\.\d{1,6})?)")


class LogFailure(Struct, frozen=True):
    line: str  # redacted and clipped
    cause: str
    signature: Signature | None = None  # its remedy has any figure of the line filled in
    only_followed: bool = False  # the log shows only that a peer died, so the cause is in another log


class _Match(Struct, frozen=True):
    at: int  # the index of its line
    signature: Signature
    phrase: str
    role: Role  # the signature's, as it holds on this kind of line


class _Phrases:
    """Phrases to search lines for. It keeps only those that occur in the whole log, which makes each search quick."""

    def __init__(self, phrases: Iterable[str], log: str) -> None:
        split = (phrase.lower().split(GAP) for phrase in phrases)
        self.present = [parts for parts in split if _holds(log, parts)]

    def first_in(self, line: str) -> str:
        """The opening words of the first phrase that the line holds, or "" if it holds none."""
        for parts in self.present:
            if _holds(line, parts):
                return parts[0]
        return ""


def _holds(text: str, parts: Sequence[str]) -> bool:
    position = 0
    for part in parts:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True


def find_failure(text: str, signatures: Sequence[Signature], *, has_failed: bool = False) -> LogFailure | None:
    """Why the program that wrote this log failed, or None if the log shows no failure.

    A log that kubectl has joined from several containers gives the failure that says most. With `has_failed`, the
    program is known to have died, so mere output after an error does not show that it got over that.
    """
    containers: dict[str, list[Line]] = defaultdict(list)
    for line in read_lines(text):
        containers[line.container].append(line)
    return most_telling(_Log(lines, signatures, has_failed=has_failed).failure() for lines in containers.values())


def most_telling(found: Iterable[LogFailure | None]) -> LogFailure | None:
    """A known cause before an unknown error, and that before the death of a peer. Of equals, the first."""
    return min(filter(None, found), key=lambda each: (each.only_followed, each.signature is None), default=None)


def last_error(text: str) -> str:
    """The last error since any sign of life, redacted, whether or not it was fatal. Empty if there is none."""
    return _Log(read_lines(text), (), has_failed=True).last_error()


def _last_statement(lines: Sequence[Line]) -> int:
    """The index of the line that starts the last thing of substance that the program said."""
    for at in range(len(lines) - 1, 0, -1):
        line = lines[at]
        was_announced = not line.level and lines[at - 1].text.endswith(":")
        is_go_frame = line.text.endswith(")") and at + 1 < len(lines) and lines[at + 1].text.startswith("\t/")
        is_trailer = was_announced or is_go_frame or _TRAILER.search(line.text)
        if line.ends_traceback or line.level == "error" or not is_trailer:
            return at
    return 0


def _start_of_flush(lines: Sequence[Line]) -> int:
    """The index from which the lines may be buffered output, written before the last traceback and printed after."""
    size = 0
    for at in reversed(range(len(lines))):
        if lines[at].ends_traceback:
            return at + 1
        size += len(lines[at].text)
        if size > _BUFFERED_CHARACTERS:
            break
    return len(lines)


class _SignsOfLife:
    """Tells, line by line, whether a program is at work."""

    def __init__(self, log: str, *, has_failed: bool) -> None:
        self._has_failed = has_failed
        self._recovered = _Phrases(built_in().recovered, log)
        self._drawings: set[str] = set()
        self._plain_lines = 0
        self._engine_is_dead = False  # a server's front end may answer probes for a while after that

    def saw_failure(self, *, last_words: bool) -> None:
        self._drawings.clear()
        self._plain_lines = 0
        self._engine_is_dead |= last_words

    def shows_recovery(self, lower: str) -> bool:
        recovered = bool(self._recovered.first_in(lower))
        self._engine_is_dead &= not recovered
        return recovered

    def shows_progress(self, line: Line, lower: str) -> bool:
        if lower.startswith("wandb: "):  # its summary at the exit repeats the last loss
            return False
        if _STEP.search(lower):
            return True
        if bar := _BAR.search(lower):
            self._drawings.add(bar[0])
            return len(self._drawings) >= _DRAWINGS_OF_PROGRESS
        return not self._engine_is_dead and bool(_REQUEST_SERVED.search(lower) or self._has_gone_on(line))

    def _has_gone_on(self, line: Line) -> bool:
        """Whether this line ends a long run of a program's own output."""
        if self._has_failed or line.level or _TRAILER.search(line.text):
            return False
        self._plain_lines += 1
        return self._plain_lines % _PLAIN_LINES_OF_LIFE == 0


class _Log:
    """One container's lines, sorted into signs of life and signs of failure. Each list holds indexes of lines."""

    def __init__(self, lines: Sequence[Line], signatures: Sequence[Signature], *, has_failed: bool) -> None:
        self.lines = lines
        self.has_failed = has_failed
        self.last_statement = _last_statement(lines)
        self.matches: list[_Match] = []
        self.signs_of_life: list[int] = []
        self.fatal: list[int] = []  # errors that end a program, other than last words
        self.errors: list[int] = []  # what was merely logged as an error
        self.last_words: list[int] = []  # with hints and consequences: they show that it died, and not why
        self._sort_lines(signatures)

    def _sort_lines(self, signatures: Sequence[Signature]) -> None:
        lowered = [line.text.lower() for line in self.lines]
        whole = "\n".join(lowered)
        last_words, harmless = _Phrases(built_in().last_words, whole), _Phrases(built_in().harmless, whole)
        life = _SignsOfLife(whole, has_failed=self.has_failed)
        flushed_from = _start_of_flush(self.lines) if self.has_failed else len(self.lines)
        rows = [
            (row, phrases, _Phrases(row.unless, whole))
            for row in signatures
            if (phrases := _Phrases(row.phrases, whole)).present
        ]
        for at, (line, lower) in enumerate(zip(self.lines, lowered, strict=True)):
            if harmless.first_in(lower) or _TOLD_TO_STOP.match(line.text):
                continue
            is_fatal = self._is_fatal(at)
            is_last_words = bool(last_words.first_in(lower)) or self._starts_cut_traceback(at)
            ends_badly = at == self.last_statement and not line.level and bool(_SAYS_IT_FAILED.search(lower))
            found = [
                _Match(at, row, phrase, role)
                for row, phrases, unless in rows
                if (phrase := phrases.first_in(lower))
                and not unless.first_in(lower)
                and (role := _role_on(line, row, is_fatal or ends_badly))
            ]
            may_be_well = not (is_fatal or is_last_words or line.level == "error")
            may_progress = not found and at < flushed_from
            if may_be_well and (life.shows_recovery(lower) or (may_progress and life.shows_progress(line, lower))):
                self.signs_of_life.append(at)
                continue
            if found or is_fatal or is_last_words:
                life.saw_failure(last_words=is_last_words)
            self.matches += found
            if is_last_words or any(match.role in ("consequence", "hint") for match in found):
                self.last_words.append(at)
            elif is_fatal:
                self.fatal.append(at)
            elif line.level == "error":
                self.errors.append(at)
            elif lower.startswith("during handling of the above exception") and self.fatal[-1:] == [at - 1]:
                self.fatal.pop()

    def _starts_cut_traceback(self, at: int) -> bool:
        """Whether the log ends in a traceback that starts here, before its exception."""
        line = self.lines[at]
        return at == len(self.lines) - 1 and line.level != "note" and line.text.startswith("Traceback (most recent")

    def _is_fatal(self, at: int) -> bool:
        line, lines_after = self.lines[at], len(self.lines) - 1 - at
        if line.level == "note":
            return False
        if line.ends_traceback or line.level == "fatal" or _FATAL.search(line.text):
            return True
        if at and self.lines[at - 1].text.endswith("Last error:"):  # NCCL's reason, at the end of PyTorch's error
            return True
        is_error = line.level == "error" or _NAMES_EXCEPTION.search(line.text) or _GIVES_UP.search(line.text)
        if is_error and at == self.last_statement and not self.last_words and self._may_have_ended(at):
            return True
        is_at_end = lines_after < _LAST_LINES and not any(each.ends_traceback for each in self.lines[at:])
        return is_at_end and bool(_COMPLAINT.match(line.text))

    def _may_have_ended(self, at: int) -> bool:
        """Whether the error here may have ended the program. After signs of life, that takes a stack or a farewell."""
        ending = (_STACK_OR_FAREWELL.search(line.text) for line in self.lines[at:])
        return self.has_failed or not self.signs_of_life or any(ending)

    def failure(self) -> LogFailure | None:
        starts = [0, *(at + 1 for at in self.signs_of_life)]
        last_words = _from(starts[-1], self.last_words)
        for start in reversed(starts[-1 - _MOST_SIGNS_WHILE_DYING :] if last_words else starts[-1:]):
            if cause := self._cause_from(start):
                return cause
        if followed := self._best_match(starts[-1], "consequence"):
            return self._describe(followed)
        return self._quote(min(_from(starts[-1], self.errors)[:1] + last_words)) if last_words else None

    def last_error(self) -> str:
        errors = _from(max(self.signs_of_life, default=0), sorted(self.errors + self.fatal))
        return self._quote(errors[-1]).line if errors else ""

    def _cause_from(self, start: int) -> LogFailure | None:
        """The cause among the lines from this one on. The death of a peer is none."""
        if match := self._best_match(start, "cause", "general"):
            return self._describe(match)
        fatal = self._not_outlived(_from(start, self.fatal))
        end = max(fatal[-1:] + self.last_words[-1:], default=-1)
        is_bug = fatal and _BUG.match(self.lines[fatal[0]].text)
        if not is_bug and (match := self._best_match(start, "warning")) and match.at <= end:
            return self._describe(match)
        if followed := self._best_match(start, "consequence"):
            # What a process raises after it has lost its peer is part of that loss.
            process = self.lines[followed.at].process
            fatal = [at for at in fatal if at < followed.at or self.lines[at].process not in ("", process)]
        if fatal:
            return self._quote(fatal[0])
        match = self._best_match(start, "hint")
        return self._describe(match) if match else None

    def _not_outlived(self, errors: list[int]) -> list[int]:
        """The errors after which their process logged little more. If none is left and it died later, the latest."""
        notes_after: Counter[str] = Counter()
        lasting, wanted = [], set(errors)
        for at in reversed(range(min(errors, default=len(self.lines)), len(self.lines))):
            line = self.lines[at]
            if at in wanted and notes_after[line.process] < _NOTES_OF_SURVIVAL:
                lasting.append(at)
            notes_after[line.process] += line.level == "note"
        died_later = errors and _from(errors[-1], self.last_words)
        return lasting[::-1] or (errors[-1:] if died_later else [])

    def _best_match(self, start: int, *roles: Role) -> _Match | None:
        """The first match in one of these roles, or the match that outranks it."""
        recent = [match for match in self.matches if match.at >= start]
        best = next((match for match in recent if match.role in roles), None)
        rivals = {match.signature.id: match for match in reversed(recent)}  # the first of each
        while best:
            del rivals[best.signature.id]  # so that a circle of `outranks` ends
            better = [match for match in rivals.values() if best.signature.id in match.signature.outranks]
            if not better:
                break
            best = min(better, key=lambda match: match.at)
        return best

    def _describe(self, match: _Match) -> LogFailure:
        text, row = self._statement(match.at), match.signature
        return LogFailure(_excerpt(text, match.phrase), row.cause, _with_figure(row, text), row.role == "consequence")

    def _quote(self, at: int) -> LogFailure:
        return LogFailure(_excerpt(self._statement(at), ""), "other")

    def _statement(self, at: int) -> str:
        """A line, redacted, with the next ones if it only announces them, or if they give its cause."""
        line = self.lines[at]
        text = line.text.strip()
        following = (each.text.strip() for each in self.lines[at + 1 :] if each.process == line.process)
        for more in islice(following, _MOST_LINES_OF_STATEMENT - 1):
            if not more.lstrip("=") or not (_GOES_ON.search(text[-250:]) or more == "Caused by:"):
                break
            text = f"{text} {more.lstrip('=')}"
        return redact(text)


def _from(start: int, indexes: list[int]) -> list[int]:
    return indexes[bisect_left(indexes, start) :]


def _role_on(line: Line, row: Signature, is_fatal: bool) -> Role | None:
    """How much a match of this row counts on this line; None if not at all."""
    if row.role == "general":
        return "general" if is_fatal else None
    if row.role == "hint" and line.level == "note":
        return None
    if row.role == "warning" and is_fatal:
        return "cause"
    is_mild = line.level == "note" or (not is_fatal and _COPES.search(line.text))
    return "warning" if row.role == "cause" and is_mild else row.role


def _with_figure(row: Signature, text: str) -> Signature:
    if row.figure and (number := _NUMBER.match(text.lower().partition(row.figure.after.lower())[2])):
        return replace(row, remedy=row.figure.remedy.replace(FIGURE, number[1]))
    return row


def _excerpt(text: str, phrase: str) -> str:
    """The start of a redacted line, or the part around the phrase if that comes late.

    With no phrase, a long line keeps both its ends, since errors that wrap one another come to the point last.
    """
    position = text.lower().find(phrase)
    if len(text) > LONGEST_LINE and position > LONGEST_LINE // 2:
        text = "..." + text[position - LONGEST_LINE // 4 :]
    elif len(text) > LONGEST_LINE and not phrase:
        half = (LONGEST_LINE - len(GAP)) // 2
        text = text[:half] + GAP + text[-half:]
    return clip(printable(text[: LONGEST_LINE + 1].replace("\t", " ")), LONGEST_LINE)
