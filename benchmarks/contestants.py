"""One model's run for peers.py: ``python contestants.py NAME FOLDER`` prints its result as JSON.

This file also runs in the peers' environments, so at the top it imports only NumPy. A contestant
takes bags as a 3-D array, fits, and returns a function whose scores are above 0 for a positive bag.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Score = Callable[[np.ndarray], np.ndarray]


def ours(name: str, X: np.ndarray, y: np.ndarray, **parameters: Any) -> Score:
    import bagwise

    return getattr(bagwise, name)(**parameters).fit(X, y).decision_function


def sawmil_nsk(X: np.ndarray, y: np.ndarray) -> Score:
    """With its defaults, the free solver and the kernel width that SetKernelSVM chooses."""
    from sawmil import NSK, RBF

    kernel = RBF(gamma=1 / (2 * X.shape[2]))
    model = NSK(kernel=kernel, solver="osqp").fit(list(X), y)
    return lambda bags: model.decision_function(list(bags))


def sawmil_smil(X: np.ndarray, y: np.ndarray) -> Score:
    """The most accurate of six settings on another seed; its README's ranks below chance."""
    from sawmil import Linear, sMIL

    model = sMIL(C=100, kernel=Linear(), normalizer="featurespace", solver="osqp")
    model.fit(list(X), y)
    return lambda bags: model.decision_function(list(bags))


def torchmil_attention(X: np.ndarray, y: np.ndarray) -> Score:
    """ABMIL for the 10 epochs of its README, whose batches of 4 at 1e-4 are slower and worse."""
    import torch
    from torchmil.models import ABMIL

    torch.manual_seed(0)
    bags, labels = torch.from_numpy(X), torch.from_numpy(y)
    model = ABMIL(in_shape=(X.shape[2],))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(10):
        for batch in torch.randperm(len(bags)).split(32):
            optimizer.zero_grad()
            sum(model.compute_loss(labels[batch], bags[batch])[1].values()).backward()
            optimizer.step()
    return lambda bags: model.eval()(torch.from_numpy(bags)).detach().numpy()


def milgboost_lightgbm(X: np.ndarray, y: np.ndarray) -> Score:
    """As in milgboost's README."""
    from milgboost.model import LightGBMMILModel
    from milgboost.objective import LSEBCE

    def flat(bags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return bags.reshape(-1, bags.shape[2]), np.repeat(np.arange(len(bags)), bags.shape[1])

    model = LightGBMMILModel(LSEBCE(r=1.0), {"verbose": -1, "num_leaves": 15}, num_boost_round=100)
    instances, owners = flat(X)
    model.fit(instances, y, owners)
    return lambda bags: model.predict_proba(*flat(bags)) - 0.5


class Contestant(NamedTuple):
    package: str
    fit: Callable[[np.ndarray, np.ndarray], Score]


_OURS = ("MILEAGE", "MISVM", "SetKernelSVM", "BagBoostClassifier", "AutoMILClassifier")
CONTESTANTS = {
    **{name: Contestant("bagwise", partial(ours, name)) for name in _OURS},
    "SetKernelSVM, exact": Contestant(
        "bagwise", partial(ours, "SetKernelSVM", max_instances=20_000)
    ),
    "NSK": Contestant("sawmil", sawmil_nsk),
    "sMIL": Contestant("sawmil", sawmil_smil),
    "ABMIL": Contestant("torchmil", torchmil_attention),
    "LightGBMMILModel": Contestant("milgboost", milgboost_lightgbm),
}


def main(name: str, folder: Path) -> None:
    X, y, test = (np.load(folder / f"{part}.npy") for part in ("X", "y", "test"))
    fit = CONTESTANTS[name].fit
    fit(X[:20, :5].copy(), y[:20])(test[:2])  # Importing and compiling are off the clock.
    start = time.perf_counter()
    score = fit(X, y)
    fitted = time.perf_counter()
    scores = np.ravel(score(test)).tolist()
    times = {"fit": fitted - start, "predict": time.perf_counter() - fitted}
    print("\n" + json.dumps({**times, "scores": scores}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
