"""ER-ACE (Caccia et al. 2022, "New Insights on Reducing Abrupt Representation Change")."""

from typing import ClassVar

import numpy as np

from .data import Arrival
from .network import cross_entropy_gradient
from .neural import ExperienceReplay, Step


class ErAce(ExperienceReplay):
    """A cosine head. The current batch competes only with its own and unseen classes; replay with all."""

    cosine_head: ClassVar[bool] = True

    def draw_sizes(self, arrival: Arrival) -> list[int]:
        return [self.replay_size] if arrival.index else []

    def loss_gradient(self, logits: np.ndarray, step: Step) -> np.ndarray:
        if not step.draws:
            return cross_entropy_gradient(logits, step.labels)
        (replay,) = step.draws
        competes = ~step.seen
        competes[step.labels[step.current]] = True
        masked = np.where(competes, logits[step.current], -np.inf)
        return np.concatenate(
            [
                cross_entropy_gradient(masked, step.labels[step.current]),
                cross_entropy_gradient(logits[replay], step.labels[replay]),
            ]
        )
