"""Methods that are locked as a user's source, and record the IDs that they were shown."""

import numpy as np

from sealrun.methods import Method, State, Update


class All(Method):
    def start(self, problem):
        return State({}, {"outputs": problem.outputs})

    def learn(self, state, arrival):
        return Update(state.updated({"train": arrival.train.ids, "calibration": arrival.calibration.ids}))

    def predict(self, state, batch):
        return np.zeros((len(batch), state.meta["outputs"]))


class Fitting(All):
    sees = "fitting"


class Both(All):
    sees = "fitting-and-calibration"
