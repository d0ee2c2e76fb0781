"""What a replica says of itself, to its own metrics and at /statusz."""

import contextlib

import msgspec
from msgspec import Struct

from gpuwarden.policy.files import Enforcement
from gpuwarden.replica.board import Board


class WorkerStatus(Struct, rename="camel"):
    digest: str  # of the files' text
    meaning: str  # the digest of what they say
    enforcement: Enforcement  # as --enforcement gives it
    failing: dict[str, bool]
    certificate_expiry: float


class ReplicaStatus(Struct):
    version: str
    workers: list[WorkerStatus]


def worker_statuses(board: Board) -> list[WorkerStatus]:
    statuses = []
    for row in board.rows():
        with contextlib.suppress(msgspec.DecodeError):  # no worker has this row
            statuses.append(msgspec.json.decode(row.note, type=WorkerStatus))
    return statuses
