"""Writing claims and outcomes. Each slot is filled once, so at most one attempt of a job counts."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import psutil

from ..store.errors import StorageError
from ..store.manifest import encode
from ..store.refs import Blob
from ..store.store import Store
from .attempts import Attempt, fill
from .environment import hardware
from .plan import Job
from .records import Cause, Claim, Outcome, Runner, Usage, attempt_key
from .workspace import Workspace

WORKER_LOSSES_THAT_FAIL = 3


def new_runner() -> Runner:
    return Runner(token=os.urandom(12).hex(), pid=os.getpid(), born=psutil.Process().create_time())


def is_alive(runner: Runner) -> bool:
    """False too for a runner on another machine. Being wrong costs only repeated work."""
    try:
        process = psutil.Process(runner.pid)
        return abs(process.create_time() - runner.born) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


@dataclass(frozen=True)
class Ticket:
    """One attempt that a runner wants made, on whatever machine."""

    index: int
    job: Job
    number: int
    lock_id: str
    runner: Runner
    reproduces: str | None
    time_limit: float


@dataclass(frozen=True)
class Receipt:
    """`taken`: the claim was another's. `superseded`: another runner abandoned the attempt meanwhile.

    `lost`: a cluster's worker went away, and only the store knows how far it got.
    """

    status: Literal["completed", "failed", "abandoned", "taken", "superseded", "lost"]
    message: str = ""
    storage_failed: bool = False


def make_attempt(store: Store, workspace: Workspace, ticket: Ticket) -> Receipt:
    """Claim, run in a fresh process, and record the outcome: the same on a laptop and on a cluster."""
    claim = Claim(
        lock=ticket.lock_id,
        job=ticket.job,
        attempt=ticket.number,
        token=os.urandom(12).hex(),
        runner=ticket.runner,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        reproduces=ticket.reproduces,
    )
    if not store.record(attempt_key(ticket.index, ticket.number, "claim"), encode(claim)):
        return Receipt("taken")
    location = store.backend.location
    reply = workspace.ask("protocol.tasks:run_job", ticket.time_limit, location=location, index=ticket.index)
    fields: dict[str, Any] = {"hardware": hardware(), "usage": reply.usage and Usage(**reply.usage)}
    match reply.status:
        case "done":
            fields |= {"status": "completed", "results": Blob(**reply.value)}
        case "raised" | "refused":
            fields |= {"status": "failed", "cause": "raised", "error": reply.public}
        case "time-limit":
            fields |= {"status": "failed", "cause": "time-limit", "error": reply.message}
        case "storage" | "damaged":
            fields |= {"status": "abandoned", "cause": "storage"}
        case "worker-lost":
            fields |= _interruption(store, ticket, "stopped" if workspace.stopped else "worker-lost", reply.message)
    message = f"{reply.key} {reply.message}".strip()
    try:
        recorded = _record_outcome(store, ticket, fields)
    except StorageError:
        if fields.get("cause") != "storage":
            raise
        recorded = True  # The first storage error is the one to report. A resumed run closes the claim.
    return Receipt(fields["status"], message, fields.get("cause") == "storage") if recorded else Receipt("superseded")


def abandon(store: Store, ticket: Ticket, cause: Cause) -> None:
    """Close an open attempt, unless its own outcome gets there first."""
    _record_outcome(store, ticket, _interruption(store, ticket, cause, "Its worker was lost."))


def _interruption(store: Store, ticket: Ticket, cause: Cause, message: str) -> dict[str, Any]:
    if cause != "worker-lost":
        return {"status": "abandoned", "cause": cause}
    earlier = (fill(store, Attempt(ticket.index, number)).outcome for number in range(1, ticket.number))
    losses = 1 + sum(outcome is not None and outcome.cause == cause for outcome in earlier)
    if losses < WORKER_LOSSES_THAT_FAIL:
        return {"status": "abandoned", "cause": cause, "error": message}
    return {"status": "failed", "cause": cause, "error": f"It lost its worker {losses} times. {message}"}


def _record_outcome(store: Store, ticket: Ticket, fields: dict[str, Any]) -> bool:
    outcome = Outcome(lock=ticket.lock_id, job=ticket.job, attempt=ticket.number, **fields)
    return store.record(attempt_key(ticket.index, ticket.number, "outcome"), encode(outcome))
