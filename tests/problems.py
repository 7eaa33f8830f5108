"""Streams for testing a method directly, on the small real digits."""

import numpy as np
from support import small_digits

from sealrun.methods import Arrival, Batch, Examples, Problem
from sealrun.methods.harness import learn_stream


def digit_stream(train=100, calibration=120, budget=1 << 20, seed=0):
    """A problem and its three arrivals, where output r is the digit r."""
    images, labels = small_digits()["x_train"].reshape(-1, 49), small_digits()["y_train"]
    problem = Problem(49, (train,) * 6, calibration, 2, budget, seed)

    def examples(outputs, rows):
        ids = np.concatenate([np.flatnonzero(labels == output)[rows] for output in outputs]).astype(np.int32)
        return Examples(images[ids], 255.0, labels[ids], ids)

    return problem, [
        Arrival(problem, index, examples(outputs, slice(train)), examples(outputs, slice(train, train + calibration)))
        for index, outputs in enumerate(problem.arrivals)
    ]


def held_out_digits():
    return Batch(small_digits()["x_test"].reshape(-1, 49), 255.0), small_digits()["y_test"]


def states_of(method, problem, arrivals):
    return [update.state for update in learn_stream(method, problem, arrivals)]
