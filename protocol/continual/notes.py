"""The caveats that the benchmark's tables carry. `verify` compares them, so a change is a new version."""

from collections.abc import Iterator, Sequence

from ..plan import Plan
from ..study import ScoredJob, failure_notes
from .settings import BenchmarkSettings, DatasetFacts, MethodFacts

SCENARIO = (
    "Class-incremental, all outputs: no task ID and no seen-class mask. "
    "Streams are bounded, and learners know where arrivals end."
)
DESCRIPTIVE = "Comparisons are descriptive, with no adjustment for multiplicity."
CALIBRATION = "ECE compares output conventions, not posteriors: prototype and cosine logits have arbitrary scales."
FITTING = "Methods that fit on the fitting partition alone see fewer images than those that add calibration's."
DIAGNOSTIC = "A name in brackets is a diagnostic: further predictions of the same run, which were not deployed."
OBSERVED = "Observed rates are on the evaluation images, and descriptive: the claims are about populations."
CONTENDED = "Workers ran side by side, so wall times are contended. RSS includes libraries and transient buffers."
ARITHMETIC = (
    "FLOP figures estimate the main products in training. They leave out transcendentals, losses and norms, "
    "eigendecompositions, k-means++ seeding, calibration, gate routing, evaluation and bookkeeping."
)
ONE_IMAGE = "A last batch of one image takes a full-size step, and can wreck a run: see one_image_batches in `cost`."


def development(plan: Plan) -> bool:
    return BenchmarkSettings.model_validate(plan.settings).evaluate_on == "validation"


def standing_notes(plan: Plan, jobs: Sequence[ScoredJob]) -> Iterator[str]:
    """What every table says."""
    if development(plan):
        yield "DEVELOPMENT: evaluated on validation images. These are not test results."
    yield from failure_notes(jobs)
    yield SCENARIO
    evaluated = "validation" if development(plan) else "test"
    for dataset in plan.datasets:
        facts = DatasetFacts.model_validate(dataset.facts)
        sample = " A small sample: these are not MNIST's numbers." * (dataset.settings["use"] == "mnist-sample")
        total = sum(facts.evaluation_sizes)
        yield f"{dataset.name}: {facts.overlap:,} of {total:,} {evaluated} images occur in training too.{sample}"


def exemption_notes(plan: Plan) -> Iterator[str]:
    budget = BenchmarkSettings.model_validate(plan.settings).budget_bytes
    yield f"The budget is {budget:,} bytes of persistent state, at every checkpoint."
    for method in plan.methods:
        if reason := MethodFacts.model_validate(method.facts).budget_exemption:
            yield f"{method.name} is exempt from it: it {reason}."


def claim_notes(plan: Plan) -> Iterator[str]:
    certificates = {m.name: c for m in plan.methods if (c := MethodFacts.model_validate(m.facts).certificate)}
    for spent in sorted({certificate.failure_budget for certificate in certificates.values()}):
        yield (
            "Assume that each class's calibration images are independent draws from its population, and "
            f"independent of all else that built the learner. Then, with probability at least {1 - spent:.6g} "
            "over that draw, for one run and one policy, every certificate issued is true. That is not a "
            "probability given acceptance, nor across runs (all seeds share one calibration set), and it says "
            "nothing about a shifted population."
        )
    yield from (f"{name}: {certificate.claim}" for name, certificate in certificates.items())
    yield OBSERVED
