"""Tune a Keras network that predicts who survived the Titanic, with classic DE on every core.

    python examples/titanic_network.py train.csv --compare --charts charts

The file is train.csv of Kaggle's Titanic competition. Kill the script at any moment and run it
again: it goes on where it was, and the best model so far is on disk.
"""

import argparse
import csv
import math
import statistics
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import evolog
from evolog import Choice, Float, Int
from evolog.evaluators import Inline, Keras
from evolog.strategies import DE, Random

SPACE = {
    "units_1": Int(10, 300),
    "dropout_1": Float(0.1, 0.8),
    "units_2": Int(10, 300),
    "dropout_2": Float(0.1, 0.8),
    "learning_rate": Float(0.001, 0.5),
    "epochs": Int(1, 20),  # Keras takes this one by its name
}
UNTUNED = dict(zip(SPACE, [100, 0.5, 100, 0.5, 0.001, 10], strict=True))
CATEGORIES = {"Pclass": "123", "Embarked": "CQS", "Sex": ["female", "male"]}


def load(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        people = list(csv.DictReader(file))
    usual_age = statistics.median(float(person["Age"]) for person in people if person["Age"])
    families = [(person["Name"].split(",")[0], person["Ticket"]) for person in people]
    sizes = Counter(families)
    features = [
        [
            *(person[name] == value for name, values in CATEGORIES.items() for value in values),
            math.log(float(person["Age"] or usual_age) + 20),
            sizes[family],
            math.log(float(person["Fare"]) / sizes[family] + 0.5),
        ]
        for person, family in zip(people, families, strict=True)
    ]
    return np.array(features), np.array([float(person["Survived"]) for person in people])


def hold_out(data, share):
    x, x_held, y, y_held = train_test_split(
        *data, test_size=share, stratify=data[1], random_state=0
    )
    return (x, y), (x_held, y_held)


def network(params):
    import keras  # here, so that only the workers load TensorFlow

    model = keras.Sequential()
    for layer in (1, 2):
        model.add(keras.layers.Dense(params[f"units_{layer}"], activation="relu"))
        model.add(keras.layers.Dropout(params[f"dropout_{layer}"]))
    model.add(keras.layers.Dense(1, activation="sigmoid"))
    optimizer = keras.optimizers.Adam(params["learning_rate"])
    model.compile(optimizer, "binary_crossentropy", metrics=["accuracy"])
    return model


def report(name, best, test):
    import keras

    _, accuracy = keras.saving.load_model(best.metrics["model"]).evaluate(*test, verbose=0)
    print(f"{name}: validation accuracy {best.value:.3f}, test accuracy {accuracy:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the CSV file")
    parser.add_argument("--trials", type=int, default=520)
    parser.add_argument("--log", default="titanic.db")
    parser.add_argument("--compare", action="store_true", help="run a random search too")
    parser.add_argument("--charts", type=Path, metavar="FOLDER")
    options = parser.parse_args()

    seen, test = hold_out(load(options.data), 0.2)
    train, validation = hold_out(seen, 0.25)

    def search(log, space, **keywords):
        objective = Keras(network, train, validation, metric="val_accuracy", models=f"{log}.models")
        return evolog.maximize(objective, space, log=log, seed=0, **keywords)

    whole = {"trials": options.trials, "concurrency": "auto"}
    classic = DE(variant="rand/1/bin", F=0.5, CR=0.5, population=20)
    runs = {"DE": search(options.log, SPACE, strategy=classic, **whole)}
    if options.compare:
        runs["random search"] = search(
            f"{options.log}.random.db", SPACE, strategy=Random(), **whole
        )
    one_point = {name: Choice([value]) for name, value in UNTUNED.items()}
    untuned = search(f"{options.log}.untuned.db", one_point, strategy=Random(), evaluator=Inline())

    print(f"Best: trial {runs['DE'].best.id}, {runs['DE'].best.params}")
    for name, history in {**runs, "untuned": untuned}.items():
        report(name, history.best, test)
    if options.charts:
        from evolog import plots

        plots.save(plots.progress(runs), options.charts / "titanic-progress.png")
        plots.save(plots.population(runs["DE"]), options.charts / "titanic-population.gif")


if __name__ == "__main__":
    main()
