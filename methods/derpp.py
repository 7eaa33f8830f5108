"""Dark Experience Replay++ (Buzzega et al. 2020, "Dark Experience for General Continual Learning")."""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat

from .data import Arrival
from .network import cross_entropy_gradient
from .neural import ExperienceReplay, Step


class DerPlusPlus(ExperienceReplay):
    """CE(current) + logit_weight MSE(draw 1, its stored logits) + label_weight CE(draw 2)."""

    logit_weight: NonNegativeFloat = 0.5
    label_weight: NonNegativeFloat = 0.5

    keeps_logits: ClassVar[bool] = True

    def draw_sizes(self, arrival: Arrival) -> list[int]:
        return [self.replay_size, self.replay_size]

    def loss_gradient(self, logits: np.ndarray, step: Step) -> np.ndarray:
        current = cross_entropy_gradient(logits[step.current], step.labels[step.current])
        if not step.draws:
            return current
        first, second = step.draws
        drift = logits[first] - step.stored_logits[0]
        return np.concatenate(
            [
                current,
                self.logit_weight * 2 / drift.size * drift,
                self.label_weight * cross_entropy_gradient(logits[second], step.labels[second]),
            ]
        )
