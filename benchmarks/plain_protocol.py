"""The baseline: one seed of the protocol written plainly, with autograd and scikit-learn's defaults.

It stores nothing, and reads ready arrays. Usage: python plain_protocol.py DATA.npz SEED [WIDTH BATCH METHOD...]
"""

import sys

import numpy as np
import torch
from scipy.stats import binom
from sklearn.cluster import MiniBatchKMeans
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss, normalize

data, SEED = np.load(sys.argv[1]), int(sys.argv[2])
WIDTH, BATCH = map(int, sys.argv[3:5] or (128, 128))
output_of = torch.tensor(np.argsort(np.random.RandomState(SEED).permutation(10)))
X, Y = torch.tensor(data["x_train"]), output_of[torch.tensor(data["y_train"]).long()]
TEST, TEST_Y = torch.tensor(data["x_test"]), output_of[torch.tensor(data["y_test"]).long()]
FITTING, CALIBRATION = (torch.tensor(data[part]).long() for part in ("fitting", "calibration"))
ALL, SCALED_TEST = torch.cat([FITTING, CALIBRATION]), TEST / 255


def arriving(ids, arrival):
    return ids[Y[ids] // 2 == arrival]


def of_class(ids, output):
    return ids[Y[ids] == output]


def unit(images):
    return normalize(images.float())


def allowed(n, risk, delta):
    return int((binom.cdf(np.arange(n), n, risk) <= delta).sum()) - 1


class CosineHead(nn.Linear):
    def forward(self, hidden):
        hidden = hidden / (hidden.norm(dim=1, keepdim=True) + 1e-5)
        return 10 * hidden @ (self.weight / (self.weight.norm(dim=1, keepdim=True) + 1e-5)).T


def mlp(cosine=False):
    torch.manual_seed(SEED)
    head = CosineHead(WIDTH, 10, bias=False) if cosine else nn.Linear(WIDTH, 10)
    return nn.Sequential(nn.Linear(784, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), head)


@torch.no_grad()
def network_logits(network):
    return network(SCALED_TEST)


class Reservoir:
    def __init__(self, network, slot_bytes):
        capacity = (6 * 2**20 - 4096 - 4 * sum(p.numel() for p in network.parameters())) // slot_bytes
        self.x, self.y = torch.zeros(capacity, 784, dtype=torch.uint8), torch.zeros(capacity, dtype=torch.long)
        self.logits, self.seen, self.rng = torch.zeros(capacity, 10), 0, np.random.default_rng(SEED)

    def draw(self):
        filled = min(self.seen, len(self.y))
        slots = torch.from_numpy(self.rng.choice(filled, min(128, filled), replace=False))
        return self.x[slots] / 255, self.y[slots], self.logits[slots]

    def add(self, x, y, logits):
        events = self.seen + np.arange(len(y))
        slots = torch.from_numpy(np.where(events < len(self.y), events, self.rng.integers(events + 1)))
        kept = slots < len(self.y)
        self.x[slots[kept]], self.y[slots[kept]], self.logits[slots[kept]] = x[kept], y[kept], logits[kept]
        self.seen += len(y)


def train(network, ids, name="sgd", reservoir=None, arrival=0):
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    for _ in range(4 if name == "er-ace-4" else 2):
        for rows in ids[torch.randperm(len(ids))].split(BATCH):
            raw, y = X[rows], Y[rows]
            replays = reservoir is not None and reservoir.seen > 0
            if name == "er" and replays:
                old_x, old_y, _ = reservoir.draw()
                logits = network(torch.cat([raw / 255, old_x]))
                loss = cross_entropy(logits, torch.cat([y, old_y]))
            elif name.startswith("er-ace") and arrival:
                logits, competes = network(raw / 255), torch.arange(10) >= 2 * arrival + 2
                competes[y] = True
                old_x, old_y, _ = reservoir.draw()
                loss = cross_entropy(logits.masked_fill(~competes, -1e9), y) + cross_entropy(network(old_x), old_y)
            else:
                logits = network(raw / 255)
                loss = cross_entropy(logits, y)
                if name == "derpp" and replays:
                    (x1, _, stored), (x2, y2, _) = reservoir.draw(), reservoir.draw()
                    loss = loss + 0.5 * mse_loss(network(x1), stored) + 0.5 * cross_entropy(network(x2), y2)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if reservoir is not None:
                reservoir.add(raw, y, logits.detach()[: len(y)])


def neural(name):
    network = mlp(name.startswith("er-ace"))
    reservoir = None if name in ("sgd", "joint") else Reservoir(network, 829 if name == "derpp" else 789)
    yield network_logits(network)
    for arrival in range(5):
        if name == "joint":
            network = mlp()
        train(
            network,
            ALL[Y[ALL] // 2 <= arrival] if name == "joint" else arriving(ALL, arrival),
            name,
            reservoir,
            arrival,
        )
        yield network_logits(network)


def ridge(name):
    torch.manual_seed(SEED)
    omega, phase = torch.randn(784, 512) / 0.5, torch.rand(512) * 2 * torch.pi
    gram, targets, weights = (torch.zeros(512, size).double() for size in (512, 10, 10))
    basis, balls, (first, second) = torch.eye(512).double(), [], torch.triu_indices(10, 10, 1)

    def features(images):
        return ((2 / 512) ** 0.5 * torch.cos(unit(images) @ omega + phase)).double()

    yield features(TEST) @ weights
    for arrival in range(5):
        ids = arriving(ALL if name == "rff-ridge" else FITTING, arrival)
        phi = features(X[ids])
        moment = phi.T @ phi
        gram, targets = gram + moment, targets + phi.T @ torch.eye(10).double()[Y[ids]]
        system = gram + 0.001 * torch.eye(512)
        if name == "rff-ridge":
            weights = torch.linalg.solve(system, targets)
        else:
            step = basis @ torch.linalg.solve(basis.T @ system @ basis, basis.T @ (targets - system @ weights))
            size = 1.0
            for centre, radius in balls:
                a, d = (m[:, first] - m[:, second] for m in (weights - centre, step))
                dd, ad, room = (d * d).sum(0), (a * d).sum(0), (radius**2 - (a * a).sum(0)).clamp(min=0)
                size = min(size, float((((ad**2 + dd * room).sqrt() - ad) / dd)[dd > 0].min()))
            weights = weights + size * step
            basis = basis @ torch.linalg.eigh(basis.T @ moment @ basis)[1][:, :-64]
        if name == "scalar-center":
            radii = []
            for output in (2 * arrival, 2 * arrival + 1):
                phi = features(X[of_class(CALIBRATION, output)])
                top = (phi @ weights).topk(2).values
                rho = (top[:, 0] - top[:, 1] - 1e-5).clamp(min=0) / (phi @ basis).norm(dim=1)
                radii.append(rho.sort().values[allowed(600, 0.1, 0.005)])
            balls.append((weights, min(radii)))
        yield features(TEST) @ weights


def fit_prototypes(ids, arrival):
    model = MiniBatchKMeans(128, batch_size=1024, n_init=1, random_state=SEED)
    outputs = (2 * arrival, 2 * arrival + 1)
    return {o: torch.tensor(model.fit(unit(X[of_class(ids, o)]).numpy()).cluster_centers_) for o in outputs}


def distances(prototypes, images, dtype=torch.float32):
    found, u = torch.full((len(images), 10), 4.0, dtype=dtype), unit(images).to(dtype)
    for output, centres in prototypes.items():
        centres = centres.to(dtype)
        found[:, output] = ((centres * centres).sum(1) - u @ (2 * centres.T)).min(dim=1).values + 1
    return found


def prototypes(name):
    proposal, deployed = {}, torch.zeros(len(TEST), 10)
    yield deployed
    for arrival in range(5):
        proposal |= fit_prototypes(ALL if name == "prototypes" else FITTING, arrival)
        logits, passed = -4 * distances(proposal, TEST), True
        for output in proposal if name != "prototypes" else ():
            block = of_class(CALIBRATION, output).chunk(5 - output // 2)[arrival - output // 2]
            failures = (distances(proposal, X[block], torch.float64).argmin(dim=1) != output).sum()
            passed &= bool(failures <= allowed(len(block), float(name[-3:]), 0.05 / 30))
        deployed = logits if passed else deployed
        yield deployed


def regions(_):
    network, gates = mlp(), []

    def route(images):
        held, logits = torch.zeros(len(images), dtype=torch.bool), torch.zeros(len(images), 10)
        for gate, radii in gates:
            found = distances(gate, images, torch.float64)
            nearest, predicted = found.min(dim=1)
            answers = ~held & (nearest <= radii[predicted])
            logits[answers], held = -4 * found[answers].float(), held | answers
        return held, logits

    yield network_logits(network)
    for arrival in range(5):
        ids = arriving(FITTING, arrival)
        train(network, ids[~route(X[ids])[0]])
        gate, radii = fit_prototypes(FITTING, arrival), torch.full((10,), -1.0).double()
        for output in gate:
            images = X[of_class(CALIBRATION, output)]
            found = distances(gate, images, torch.float64)
            scores = found[:, output].masked_fill(route(images)[0] | (found.argmin(dim=1) != output), torch.inf)
            radii[output] = scores.sort().values[599 - allowed(600, 0.1, 0.005)]
        if radii.isfinite().all():
            gates.append((gate, radii))
        held, logits = route(TEST)
        yield torch.where(held[:, None], logits, network_logits(network))


METHODS = (
    dict.fromkeys(("sgd", "er", "derpp", "er-ace", "er-ace-4", "joint"), neural)
    | dict.fromkeys(("rff-ridge", "center", "scalar-center"), ridge)
    | dict.fromkeys(("prototypes", "renewal-0.2", "renewal-0.1"), prototypes)
    | {"regions": regions}
)
for method in sys.argv[5:] or METHODS:
    accuracies = [(logits.argmax(dim=1) == TEST_Y).float().mean() for logits in METHODS[method](method)]
    print(method, f"{accuracies[-1]:.4f}")
