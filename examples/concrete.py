"""A model as the objective: the concrete mix with the highest predicted strength at 28 days.

    python examples/concrete.py concrete.csv --cement 250     # under a limit on cement
    python examples/concrete.py concrete.csv --tradeoff       # strength against cement

The file is I-Cheng Yeh's Concrete Compressive Strength data (1998; UCI Machine Learning
Repository): a header, then seven ingredients in kg/m³, the age in days and the strength in MPa.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import GroupShuffleSplit

import evolog
from evolog import Float
from evolog.strategies import GA, Random

INGREDIENTS = ["cement", "slag", "ash", "water", "plasticizer", "gravel", "sand"]
AGE = 28
ROWS_SHOWN = 12


def fit(data):
    """A model of strength. Many rows share a mix, so whole mixes are held out to judge it."""
    features, strength = data[:, :-1], data[:, -1]
    _, mixes = np.unique(data[:, : len(INGREDIENTS)], axis=0, return_inverse=True)
    train, test = next(GroupShuffleSplit(random_state=0).split(data, groups=mixes))
    model = GradientBoostingRegressor(n_estimators=300, random_state=0)
    model.fit(features[train], strength[train])
    score = model.score(features[test], strength[test])
    print(f"R² on mixes that the model never saw: {score:.2f}")
    return model.fit(features, strength)


def search(data, model, **options):
    mixes = data[:, : len(INGREDIENTS)]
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
        # The model answers for any mix, also for one that could not fill a cubic metre.
        allow=lambda mix: lightest <= sum(mix.values()) <= heaviest,
        seed=0,
        **options,
    )


def describe(trial):
    if trial is None:
        return "no mix kept to the limit on cement"
    amounts = ", ".join(f"{name} {amount:.0f}" for name, amount in trial.params.items())
    return f"{trial.metrics['strength']:.1f} MPa predicted for {amounts}"


def save_charts(runs, folder, tradeoff):
    from evolog import plots

    if tradeoff:
        plots.save(plots.pareto(runs["GA"]), folder / "concrete-pareto.png")
    else:
        plots.save(plots.progress(runs), folder / "concrete-progress.png")
        plots.save(plots.slices(runs["GA"]), folder / "concrete-slices.png")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the CSV file")
    parser.add_argument("--cement", type=float, default=250, help="the limit, in kg/m³")
    parser.add_argument("--tradeoff", action="store_true", help="make cement a second goal")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--log", help="default: concrete.db, or concrete-tradeoff.db")
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="save charts here")
    options = parser.parse_args(argv)
    data = np.loadtxt(options.data, delimiter=",", skiprows=1)
    run = partial(search, data, fit(data), trials=options.trials)

    if options.tradeoff:
        goal = {"strength": "maximize", "cement": "minimize"}
        runs = {"GA": run(goal=goal, strategy=GA(), log=options.log or "concrete-tradeoff.db")}
        front = runs["GA"].pareto_front
        for trial in front[:: len(front) // ROWS_SHOWN + 1]:
            print(describe(trial))
    else:
        limit = {"cement": (None, options.cement)}
        run = partial(run, goal={"strength": "maximize"}, constraints=limit)
        log = options.log or "concrete.db"
        runs = {
            "GA": run(strategy=GA(), log=log),
            "Random search": run(strategy=Random(), log=f"{log}.random.db"),
        }
        for name, history in runs.items():
            print(f"{name}: {describe(history.best)}")
    if options.charts:
        save_charts(runs, options.charts, options.tradeoff)
    return runs["GA"]


if __name__ == "__main__":
    main()
