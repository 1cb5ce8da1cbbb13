"""Tune a random forest on scikit-learn's digits, with the GA inside a search estimator.

Crossover falls and mutation rises as the search goes on. It uses every core. Kill it at any moment
and run it again: it goes on where it was, to the same result.
"""

import argparse
from pathlib import Path

from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split

from evolog import Float, Int
from evolog.sklearn import EvologSearchCV
from evolog.strategies import GA, Random
from evolog.strategies.schedules import Exponential

SPACE = {
    "min_weight_fraction_leaf": Float(0.01, 0.5, log=True),
    "bootstrap": [True, False],
    "max_depth": Int(2, 30),
    "max_leaf_nodes": Int(2, 35),
    "n_estimators": Int(100, 300),
}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--log", default="digits.db")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--compare", action="store_true", help="run a random search too")
    parser.add_argument("--charts", type=Path, metavar="FOLDER")
    options = parser.parse_args(argv)

    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)
    forest = RandomForestClassifier(random_state=0)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    genetic = GA(
        population=20, crossover=Exponential(0.8, 0.6, 0.1), mutation=Exponential(0.1, 0.2, 0.1)
    )
    search = EvologSearchCV(
        forest,
        SPACE,
        trials=options.trials,
        strategy=genetic,
        cv=folds,
        n_jobs=options.jobs,
        random_state=0,
        log=options.log,
        verbose=1,
    )
    searches = {"GA": search.fit(X, y)}
    print(f"Best: {search.best_params_}")
    if options.compare:
        rival = clone(search).set_params(strategy=Random(), log=f"{options.log}.random.db")
        searches["random search"] = rival.fit(X, y)

    results = {name: (fitted.best_score_, fitted) for name, fitted in searches.items()}
    results["untuned"] = cross_val_score(forest, X, y, cv=folds).mean(), forest.fit(X, y)
    for name, (score, model) in results.items():
        print(f"{name}: cross-validated {score:.3f}, test {model.score(X_test, y_test):.3f}")
    if options.charts:
        from evolog import plots

        histories = {name: fitted.history_ for name, fitted in searches.items()}
        plots.save(plots.progress(histories), options.charts / "digits-progress.png")
        plots.save(plots.schedules(search.history_), options.charts / "digits-schedules.png")
    return search


if __name__ == "__main__":
    main()
