"""Where a capture stands, from its records alone."""

from collections import Counter
from dataclasses import dataclass, field

from ..store.backend import Location
from .capture import Capture, State
from .phrases import counted
from .plan import Plan
from .plan_changes import nearest_protocol
from .records import ANALYSES, SIGNATURES


@dataclass(frozen=True)
class ProtocolLabel:
    """What a plan may be called. Only a plan with no departures gets a built-in protocol's bare name."""

    name: str
    based_on: str | None
    departures: list[str]

    def __str__(self) -> str:
        if self.based_on is None:
            return f"{self.name} (the author's own)"
        if not self.departures:
            return self.based_on
        count = counted(len(self.departures), "departure")
        return f"{'custom' if self.name == self.based_on else self.name}, with {count} from {self.based_on}"


def label_of(plan: Plan) -> ProtocolLabel:
    return ProtocolLabel(plan.name, *(nearest_protocol(plan) or (None, [])))


@dataclass(frozen=True)
class JobState:
    dataset: str
    method: str
    seed: int
    status: str
    attempts: int
    results_digest: str | None
    error: str | None


@dataclass(frozen=True)
class Status:
    state: State
    capture_id: str | None = None
    lock_id: str | None = None
    origin_lock_id: str | None = None
    protocol: ProtocolLabel | None = None
    counts: dict[str, int] = field(default_factory=dict)
    jobs: list[JobState] = field(default_factory=list)
    analyses: int = 0
    signatures: int = 0
    problems: list[str] = field(default_factory=list)
    """Damage met on the way. Only `verify` looks everywhere."""

    @property
    def exit_code(self) -> int:
        return int(self.state != "sealed" or bool(self.problems) or set(self.counts) - {"completed"} != set())


def status(store: Location) -> Status:
    """The capture's state and IDs, and each job's status."""
    with Capture.open(store) as capture:
        return status_of(capture)


def status_of(capture: Capture) -> Status:
    problems = [str(error) for error in (*capture.damage, *(e for record in capture.jobs for e in record.damage))]
    if not capture.has_lock:
        return Status(capture.state, capture.id, problems=problems)
    if capture.seal and capture.seal.tables_error:
        problems.append(f"the study failed to make its tables: {capture.seal.tables_error}")
    jobs = [
        JobState(
            **record.job.model_dump(),
            status=record.status,
            attempts=len(record.attempts),
            results_digest=record.results and record.results.digest,
            error=record.outcome and record.outcome.error,
        )
        for record in capture.jobs
    ]
    return Status(
        state=capture.state,
        capture_id=capture.id,
        lock_id=capture.lock_id,
        origin_lock_id=capture.lock.origin and capture.lock.origin.lock,
        protocol=label_of(capture.plan),
        counts=dict(Counter(job.status for job in jobs)),
        jobs=jobs,
        analyses=len(capture.addendum_keys(ANALYSES)),
        signatures=len(capture.addendum_keys(SIGNATURES)),
        problems=problems,
    )
