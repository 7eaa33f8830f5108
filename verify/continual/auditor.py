"""The benchmark's checks of its data and plan, and the walk through each job's checkpoints."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...methods.method import Method
from ...protocol.continual import choices
from ...protocol.continual.checkpoints import Checkpoint
from ...protocol.continual.datasets import derive_inputs
from ...protocol.continual.stream import Dataset, Stream
from ...protocol.continual.study import Continual
from ...protocol.evidence import Outputs
from ...protocol.plan import Choice, Job
from ...protocol.records import ARCHIVES, Results
from ...protocol.registry import can_load, split_user_code
from ...protocol.sources import trust_cure
from ...store.errors import Refused
from .. import tolerance
from ..findings import Lead
from ..tasks import Auditor, guarded
from .checks import CONTENT_CHECKS, SIZE_CHECKS, Sample, Stage


class ContinualAuditor(Auditor):
    study: Continual  # pyright: ignore[reportIncompatibleVariableOverride]
    _sample: tuple[int, Sample] | None = None

    @cached_property
    def _dataset(self) -> Dataset:
        return self.study.dataset(self.dataset, self.inputs)

    @cached_property
    def _compared(self) -> set[tuple[str, ...]]:
        return set()

    def check_inputs(self) -> Iterator[Lead]:
        """The arrays, partitions and facts must be just what the stored archives give."""
        dataset, plan = self._dataset, self.study.plan
        on_test = self.study.settings.evaluate_on == "test"
        if plan.banner != ("" if on_test else "DEVELOPMENT"):
            yield Lead("plan", "the tables' DEVELOPMENT mark does not match what was evaluated")
        archives = {name: self.inputs[name] for name in self.inputs if name.startswith(ARCHIVES)}
        try:
            derived = derive_inputs(dataset.settings, on_test, archives)
        except Refused as error:
            yield Lead("data", f"{self.dataset}: {error}")
            return
        for name in sorted({*derived.inputs, *self.inputs} - archives.keys()):
            due = derived.inputs.get(name)
            if name not in self.inputs or not _identical(self.inputs[name], due):
                check = "partition" if name.startswith("partitions/") else "data"
                yield Lead(check, f"{self.dataset}'s {name} is not what its archives and settings give")
        if message := tolerance.first_disagreements(plan.dataset(self.dataset).facts, dict(derived.facts)):
            yield Lead("data", f"in the plan's facts of {self.dataset}, {message}")

    def check_job(self, job: Job, results: Results, outputs: Outputs) -> Iterator[Lead]:
        choice, stream = self.study.plan.method(job.method), self.study.stream(job, self._dataset)
        method, leads = _method_to_replay(choice)
        yield from leads
        stage = Stage(
            stream=stream,
            facts=self.study.facts(job.method),
            method=method,
            built_in=choices.is_built_in(choice),
            metrics=results.metrics,
            checkpoint=Checkpoint(outputs, 0),
            previous=None,
            sample=self._sample_for(job.seed),
            full=self.full,
            compared=self._compared,
        )
        for number in stream.checkpoints:
            if number:
                stage = replace(stage, previous=stage.checkpoint, checkpoint=Checkpoint(outputs, number))
            leads = list(_apply(SIZE_CHECKS, stage))
            # Arrays of the wrong size are not worth loading.
            yield from leads or _apply(CONTENT_CHECKS, stage)

    def check_across_jobs(self, results: Mapping[int, Results]) -> Iterator[Lead]:
        """Two class orders cannot give one built-in method the same arrays."""
        first_with: dict[tuple[str, ...], Job] = {}
        for index, own in results.items():
            job = self.study.plan.job(index)
            if choices.is_built_in(self.study.plan.method(job.method)):
                twin = first_with.setdefault((job.method, *sorted(ref.digest for ref in own.arrays.values())), job)
                ours, theirs = (Stream(self._dataset, either.seed).class_order for either in (job, twin))
                if not np.array_equal(ours, theirs):
                    yield Lead("jobs", f"its checkpoints are copies of those of {twin}", [index])

    def _sample_for(self, seed: int) -> Sample:
        """Drawn afresh in every audit. One seed's jobs share it, and so the features computed on it."""
        if self._sample is None or self._sample[0] != seed:
            count = len(self._dataset.evaluation_classes)
            rows = slice(None)
            if not self.full and count > tolerance.SAMPLE_IMAGES:
                rows = np.sort(np.random.default_rng().choice(count, tolerance.SAMPLE_IMAGES, replace=False))
            self._sample = seed, Sample(rows, self._dataset.evaluation_batch(rows))
        return self._sample[1]


def _apply(checks: Mapping, stage: Stage) -> Iterator[Lead]:
    for name, check in checks.items():
        for lead in guarded(name, lambda name=name, check=check: (Lead(name, text) for text in check(stage))):
            yield Lead(name, f"checkpoint {stage.checkpoint.number}: {lead.message}")


def _method_to_replay(choice: Choice) -> tuple[Method | None, list[Lead]]:
    use = choices.use_of(choice)
    unreplayed = f"The predictions of {choice.name} were not recomputed"
    if (code := split_user_code(use)) and not can_load(use):
        return None, [
            Lead("predictions", f"{unreplayed}: it is the author's code. {trust_cure([code[0]])}", skipped=True)
        ]
    if not code and choices.built_in_version(use) != choice.facts.get("version"):
        cure = "Verify it with the sealrun release that made it."
        return None, [
            Lead("predictions", f"{unreplayed}: this sealrun has another version of it. {cure}", skipped=True)
        ]
    described = choices.describe_method(choice, {})
    message = tolerance.first_disagreements(choice.facts, described.facts)
    return choices.build_method(choice), [Lead("plan", f"in what the method declares, {message}")] if message else []


def _identical(stored: object, due: object) -> bool:
    if isinstance(stored, np.ndarray) and isinstance(due, np.ndarray):
        return stored.dtype == due.dtype and np.array_equal(stored, due)
    return isinstance(stored, bytes) and isinstance(due, bytes) and stored == due
