"""Other tools on the same problems, each in its best set-up. Only their fits are timed."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed, parallel_config
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import cross_entropy, relu, softplus

Array = Any
Labelled = tuple[torch.Tensor, torch.Tensor]
EQUAL = 1e-3
"""An objective within this share of another counts as equal."""
MOST_EVALUATIONS = 3000


@dataclass
class Paths:
    """Label sets to fit at each penalty in turn, and the objectives that burnprobe reached: [sets, penalties]."""

    x: torch.Tensor
    labels: torch.Tensor
    penalties: list[float]
    goals: torch.Tensor

    def outputs(self) -> int:
        classes = int(self.labels.max()) + 1
        return 1 if classes == 2 else classes


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def objectives(x: torch.Tensor, labels: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, l2: float) -> Any:
    """For [sets, rows] labels, [sets, outputs, width] weights and [sets, outputs] biases."""
    logits = torch.addmm(bias.reshape(-1, 1), weight.flatten(0, 1), x.T).unflatten(0, bias.shape)
    if bias.shape[1] == 1:
        losses = softplus(logits[:, 0] * (1 - 2 * labels))
    else:
        losses = cross_entropy(logits, labels, reduction="none")
    return losses.mean(1) + l2 / 2 * weight.square().sum((1, 2))


def scikit_path(x: Array, labels: Array, penalties: list[float]) -> list[tuple[Array, Array]]:
    model = LogisticRegression(warm_start=True, max_iter=5000)
    fits = (model.set_params(C=1 / (l2 * len(labels))).fit(x, labels) for l2 in penalties)
    return [(fit.coef_.copy(), fit.intercept_.copy()) for fit in fits]


def scikit_learn(paths: Paths) -> tuple[float, torch.Tensor]:
    """A single-threaded process on each core, warm-started. Gives the seconds and the objectives."""
    x, labels, fits = paths.x.cpu(), paths.labels.cpu(), []
    with parallel_config("loky", inner_max_num_threads=1), Parallel(n_jobs=-1) as pool:
        pool(delayed(scikit_path)(np.eye(2), np.arange(2), [1]) for _ in range(64))
        jobs = [delayed(scikit_path)(x.numpy(), own.numpy(), paths.penalties) for own in labels]
        seconds = timed(lambda: fits.extend(pool(jobs)))
    reached = [
        [
            float(objectives(x, own[None], torch.tensor(weight[None]).float(), torch.tensor(bias[None]).float(), l2))
            for l2, (weight, bias) in zip(paths.penalties, path, strict=True)
        ]
        for own, path in zip(labels, fits, strict=True)
    ]
    return seconds, torch.tensor(reached)


class Reached(Exception):
    """Ends an optimiser's step from inside its closure."""


def torch_path(paths: Paths, sets: slice) -> torch.Tensor:
    """Warm-started L-BFGS that is told the optimum, so it takes no step beyond an equal objective."""
    labels, reached = paths.labels[sets], torch.zeros_like(paths.goals[sets])
    weight = paths.x.new_zeros(len(labels), paths.outputs(), paths.x.shape[1]).requires_grad_()
    bias = paths.x.new_zeros(len(labels), paths.outputs()).requires_grad_()
    for place, l2 in enumerate(paths.penalties):

        def evaluate(place: int = place, l2: float = l2) -> Any:
            weight.grad = bias.grad = None
            each = objectives(paths.x, labels, weight, bias, l2)
            reached[:, place] = each.detach()
            if (each <= paths.goals[sets, place] * (1 + EQUAL)).all():
                raise Reached
            each.sum().backward()
            return each.sum()

        limits: dict[str, Any] = {
            "max_iter": MOST_EVALUATIONS,
            "tolerance_grad": 0,
            "tolerance_change": 0,
            "history_size": 20,
        }
        optimiser: Any = torch.optim.LBFGS([weight, bias], line_search_fn="strong_wolfe", **limits)
        try:
            optimiser.step(evaluate)
        except Reached:
            continue
    return reached


def torch_linear(paths: Paths, at_once: int) -> tuple[float, torch.Tensor]:
    """Looped if `at_once` is 1, and else hand-batched."""
    torch_path(Paths(paths.x, paths.labels, paths.penalties[:1], paths.goals), slice(0, at_once))
    reached: list[torch.Tensor] = []
    stacks = [slice(first, first + at_once) for first in range(0, len(paths.labels), at_once)]
    seconds = timed(lambda: reached.extend(torch_path(paths, sets) for sets in stacks))
    return seconds, torch.cat(reached)


