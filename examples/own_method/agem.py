"""A-GEM (Chaudhry et al. 2019, "Efficient Lifelong Learning with A-GEM"), with Adam."""

import numpy as np
import torch
from torch import nn

from sealrun.methods import Holding
from sealrun.methods.pytorch import TorchMethod


class AGem(TorchMethod):
    learning_rate: float = 1e-3
    kept_per_arrival: int = 256
    holds = (Holding("memory.ids", "memory.images", "memory.labels"),)  # Lets verify check the memory.

    def network(self, features, outputs):
        return nn.Sequential(nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, outputs))

    def optimizer(self, parameters):
        return torch.optim.Adam(parameters, self.learning_rate)

    def step(self, network, images, labels, memory):
        nn.functional.cross_entropy(network(images), labels).backward()
        if memory:  # Remove the part of the gradient that would raise the loss on old examples.
            rows, weights = torch.randperm(len(memory["ids"]))[: self.batch_size].numpy(), list(network.parameters())
            old_logits = network(self.progress.inputs(memory["images"][rows]))
            old_loss = nn.functional.cross_entropy(old_logits, labels.new_tensor(memory["labels"][rows]))
            pairs = list(zip(weights, torch.autograd.grad(old_loss, weights), strict=True))
            if (conflict := sum((weight.grad * old).sum() for weight, old in pairs)) < 0:
                share = conflict / sum(old.square().sum() for _, old in pairs)
                for weight, old in pairs:
                    weight.grad -= share * old

    def remember(self, network, arrival, memory):
        new = arrival.train.take(arrival.rng("memory").permutation(len(arrival.train))[: self.kept_per_arrival])
        parts = {"images": new.images, "labels": new.labels, "ids": new.ids}
        return {name: np.concatenate([memory.get(name, part[:0]), part]) for name, part in parts.items()}
