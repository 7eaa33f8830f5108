"""A command, run once for each dataset, method and seed."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from ....store.errors import Refused
from ....store.limits import HELD_BYTES
from ....store.names import check_path
from ...capture.plan import Job, Plan
from ...capture.table import Basis
from ...phrases import abridged
from ...settings import find_name, parse_settings
from ..scores import Later, ScoredJob, ScoringStudy
from ..values import Metrics, plain_metrics
from . import words
from .describing import described, values_of
from .invocation import OUTPUTS, DataFiles, Invocation, stored_name
from .settings import CommandData, CommandSettings, Reported
from .tables import CommandTables

if TYPE_CHECKING:
    from ...capture.evidence import Outputs
    from .predictions import Predictions

_log = logging.getLogger(__name__)
# Named here, since the runner need not import the measures to say what a keeper should load.
_WITHOUT_SCIKIT_LEARN = {"accuracy", "ece", "exact_match"}
_SCRIPTS = (".py", ".sh", ".r", ".jl", ".js", ".pl", ".rb")


class Command(ScoringStudy):
    """None of this is a user's code, so the runner calls it directly."""

    @cached_property
    def settings(self) -> CommandSettings:
        return parse_settings(CommandSettings, self.plan.settings)

    @cached_property
    def provenance(self) -> dict[str, Basis]:
        """Of each metric, in the order of the tables."""
        scored = self.settings.score.metrics if self.settings.score else []
        return {
            name: "reported" if name in self.settings.reported else "recomputed"
            for name in (*scored, *sorted(self.settings.reported))
        }

    @property
    def program(self) -> str:
        """The command's first word, as it was written. The plan may be a draft."""
        command: Any = self.plan.settings.get(find_name("command", self.plan.settings) or "")
        return str((words.split(command) if isinstance(command, str) else command)[0])

    def described_plan(self) -> Plan:
        study = Command(described(self.plan, self.version))
        CommandTables(study.plan, study.provenance).refuse_oversized()
        return study.plan

    def data_files(self, dataset: str) -> DataFiles:
        data = parse_settings(CommandData, self.plan.dataset(dataset).settings)
        return DataFiles(data.inputs, data.answers, data.stored)

    def invocation(self, job: Job) -> Invocation:
        settings, values = self.settings, self._values(job)
        files = [settings.score and settings.score.predictions, *(where.file for where in settings.reported.values())]
        return Invocation(
            [words.filled(word, values) for word in settings.command],
            {name: words.filled(value, values) for name, value in self.plan.env.items()},
            settings.outputs and [self._path(pattern, job) for pattern in settings.outputs],
            [self._path(file, job) for file in files if file],
            # Standard output always, so that a value can be read from it when the job is reused.
            sorted({"stdout", *(where.stream for where in settings.reported.values() if where.stream)}),
        )

    def check_answers(self, name: str, content: bytes, are_a_pinned_input: bool) -> None:
        """Refuse those that no predictions could be scored against, or that would publish data which is pinned."""
        if self.settings.score:
            from .answers import Answers
            from .roles import value_columns

            answers = Answers(content, name, self.settings.score)
            if are_a_pinned_input and len(value_columns(answers.frame, answers.scoring)) > 1:
                raise Refused(
                    f"{name} is an input that is not to be stored, but answers always are. "
                    "Save the answers, with any IDs, in a file of their own."
                )
            _log.info("The answers %s: %s.", name, answers.summary())

    def scoring_imports(self) -> list[str] | None:
        """For a keeper to load once. None if there is nothing to score."""
        modules = ["measures"] * bool(self.settings.score) + ["reported"] * bool(self.settings.reported)
        metrics = set(self.settings.score.metrics if self.settings.score else ())
        libraries = ["sklearn.metrics"] * bool(metrics - _WITHOUT_SCIKIT_LEARN)
        return [__name__, *(f"{__package__}.{name}" for name in modules), *libraries] if modules else None

    def refuse_absent_script(self, paths: Collection[str]) -> None:
        command = self.invocation(self.plan.job(0)).words
        for position, word in enumerate(command[:2]):
            path = PurePosixPath(word)
            is_script = path.suffix.lower() in _SCRIPTS if position else "/" in word
            if is_script and not path.is_absolute() and not word.startswith("-") and str(path) not in paths:
                raise Refused(
                    f"The command runs {word}, which is not among the locked files. Check its name, and `sources`."
                )

    def score(self, job: Job, inputs: Mapping[str, Any], outputs: Outputs) -> Mapping[str, Any]:
        """A metric that is undefined comes as text, which says why."""
        from .reported import reported_value

        metrics: dict[str, float | str] = {}
        if scoring := self.settings.score:
            from .measures import measured

            predictions = self.read_predictions(job, inputs, _written(outputs, self.predictions_path(job)))
            metrics |= {metric: measured(metric, predictions) for metric in scoring.metrics}
        return metrics | {source[0]: reported_value(*source) for source in self.reported_in(job, outputs)}

    def reported_in(self, job: Job, outputs: Outputs) -> Iterator[tuple[str, Reported, str, bytes]]:
        """Each reported value's name and settings, with the file or stream that it is read from, and its content."""
        for name, where in sorted(self.settings.reported.items()):
            place = self._path(where.file, job) if where.file else where.stream or "stdout"
            yield name, where, place, _written(outputs, place) if where.file else outputs[place]

    def predictions_path(self, job: Job) -> str:
        assert self.settings.score
        return self._path(self.settings.score.predictions, job)

    def read_predictions(self, job: Job, inputs: Mapping[str, Any], content: bytes) -> Predictions:
        from .answers import Answers
        from .predictions import Predictions

        assert self.settings.score
        name = stored_name(self.data_files(job.dataset).answers or "")
        return Predictions(content, self.predictions_path(job), Answers(inputs[name], name, self.settings.score))

    def as_metrics(self, scores: Any) -> Metrics:
        undefined = {name: why for name, why in scores.items() if isinstance(why, str)}
        values, missing = plain_metrics(scores | dict.fromkeys(undefined))
        return Metrics(values, missing | undefined)

    def tables(self, jobs: Sequence[ScoredJob]) -> list[Later]:
        return self._tables(jobs).all()

    def caveats(self, jobs: Sequence[ScoredJob]) -> list[str]:
        return self._tables(jobs).caveats()

    def _tables(self, jobs: Sequence[ScoredJob]) -> CommandTables:
        predictions = (lambda job: OUTPUTS + self.predictions_path(job)) if self.settings.score else None
        return CommandTables(self.plan, self.provenance, jobs, predictions)

    def _values(self, job: Job) -> dict[str, Any]:
        return values_of(self.plan.dataset(job.dataset), self.plan.method(job.method), job.seed)

    def _path(self, template: str, job: Job) -> str:
        try:
            return check_path(words.filled(template, self._values(job)))
        except ValueError as error:
            raise Refused(f"For {job}, {error}, below the job's folder.") from None


def _written(outputs: Outputs, path: str) -> bytes:
    if (size := outputs.file_sizes.get(OUTPUTS + path)) is None:
        others = [name.removeprefix(OUTPUTS) for name in outputs.file_sizes if name.startswith(OUTPUTS)]
        raise Refused(f"The job did not write {path}. Of its files, these are stored: {abridged(others, 6) or 'none'}.")
    if size > HELD_BYTES:
        raise Refused(f"{path} is over {HELD_BYTES >> 20} MiB, the limit for a file that is scored.")
    return outputs[OUTPUTS + path].read_bytes()
