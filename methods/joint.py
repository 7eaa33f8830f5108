"""The upper reference, which is not continual: it keeps everything and starts over at each arrival."""

from collections.abc import Mapping
from typing import Any, ClassVar

from .data import Arrival, Examples, Problem
from .method import Holding, Layout, State, Update
from .neural import Sgd

_PARTS = ("images", "labels", "ids")


class Joint(Sgd):
    holds: ClassVar[tuple[Holding, ...]] = (Holding("kept.*.ids", "kept.*.images", "kept.*.labels"),)
    budget_exemption: ClassVar[str | None] = "keeps every image that it has seen"

    def learn(self, state: State, arrival: Arrival) -> Update:
        # One array a class, so that all checkpoints and seeds share one stored copy.
        for output in arrival.outputs:
            new = arrival.train.of(output)
            state = state.updated({f"kept.{output}.{part}": getattr(new, part) for part in _PARTS})
        kept = [[state.arrays[f"kept.{o}.{part}"] for part in _PARTS] for o in range(arrival.outputs.stop)]
        everything = Examples.join([Examples(x, arrival.train.scale, y, ids) for x, y, ids in kept])
        weights, cost = self.train(self.start(arrival.problem).arrays, everything, arrival)
        return Update(state.updated(weights), cost)

    def layout(self, problem: Problem, checkpoint: int, meta: Mapping[str, Any] | None) -> Layout:
        layout = self.network_layout(problem)
        for output, size in enumerate(problem.class_sizes[: problem.outputs_seen(checkpoint)]):
            layout[f"kept.{output}.images"] = (problem.dtype, (size, problem.features))
            layout[f"kept.{output}.labels"] = (problem.label_dtype, (size,))
            layout[f"kept.{output}.ids"] = ("int32", (size,))
        return layout
