"""FreezeThaw with real training and checkpoints: scikit-learn's MLP on 5,000 digits of MNIST."""

import functools
import pickle
import time

import numpy as np
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier

import evolog
from benchmarks import harness
from evolog import Float, Int
from evolog.pruners import FreezeThaw

EPOCHS, FEATURES, TRAINING_ROWS = 30, 40, 2500
BUDGETS = {"Bayes": (5, 10, 20), "Bayes, FreezeThaw": (5, 10)}
"""In whole trainings."""
SPACE = {
    "learning_rate_init": Float(1e-4, 1.0, log=True),
    "momentum": Float(0.0, 0.99),
    "alpha": Float(1e-5, 10.0, log=True),
    "batch_size": Int(64, 512, log=True),
    "units": Int(8, 128, log=True),
    "layers": Int(1, 3),
}


@functools.cache
def digits(file):
    """The rows for training and for validation, as principal components and labels."""
    table = np.random.default_rng(0).permutation(np.loadtxt(file, np.float32, delimiter=","))
    pixels, labels = table[:, :-1] / 255, table[:, -1].astype(int)
    x = PCA(FEATURES, random_state=0).fit(pixels[:TRAINING_ROWS]).transform(pixels)
    return [*zip(np.split(x, [TRAINING_ROWS]), np.split(labels, [TRAINING_ROWS]), strict=True)]


def network(params, seed):
    settings = {name: x for name, x in params.items() if name not in ("units", "layers")}
    layers = [params["units"]] * params["layers"]
    return MLPClassifier(layers, solver="sgd", random_state=np.random.RandomState(seed), **settings)


def search(entrant, file, seed, budget):
    """One run's best accuracy, epochs and CPU seconds."""
    (training, validation), spent = digits(file), 0
    pauses = "FreezeThaw" in entrant

    def train(params, trial):
        nonlocal spent
        checkpoint = trial.folder / "model.pickle"
        model = pickle.loads(checkpoint.read_bytes()) if trial.step else network(params, trial.seed)
        for epoch in range(trial.step + 1, EPOCHS + 1):
            spent += 1
            accuracy = 100 * model.partial_fit(*training, classes=range(10)).score(*validation)
            if pauses:
                checkpoint.write_bytes(pickle.dumps(model))
                trial.report(epoch, accuracy)
        return accuracy

    # The last training's worth is kept for the leader, or for the trial that is in flight.
    limit, start = (budget - 1) * EPOCHS + (not pauses), time.process_time()
    with harness.scratch() as log, np.errstate(all="ignore"):
        history = evolog.maximize(
            train, SPACE, log=log, seed=seed, tag="mnist", strategy=evolog.strategies.Bayes(),
            pruner=pauses and FreezeThaw(steps=EPOCHS), stop=lambda _: spent >= limit,
            progress=False,
        )  # fmt: skip
    return history.best.value, spent / EPOCHS, time.process_time() - start


def main():
    arguments = harness.parser(__doc__)
    arguments.add_argument("file", help="a CSV of 784 pixels and the label, with no header")
    arguments.add_argument("--seeds", type=int, default=10)
    options = arguments.parse_args()
    rows = [(name, budget) for name, budgets in BUDGETS.items() for budget in budgets]
    cases = {row: [(row[0], options.file, n, row[1]) for n in range(options.seeds)] for row in rows}
    results = harness.measure(search, [case for each in cases.values() for case in each], options)
    columns = {row: zip(*map(results.get, each), strict=True) for row, each in cases.items()}
    harness.print_table(
        ["Entrant", "Budget", "Best accuracy, %", "Trainings spent", "CPU seconds"],
        [[*row, *(harness.mean_and_error(x, 2) for x in columns[row])] for row in rows],
    )


if __name__ == "__main__":
    main()
