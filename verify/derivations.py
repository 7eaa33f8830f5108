"""Handing the recomputing checks to workers, and collecting what they find."""

import math
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..protocol.analyses import USER_FILE
from ..protocol.capture import Capture
from ..protocol.environment import usable_cores
from ..protocol.progress import Progress
from ..protocol.records import ANALYSES
from ..protocol.registry import BUILT_IN_ANALYSES, STUDIES, load_study, split_user_code
from ..protocol.sources import OWN, trust_cure
from ..protocol.workspace import Workspace
from ..store import limits
from ..store.errors import Damaged, StorageError
from ..store.threads import map_in_threads
from .findings import Lead

_MOST_WORKERS = 4
_TASKS_PER_DATASET = 10
# Memory for a worker on a stranger's capture: this, and more for each byte of data really stored.
_MEMORY_FLOOR = 960 * limits.MIB
_MEMORY_PER_STORED_BYTE = 16

Task = tuple[str, dict[str, Any]]


class Derivations:
    def __init__(self, capture: Capture, full: bool, trust_source: bool, stored_bytes: int, progress: Progress) -> None:
        self.leads: list[Lead] = []
        self.read: set[str] = set()
        """The identities of the arrays that the workers read, and so checked."""
        self._capture, self._full, self._trust, self._progress = capture, full, trust_source, progress
        self._memory_cap = None if trust_source else _MEMORY_FLOOR + _MEMORY_PER_STORED_BYTE * stored_bytes

    def check_study(self) -> None:
        capture, plan = self._capture, self._capture.plan
        user_files = [path for path in capture.lock.sources if not path.startswith(OWN)]
        if split_user_code(plan.study) and not self._trust:
            self._skip("tables", f"The metrics and tables come from the author's code. {trust_cure(user_files)}")
        elif not split_user_code(plan.study) and (
            plan.study not in STUDIES or load_study(plan).version != plan.study_version
        ):
            cure = "Verify it with the sealrun release that made it."
            self._skip("tables", f"This sealrun does not know version {plan.study_version} of {plan.study}. {cure}")
        else:
            with Workspace(self._memory_cap) as workspace, suppress(Damaged):
                workspace.add_stored_sources(capture.store, capture.lock, user_files if self._trust else [])
                workspace.set_lock(capture.lock)
                workspace.preload |= {
                    "scipy.special",
                    "sealrun.protocol.continual.study",
                    "sealrun.verify.continual.auditor",
                }
                self._run(workspace, list(self._study_tasks()), "Recomputing")
                return
            self.leads.append(Lead("damaged", "a source file is damaged"))

    def check_analyses(self) -> None:
        capture = self._capture
        for key in capture.addendum_keys(ANALYSES):
            with suppress(Damaged):  # The check of bytes names it.
                analysis = capture.analysis(key)
                if analysis.version is None and not self._trust:
                    source = f"{key.removesuffix('.json')}/source.py"
                    cure = f"Read it (`sealrun get STORE {source} FILE`), then pass --trust-source."
                    self._skip("analysis", f"The analysis {analysis.name} is the author's code. {cure}")
                elif analysis.version is not None and analysis.name not in BUILT_IN_ANALYSES:
                    self._skip("analysis", f"This sealrun has no analysis {analysis.name}. Upgrade sealrun.")
                else:
                    with Workspace(self._memory_cap) as workspace:
                        if analysis.version is None:
                            workspace.add_sources({USER_FILE: capture.store.read(analysis.source)})
                        self._run(workspace, [("check_analysis", {"key": key})], f"Recomputing {analysis.name}")

    def _study_tasks(self) -> Iterator[Task]:
        records, plan = self._capture.jobs, self._capture.plan
        # A job with no outcome is a finding already, and leaves the tables nothing to be derived from.
        if all(record.outcome for record in records):
            yield "check_tables", {}
        else:
            self.leads.append(Lead("damaged", "a job has no outcome"))
        size = len(plan.methods) * len(plan.seeds)
        for position, dataset in enumerate(plan.datasets):
            yield "check_inputs", {"dataset": dataset.name}
            # A seed's jobs go together, since they share feature maps and prototypes.
            own = sorted(records[position * size : (position + 1) * size], key=lambda r: r.index % len(plan.seeds))
            jobs = [(record.index, record.results.model_dump()) for record in own if record.results]
            step = math.ceil(size / _TASKS_PER_DATASET)
            for first in range(0, len(jobs), step := max(step, len(plan.methods))):
                yield ("check_jobs", {"dataset": dataset.name, "jobs": jobs[first : first + step], "full": self._full})

    def _run(self, workspace: Workspace, tasks: list[Task], activity: str) -> None:
        counting, done = threading.Lock(), 0

        def run(task: Task) -> list[Lead]:
            nonlocal done
            reply = workspace.ask(f"verify.tasks:{task[0]}", location=self._capture.location, **task[1])
            with counting:
                done += 1
                self._progress(activity, done, len(tasks))
            if reply.status == "storage":
                raise StorageError(reply.message)
            if reply.status == "damaged":
                return [Lead("damaged", f"{reply.key} {reply.message}")]
            if reply.status != "done":
                cure = "" if self._trust else " A trusted capture may use more memory: pass --trust-source."
                cure *= reply.status == "worker-lost"
                return [Lead("worker", f"A check could not finish. {reply.message}{cure}", skipped=True)]
            self.read.update(reply.value["read"])
            return [Lead(**lead) for lead in reply.value["leads"]]

        self._progress(activity, 0, len(tasks))
        for leads in map_in_threads(run, tasks, min(usable_cores(), _MOST_WORKERS)):
            self.leads += leads

    def _skip(self, check: str, message: str) -> None:
        self.leads.append(Lead(check, message, skipped=True))