def cuml_linear(paths: Paths) -> tuple[float, torch.Tensor]:
    """Two classes, one fit at a time and from zero, because cuML's estimator has no batches and no warm start."""
    import cuml

    def fit(labels: torch.Tensor, l2: float) -> Any:
        model = cuml.LogisticRegression(C=1 / (l2 * len(labels)), max_iter=MOST_EVALUATIONS, output_type="numpy")
        return model.fit(columns, labels.float())

    def objective(model: Any, labels: torch.Tensor, l2: float) -> float:
        weight = paths.x.new_tensor(model.coef_).reshape(1, 1, -1)
        bias = paths.x.new_tensor(model.intercept_).reshape(1, 1)
        return float(objectives(paths.x, labels[None], weight, bias, l2))

    # cuML would copy the rows to column order for each fit.
    columns = paths.x.T.contiguous().T
    problems = [(labels, l2) for labels in paths.labels for l2 in paths.penalties]
    fit(*problems[0])
    models: list[Any] = []
    seconds = timed(lambda: models.extend(fit(*problem) for problem in problems))
    reached = [objective(model, *problem) for model, problem in zip(models, problems, strict=True)]
    return seconds, torch.tensor(reached).reshape(paths.goals.shape)


class Mlps:
    """Several one-layer MLPs, with one product for all their first layers."""

    def __init__(self, count: int, x: torch.Tensor, units: int, classes: int) -> None:
        def drawn(inputs: int, *shape: int) -> Any:
            return ((2 * torch.rand(*shape, device=x.device) - 1) / inputs**0.5).requires_grad_()

        width = x.shape[1]
        self.first = [drawn(width, count * units, 1), drawn(width, count * units, width)]
        self.bias, self.weight = drawn(units, count, classes, 1), drawn(units, count, classes, units)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        hidden = relu(torch.addmm(self.first[0], self.first[1], x.T), inplace=True)
        return torch.baddbmm(self.bias, self.weight, hidden.unflatten(0, (len(self.weight), -1)))

    def loss(self, x: torch.Tensor, labels: torch.Tensor) -> Any:
        return len(self.weight) * cross_entropy(self(x), labels.expand(len(self.weight), -1))


def train_mlps(count: int, train: Labelled, val: Labelled, batch: int, epochs: int) -> Mlps:
    """AdamW at burnprobe's defaults. Keeps the best epoch, halves the rate after a worse one, and stops after four."""
    x, labels = train
    model = Mlps(count, x, 64, int(labels.max()) + 1)
    optimiser = torch.optim.AdamW([*model.first, model.bias, model.weight], lr=0.003, weight_decay=0.01, fused=True)
    best, lowest, idle = model, float("inf"), 0
    for _ in range(epochs):
        for rows in torch.randperm(len(x), device=x.device)[: len(x) // batch * batch].split(batch):
            optimiser.zero_grad()
            model.loss(x[rows], labels[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            loss = float(model.loss(*val))
        if loss < lowest:
            best, lowest, idle = copy.deepcopy(model), loss, 0
        elif (idle := idle + 1) == 4:
            break
        else:
            optimiser.param_groups[0]["lr"] /= 2
    return best


def himalaya_ridge(train: Labelled, val: Labelled, penalties: list[float]) -> tuple[float, float]:
    """Its search over penalties, which ends with a refit, on its faster backend. Gives the seconds and best loss."""
    from himalaya.backend import set_backend
    from himalaya.ridge import solve_ridge_cv_svd

    x, y = torch.cat([train[0], val[0]]), torch.cat([train[1], val[1]]) - train[1].mean(0)
    rows, alphas = len(train[0]), np.array(penalties, "f4") * len(train[0])

    split = [(np.arange(rows), np.arange(rows, len(x)))]
    outcomes = []
    for backend in ["torch_cuda"] if x.is_cuda else ["numpy", "torch"]:
        set_backend(backend)
        inputs, start = (x.numpy(), y.numpy()) if backend == "numpy" else (x, y), time.perf_counter()
        scores = solve_ridge_cv_svd(*inputs, alphas=alphas, cv=split, local_alpha=False)[2]
        outcomes.append((time.perf_counter() - start, -float(scores.sum()) / 2))
    return min(outcomes)
