"""Makes the engine's steps in a document's text, with as few readings of it as can be.

A change moves all that follows it, so the text must be read again before a step that builds on another.
Each round reads it once, and makes every step that does not.
"""

from collections.abc import Iterator, Sequence

from gpuwarden.json_values import KeyPath
from gpuwarden.kube.edits import Step
from gpuwarden.offline.diffing import Landmark, landmarks_in
from gpuwarden.offline.splicing import Editor, Splice


def apply_steps(text: str, steps: Sequence[Step], *, is_json: bool) -> tuple[str, list[Landmark]]:
    """The new text, which the caller must verify, and where the old lines are in it.

    A step that leads through an alias is passed over: it is either made at the anchor too, or the
    result will differ from what was meant.
    """
    landmarks = landmarks_in(text)
    while steps:
        splices, steps = _one_round(Editor(text, is_json), steps)
        pieces, at = [], 0
        for splice in splices:
            pieces += [text[at : splice.start], splice.text]
            at = splice.end
        text = "".join([*pieces, text[at:]])
        landmarks = list(_moved(landmarks, splices))
    return text, landmarks


def _one_round(editor: Editor, steps: Sequence[Step]) -> tuple[list[Splice], list[Step]]:
    """The splices in the order of the text, and the steps that must wait."""
    splices, waiting = [], []
    touched: set[KeyPath] = set()
    above_touched: set[KeyPath] = set()
    held_up: set[KeyPath] = set()
    for step in steps:
        parent = step.path[:-1]
        ancestors = {parent[:depth] for depth in range(len(parent))}
        if parent in held_up or parent in above_touched or ancestors & touched or not editor.can_make(step):
            held_up.add(parent)
            waiting.append(step)
        elif splice := editor.splice(step):
            splices.append(splice)
        touched.add(parent)
        above_touched |= ancestors
    return sorted(splices, key=lambda each: each.start), waiting


def _moved(landmarks: Sequence[Landmark], splices: Sequence[Splice]) -> Iterator[Landmark]:
    """Those inside a splice are lost."""
    passed = shift = 0
    for landmark in landmarks:
        while passed < len(splices) and splices[passed].end <= landmark.after:
            splice = splices[passed]
            shift += len(splice.text) - (splice.end - splice.start)
            passed += 1
        if passed == len(splices) or landmark.after <= splices[passed].start:
            yield Landmark(landmark.before, landmark.after + shift)
