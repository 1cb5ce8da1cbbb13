"""Tune a small neural network on Iris with the GA, in two worker processes.

Kill it at any moment and run it again: it goes on where it was, to the same result.
"""

import argparse
import warnings

from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import evolog
from evolog import Choice, Int
from evolog.strategies import GA, Random

SPACE = {
    "activation": Choice(["identity", "logistic", "tanh", "relu"]),
    "solver": Choice(["lbfgs", "sgd", "adam"]),
    "first": Int(2, 100),
    "second": Int(2, 100),
}

X, y = load_iris(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)


def fitted(model, features, labels):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", RuntimeWarning)  # a fit that diverges raises soon after
        return model.fit(features, labels)


def network(params):
    model = MLPClassifier(
        hidden_layer_sizes=(params["first"], params["second"]),
        activation=params["activation"],
        solver=params["solver"],
        learning_rate_init=0.09,
        alpha=1e-5,
        max_iter=1000,
        n_iter_no_change=80,
        random_state=0,
    )
    return fitted(model, X_fit, y_fit)


def accuracy(params):
    return network(params).score(X_held, y_held)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=110)
    parser.add_argument("--log", default="iris.db")
    parser.add_argument("--compare", action="store_true", help="run a random search too")
    parser.add_argument("--charts", metavar="FOLDER")
    options = parser.parse_args()

    def search(strategy, log):
        return evolog.maximize(
            accuracy, SPACE, trials=options.trials, log=log, seed=0,
            strategy=strategy, concurrency=2, ordered=True,
        )  # fmt: skip

    history = search(GA(population=10), options.log)
    best = history.best
    print(f"Best: trial {best.id}, {best.params}, held-out accuracy {best.value:.3f}")

    models = {
        "tuned": network(best.params),
        "untuned": fitted(MLPClassifier(random_state=0), X_fit, y_fit),
    }
    if options.compare:
        baseline = search(Random(), f"{options.log}.random.db")
        models["random search"] = network(baseline.best.params)
    for name, model in models.items():
        print(f"Accuracy on flowers that no search saw, {name}: {model.score(X_test, y_test):.3f}")
    if options.charts:
        evolog.plots.slices(history).save(f"{options.charts}/iris.png")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        raise SystemExit("Interrupted. Run it again to resume.") from None
