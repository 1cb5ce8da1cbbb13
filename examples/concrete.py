"""A model as the objective: the concrete mix with the highest predicted strength at 28 days.

    python examples/concrete.py concrete.csv --cement 250     # under a limit on cement
    python examples/concrete.py concrete.csv --tradeoff       # strength against cement

The file is I-Cheng Yeh's Concrete Compressive Strength data (1998; UCI Machine Learning
Repository): a header, then seven ingredients in kg/m³, the age in days and the strength in MPa.
"""

import argparse
import hashlib

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import GroupShuffleSplit

import evolog
from evolog import Float
from evolog.strategies import GA

INGREDIENTS = ["cement", "slag", "ash", "water", "plasticizer", "gravel", "sand"]
AGE = 28


def fit(data):
    """A model of strength. Many rows share a mix, so whole mixes are held out to judge it."""
    features, strength = data[:, :-1], data[:, -1]
    _, mixes = np.unique(data[:, : len(INGREDIENTS)], axis=0, return_inverse=True)
    train, test = next(GroupShuffleSplit(random_state=0).split(data, groups=mixes))
    model = GradientBoostingRegressor(n_estimators=300, random_state=0)
    model.fit(features[train], strength[train])
    print(f"R² on mixes that the model never saw: {model.score(features[test], strength[test]):.2f}")
    return model.fit(features, strength)


def search(data, goal, constraints, trials, log):
    model, mixes = fit(data), data[:, : len(INGREDIENTS)]
    space = {
        name: Float(column.min(), column.max())
        for name, column in zip(INGREDIENTS, mixes.T, strict=True)
    }
    lightest, heaviest = np.percentile(mixes.sum(axis=1), [5, 95])

    def predict(mix):
        (strength,) = model.predict([[*(mix[name] for name in INGREDIENTS), AGE]])
        return {"strength": strength, "cement": mix["cement"]}

    return evolog.optimize(
        predict,
        space,
        goal=goal,
        constraints=constraints,
        # The model answers for any mix, also for one that could not fill a cubic metre.
        allow=lambda mix: lightest <= sum(mix.values()) <= heaviest,
        strategy=GA(),
        trials=trials,
        log=log,
        seed=0,
        tag=hashlib.sha256(data.tobytes()).hexdigest()[:12],  # Other data is another objective.
    )


def describe(trial):
    amounts = ", ".join(f"{name} {amount:.0f}" for name, amount in trial.params.items())
    return f"{trial.metrics['strength']:.1f} MPa predicted for {amounts}"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the CSV file")
    parser.add_argument("--cement", type=float, default=250, help="the limit, in kg/m³")
    parser.add_argument("--tradeoff", action="store_true", help="make cement a second goal")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--log", help="default: concrete.db, or concrete-tradeoff.db")
    options = parser.parse_args(argv)
    data = np.loadtxt(options.data, delimiter=",", skiprows=1)

    if options.tradeoff:
        goal = {"strength": "maximize", "cement": "minimize"}
        history = search(data, goal, None, options.trials, options.log or "concrete-tradeoff.db")
        for trial in sorted(history.pareto_front, key=lambda trial: trial.value):
            print(describe(trial))
    else:
        goal, limit = {"strength": "maximize"}, {"cement": (None, options.cement)}
        history = search(data, goal, limit, options.trials, options.log or "concrete.db")
        print(describe(history.best) if history.best else "No mix kept to the limit on cement.")
    return history


if __name__ == "__main__":
    main()
