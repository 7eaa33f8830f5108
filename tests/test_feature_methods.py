"""Ridge and prototypes against scikit-learn, and the center against its formulas."""

from dataclasses import replace

import numpy as np
import pytest
from problems import digit_stream, held_out_digits, states_of
from scipy.spatial.distance import cdist
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from sealrun.methods import Batch, Examples
from sealrun.methods.builtin import built_in
from sealrun.methods.preflight import MNIST_SIZED


def features(state, images):
    omega, phase = state.arrays["features.omega"], state.arrays["features.phase"]
    return np.sqrt(2 / len(phase)) * np.cos(normalize(images.astype(float)) @ omega + phase)


def test_ridge_is_scikit_learns_on_all_that_has_arrived():
    problem, arrivals = digit_stream()
    method, (batch, _) = built_in("rff-ridge", fourier_features=60), held_out_digits()
    start, *states = states_of(method, problem, arrivals)
    assert not method.predict(start, batch).any()
    for count, state in enumerate(states, 1):
        seen = Examples.join([arrival.train for arrival in arrivals[:count]])
        model = Ridge(0.001, fit_intercept=False).fit(features(state, seen.images), np.eye(6)[seen.labels])
        np.testing.assert_allclose(
            method.predict(state, batch), model.predict(features(state, batch.images)), atol=1e-4
        )


def test_ridge_sums_every_image_of_a_large_arrival_once():
    problem, (arrival, *_) = digit_stream()
    large = replace(arrival, train=arrival.train.take(np.arange(len(arrival.train)).repeat(23)))
    once, often = (states_of(built_in("rff-ridge", fourier_features=60), problem, [a])[1] for a in (arrival, large))
    for name in ("ridge.gram", "ridge.targets"):
        np.testing.assert_allclose(often.arrays[name], 23 * once.arrays[name], atol=1e-3)


@pytest.mark.parametrize("name", ["er-ace", "rff-ridge", "regions"])
def test_an_images_logits_are_the_same_anywhere_in_a_large_batch(name):
    method, (batch, _) = built_in(name, **{"prototypes": 8} if name == "regions" else {}), held_out_digits()
    state = states_of(method, *digit_stream(budget=8 << 20))[-1]
    rows = np.random.default_rng(0).integers(len(batch), size=5000)
    np.testing.assert_allclose(method.predict(state, batch.take(rows)), method.predict(state, batch)[rows], atol=1e-3)


def test_the_fourier_map_has_the_stated_bandwidth_and_is_shared():
    ridge, center = (built_in(name).start(MNIST_SIZED).arrays for name in ("rff-ridge", "scalar-center"))
    assert ridge["features.omega"].std() == pytest.approx(2, rel=0.01)
    assert np.array_equal(ridge["features.omega"], center["features.omega"])


def test_center_takes_the_projected_step_and_protects_the_top_directions():
    problem, arrivals = digit_stream()
    states = states_of(built_in("center", fourier_features=40, protected_directions=8), problem, arrivals)
    for before, after, arrival in zip(states, states[1:], arrivals, strict=False):
        basis, weights = before.arrays["basis.unprotected"], before.arrays["ridge.weights"]
        system = after.arrays["ridge.gram"] + 0.001 * np.eye(40)
        step = (
            basis
            @ np.linalg.inv(basis.T @ system @ basis)
            @ basis.T
            @ (after.arrays["ridge.targets"] - system @ weights)
        )
        np.testing.assert_allclose(after.arrays["ridge.weights"], weights + step, atol=1e-7)
        top = basis @ np.linalg.svd(features(after, arrival.train.images) @ basis)[2][:8].T
        assert after.arrays["basis.unprotected"].shape == (40, basis.shape[1] - 8)
        np.testing.assert_allclose(top.T @ after.arrays["basis.unprotected"], 0, atol=1e-4)


def test_prototype_logits_are_scaled_distances_to_the_nearest_centre():
    problem, arrivals = digit_stream()
    method = built_in("prototypes", prototypes=8)
    start, first, *_ = states_of(method, problem, arrivals)
    images = np.concatenate([held_out_digits()[0].images, np.zeros((1, 49), np.uint8)])
    logits = method.predict(first, Batch(images, 255.0))
    for output in range(2):
        nearest = cdist(normalize(images.astype(float)), first.arrays[f"prototypes.{output}"], "sqeuclidean").min(
            axis=1
        )
        np.testing.assert_allclose(logits[:, output], -4 * nearest, atol=1e-5)
    assert (logits[:, 2:] == -16).all()
    assert not method.predict(start, Batch(images, 255.0)).any()


def test_prototypes_are_as_tight_as_scikit_learns_defaults():
    problem, arrivals = digit_stream(train=330, calibration=0)
    state = states_of(built_in("prototypes", prototypes=16), problem, arrivals)[-1]
    ours = theirs = 0
    for output in range(6):
        points = arrivals[output // 2].train.of(output).unit()
        ours += cdist(points, state.arrays[f"prototypes.{output}"], "sqeuclidean").min(axis=1).sum()
        theirs += MiniBatchKMeans(16, n_init=1, random_state=0).fit(points.copy()).inertia_
    assert ours < 1.01 * theirs
