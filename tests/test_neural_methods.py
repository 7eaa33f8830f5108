"""Each neural method against torch autograd on its loss, with a reservoir kept one event at a time."""

import numpy as np
import pytest
import torch
from problems import digit_stream, held_out_digits, states_of
from scipy.stats import chisquare
from torch.nn.functional import cross_entropy, mse_loss

from sealrun.methods import Examples
from sealrun.methods.builtin import built_in
from sealrun.methods.preflight import MNIST_SIZED

SMALL = {"hidden": [12, 10], "batch_size": 16}


def forward(weights, images):
    hidden = torch.tensor(images / 255)
    for layer in range(2):
        hidden = torch.relu(hidden @ weights[f"network.{layer}.weight"].T + weights[f"network.{layer}.bias"])
    head = weights["network.2.weight"]
    if "network.2.bias" in weights:
        return hidden @ head.T + weights["network.2.bias"]
    return (
        10 * (hidden / (hidden.norm(dim=1, keepdim=True) + 1e-5)) @ (head / (head.norm(dim=1, keepdim=True) + 1e-5)).T
    )


def loss_of(name, weights, images, labels, draws, seen):
    logits, labels = forward(weights, images), torch.tensor(labels).long()
    replays = [
        (forward(weights, np.stack([slot[0] for slot in draw])), torch.tensor([int(slot[1]) for slot in draw]), draw)
        for draw in draws
    ]
    if not replays:
        return cross_entropy(logits, labels), logits
    if name == "er":
        return cross_entropy(torch.cat([logits, replays[0][0]]), torch.cat([labels, replays[0][1]])), logits
    if name == "derpp":
        stored = torch.stack([slot[3] for slot in replays[0][2]])
        extra = 0.5 * mse_loss(replays[0][0], stored) + 0.5 * cross_entropy(*replays[1][:2])
        return cross_entropy(logits, labels) + extra, logits
    hidden = torch.tensor([output in seen and output not in labels for output in range(6)])
    return cross_entropy(logits.masked_fill(hidden, -torch.inf), labels) + cross_entropy(*replays[0][:2]), logits


def reference_run(name, method, start, arrivals, capacity):
    """The protocol written plainly, in float64, drawing the same random numbers."""

    def fresh():
        return {k: torch.tensor(v.astype(float), requires_grad=True) for k, v in start.items() if "network" in k}

    weights, slots, offered, seen = fresh(), [], 0, set()
    for arrival in arrivals:
        train = arrival.train
        if name == "joint":
            weights, train = fresh(), Examples.join([past.train for past in arrivals[: arrival.checkpoint]])
        shuffles, replay, admissions = map(arrival.rng, ("shuffle", "replay", "reservoir"))
        draw_count = {"er": 1, "derpp": 2}.get(name, int(name.startswith("er-ace") and arrival.index > 0))
        for _ in range(4 if name == "er-ace-4" else 2):
            for rows in torch.tensor(shuffles.permutation(len(train))).split(16):
                batch = train.take(rows.numpy())
                seen |= set(batch.labels.tolist())
                draws = [
                    [slots[at] for at in replay.choice(len(slots), min(24, len(slots)), replace=False, shuffle=False)]
                    for _ in range(draw_count if slots else 0)
                ]
                loss, logits = loss_of(name, weights, batch.images, batch.labels, draws, seen)
                gradients = torch.autograd.grad(loss, list(weights.values()))
                for weight, gradient in zip(weights.values(), gradients, strict=True):
                    weight.data -= 0.1 * gradient
                places = admissions.integers(np.arange(offered, offered + len(batch)) + 1)
                offered += len(batch)
                for place, *slot in zip(places, batch.images, batch.labels, batch.ids, logits.detach(), strict=True):
                    if len(slots) < capacity:
                        slots.append(slot)
                    elif place < capacity:
                        slots[place] = slot
        yield weights, slots


@pytest.mark.parametrize("name", ["sgd", "er", "derpp", "er-ace", "er-ace-4", "joint"])
def test_every_checkpoint_is_what_autograd_gives(name):
    # 2 × 25 leaves a last batch of two, often of one class, and the reservoir overflows.
    problem, arrivals = digit_stream(train=25, budget=10_500)
    method = built_in(name, **SMALL, **({} if name in ("sgd", "joint") else {"replay_size": 24}))
    start, *states = states_of(method, problem, arrivals)
    capacity = len(start.arrays.get("reservoir.ids", ()))
    assert capacity == 0 or 24 < capacity < 100
    batch, _ = held_out_digits()
    for state, (weights, slots) in zip(
        states, reference_run(name, method, start.arrays, arrivals, capacity), strict=True
    ):
        for key, weight in weights.items():
            np.testing.assert_allclose(state.arrays[key], weight.detach(), atol=1e-4)
        np.testing.assert_allclose(method.predict(state, batch), forward(weights, batch.images).detach(), atol=1e-3)
        if capacity:
            assert state.arrays["reservoir.ids"].tolist() == [slot[2] for slot in slots]


def test_regions_trains_its_network_as_sgd_does_until_a_gate_is_admitted():
    problem, arrivals = digit_stream()
    gated, plain = (
        states_of(m, problem, arrivals) for m in (built_in("regions", prototypes=8, **SMALL), built_in("sgd", **SMALL))
    )
    assert gated[1].meta["gates"]
    assert np.array_equal(gated[1].arrays["network.0.weight"], plain[1].arrays["network.0.weight"])
    assert not np.array_equal(gated[2].arrays["network.0.weight"], plain[2].arrays["network.0.weight"])


@pytest.mark.parametrize("term", ["logit_weight", "label_weight"])
def test_each_replay_term_of_derpp_has_an_effect(term):
    problem, arrivals = digit_stream()
    full, without = (states_of(built_in("derpp", **SMALL, **s), problem, arrivals)[-1] for s in ({}, {term: 0.0}))
    assert np.abs(full.arrays["network.2.weight"] - without.arrays["network.2.weight"]).max() > 0.01


@pytest.mark.parametrize(("name", "capacity"), [("er", 7369), ("derpp", 7013), ("er-ace", 7369)])
def test_reservoir_capacity_is_the_most_that_fits(name, capacity):
    assert built_in(name).start(MNIST_SIZED).arrays["reservoir.images"].shape == (capacity, 784)


def test_a_reservoir_holds_every_arrival_equally():
    counts = np.zeros(6)
    for seed in range(25):
        problem, arrivals = digit_stream(train=60, budget=10_000, seed=seed)
        counts += np.bincount(
            states_of(built_in("er", **SMALL), problem, arrivals)[-1].arrays["reservoir.labels"], minlength=6
        )
    assert chisquare(counts).pvalue > 0.01


def test_methods_share_the_body_and_start_as_torch_would():
    plain, cosine = (built_in(name).start(MNIST_SIZED).arrays for name in ("sgd", "er-ace"))
    assert "network.2.bias" not in cosine
    assert all(np.array_equal(plain[name], cosine[name]) for name in ("network.0.weight", "network.1.bias"))
    torch.manual_seed(0)
    default = torch.nn.Linear(784, 128).weight.detach().numpy()
    assert plain["network.0.weight"].max() == pytest.approx(default.max(), rel=1e-3)
    assert plain["network.0.weight"].std() == pytest.approx(default.std(), rel=1e-2)
