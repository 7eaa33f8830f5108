"""One job's metrics, from its stored checkpoints and predictions. It needs no method's code."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...methods.ledger import Entry, entries_of
from ...methods.method import metadata_bytes
from ..evidence import Outputs
from .checkpoints import Checkpoint
from .metrics import accuracy_metrics, calibration_metrics
from .settings import MethodFacts
from .stream import Stream


def score_job(stream: Stream, facts: MethodFacts, outputs: Outputs) -> dict[str, Any]:
    checkpoints = [Checkpoint(outputs, number) for number in stream.checkpoints]
    labels, last = stream.evaluation_labels, checkpoints[-1]

    def score(diagnostic: str | None) -> tuple[list[np.ndarray], dict[str, Any]]:
        for checkpoint in checkpoints:
            ref = checkpoint.logits_ref(diagnostic)
            if (ref.dtype, ref.shape) != ("float32", [len(labels), stream.problem.outputs]):
                raise ValueError(f"{checkpoint.logits_path(diagnostic)} is {ref.dtype} {ref.shape}")
        predicted = [checkpoint.logits(diagnostic).argmax(axis=1) for checkpoint in checkpoints]
        metrics = accuracy_metrics(predicted, labels, stream.problem.arrivals)
        return predicted, metrics | calibration_metrics(last.logits(diagnostic), labels)

    predicted, metrics = score(None)
    payloads = [checkpoint.payload_bytes for checkpoint in checkpoints]
    cost: Counter[str] = Counter()
    for checkpoint in checkpoints:
        cost.update(checkpoint.cost)
    metrics |= {
        "payload_bytes": max(payloads),
        "payloads": payloads,
        "payload_components": _components(checkpoints[payloads.index(max(payloads))]),
        "cost": dict(cost),
        "diagnostics": {name: score(name)[1] for name in last.diagnostics},
    }
    if certificate := facts.certificate:
        metrics["ledger"] = [
            entry.model_dump() | {"observed": observed_rate(certificate.event, entry, predicted, labels)}
            for entry in entries_of(last.state.meta)
        ]
    return metrics


def observed_rate(event: str, entry: Entry, predicted: Sequence[np.ndarray], labels: np.ndarray) -> float | None:
    """The test-set rate of the event that an issued certificate bounds."""
    own = labels == entry.output
    if entry.outcome != "accepted" or not own.any():
        return None
    since = np.stack([classes[own] for classes in predicted[entry.checkpoint :]])
    happened = {"changed": since != since[0], "ever-wrong": since != entry.output, "wrong": since[:1] != entry.output}
    return float(happened[event].any(axis=0).mean())


def _components(checkpoint: Checkpoint) -> dict[str, int]:
    """Bytes by the first word of each array's name."""
    sizes = Counter({"metadata": len(metadata_bytes(checkpoint.state.meta))})
    for name, ref in checkpoint.refs.items():
        sizes[name.partition(".")[0]] += ref.size
    return dict(sizes)
