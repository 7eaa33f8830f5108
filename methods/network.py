"""The MLP that the neural methods share, with an explicit backward pass.

NumPy's matrix products run as fast as torch's here, and cost no import or autograd bookkeeping.
The tests hold each update to torch autograd.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from .data import Batch, Problem, rescale
from .method import Layout

COSINE_SCALE = 10.0
NORM_FLOOR = 1e-5


def network_layout(problem: Problem, hidden: Sequence[int], cosine_head: bool) -> Layout:
    layout: Layout = {}
    for layer, (fan_in, fan_out) in enumerate(pairwise([problem.features, *hidden, problem.outputs])):
        layout[f"network.{layer}.weight"] = ("float32", (fan_out, fan_in))
        if layer < len(hidden) or not cosine_head:
            layout[f"network.{layer}.bias"] = ("float32", (fan_out,))
    return layout


def initial_weights(problem: Problem, layout: Layout) -> dict[str, np.ndarray]:
    """PyTorch's default for `Linear`: weights and biases uniform within ±1/√fan_in."""
    weights = {}
    for name, (dtype, shape) in layout.items():
        bound = layout[name.replace("bias", "weight")][1][1] ** -0.5
        # RandomState's streams never change, so any later verifier can draw checkpoint 0 again.
        weights[name] = np.random.RandomState(problem.seed_for(name)).uniform(-bound, bound, shape).astype(dtype)
    return weights


class Network:
    """ReLU layers over (out, in) weights. A last layer with no bias is a cosine head."""

    def __init__(self, arrays: Mapping[str, np.ndarray], depth: int, trainable: bool = False) -> None:
        """A trainable one has its own weights, column by column, which makes the products a little faster."""
        names = (f"network.{layer}.{part}" for layer in range(depth + 1) for part in ("weight", "bias"))
        self.arrays = {
            name: arrays[name].copy(order="F") if trainable else arrays[name] for name in names if name in arrays
        }
        *self._body, self._head = (
            (self.arrays[f"network.{layer}.weight"], self.arrays.get(f"network.{layer}.bias"))
            for layer in range(depth + 1)
        )

    @property
    def training_flops_per_example(self) -> int:
        """Forward, weight gradients, and input gradients for all layers but the first."""
        sizes = [weight.size for weight, _ in (*self._body, self._head)]
        return 6 * sum(sizes) - 2 * sizes[0]

    def logits(self, batch: Batch) -> np.ndarray:
        logits = np.empty((len(batch), len(self._head[0])), np.float32)
        for rows in batch.blocks():
            logits[rows] = self._apply_head(self._activations(rescale(batch.images[rows], batch.scale))[-1])[0]
        return logits

    def step(
        self, inputs: np.ndarray, loss_gradient: Callable[[np.ndarray], np.ndarray], learning_rate: float
    ) -> np.ndarray:
        """One SGD step, in place. Returns the logits from before it."""
        activations = self._activations(inputs)
        logits, descend_head = self._apply_head(activations[-1])
        # Scaling here, on (n, outputs), saves a pass over every weight gradient.
        gradient = descend_head(loss_gradient(logits) * np.float32(learning_rate))
        for layer, (weight, bias) in reversed(list(enumerate(self._body))):
            gradient *= activations[layer + 1] > 0
            gradient = _descend(weight, bias, activations[layer], gradient, needs_input_gradient=layer > 0)
        return logits

    def _activations(self, inputs: np.ndarray) -> list[np.ndarray]:
        activations = [inputs]
        for weight, bias in self._body:
            hidden = activations[-1] @ weight.T
            hidden += bias
            activations.append(np.maximum(hidden, np.zeros(len(weight), np.float32), out=hidden))
        return activations

    def _apply_head(self, hidden: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The logits, and a function that updates the head and returns the gradient in `hidden`."""
        weight, bias = self._head
        if bias is not None:
            return hidden @ weight.T + bias, lambda gradient: _descend(weight, bias, hidden, gradient, True)
        # Both lengths are applied to the (n, outputs) products, which are far fewer than the hidden values.
        (hidden_shrink, hidden_pull), (weight_shrink, weight_pull) = _length_factors(hidden), _length_factors(weight)
        factors = hidden_shrink[:, None] * (COSINE_SCALE * weight_shrink)
        logits = hidden @ weight.T * factors

        def descend(gradient: np.ndarray) -> np.ndarray:
            by_hidden, by_weight = np.vecdot(gradient, logits), np.vecdot(gradient.T, logits.T)
            gradient = gradient * factors
            below = gradient @ weight
            below -= hidden * (by_hidden * hidden_pull)[:, None]
            np.subtract(weight, gradient.T @ hidden - weight * (by_weight * weight_pull)[:, None], out=weight)
            return below

        return logits, descend


def _descend(
    weight: np.ndarray, bias: np.ndarray | None, inputs: np.ndarray, gradient: np.ndarray, needs_input_gradient: bool
) -> np.ndarray:
    below = gradient @ weight if needs_input_gradient else gradient
    np.subtract(weight.T, inputs.T @ gradient, out=weight.T)
    if bias is not None:
        bias -= np.ones(len(gradient), np.float32) @ gradient
    return below


def _length_factors(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, s = 1 / (‖row‖ + floor), and s / ‖row‖: the gradient of log s is −row times that."""
    lengths = np.sqrt(np.vecdot(rows, rows))
    shrink = 1 / (lengths + NORM_FLOOR)
    return shrink, shrink / np.where(lengths > 0, lengths, 1)


def cross_entropy_gradient(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The gradient of the mean cross-entropy in the logits, (n, outputs). A logit of -inf is masked."""
    # NumPy reduces along ten columns slowly, and along ten rows quickly.
    chances = logits.T.copy()
    chances -= chances.max(axis=0)
    np.exp(chances, out=chances)
    chances /= chances.sum(axis=0)
    gradient = chances.T
    gradient[np.arange(len(labels)), labels] -= 1
    gradient /= len(labels)
    return gradient
