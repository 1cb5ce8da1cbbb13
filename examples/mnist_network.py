"""Tune a convolutional Keras network on MNIST's handwritten digits, with classic DE.

    python examples/mnist_network.py                      # Keras downloads the 70,000 images
    python examples/mnist_network.py mnist.csv.gz         # rows of 784 pixels and a label

MNIST is the work of Yann LeCun and Corinna Cortes. Run the script again to resume.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import evolog
from evolog import Choice, Float, Int
from evolog.evaluators import Inline, Keras
from evolog.strategies import DE, Random

SPACE = {
    "units": Int(10, 300),
    "dropout": Float(0.1, 0.8),
    "learning_rate": Float(0.005, 0.01),
    "batch_size": Int(64, 128, step=16),  # Keras takes this one by its name
}
UNTUNED = {"units": 128, "dropout": 0.5, "learning_rate": 0.001, "batch_size": 128}


def load(path):
    """Three fifths of the images to train on, a fifth to validate on and a fifth to test on."""
    if path:
        rows = np.loadtxt(path, delimiter=",", dtype=np.uint8)
        pixels, labels = rows[:, :-1], rows[:, -1]
    else:
        import keras

        pixels, labels = map(np.concatenate, zip(*keras.datasets.mnist.load_data(), strict=True))
    images, everything = pixels.reshape(-1, 28, 28, 1), np.arange(len(labels))
    train, rest = train_test_split(everything, test_size=0.4, stratify=labels, random_state=0)
    halves = train_test_split(rest, test_size=0.5, stratify=labels[rest], random_state=0)
    return [(images[part], labels[part]) for part in (train, *halves)]


def network(params):
    import keras

    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            keras.layers.Rescaling(1 / 255),
            keras.layers.Conv2D(32, 3, activation="relu"),
            keras.layers.MaxPooling2D(2),
            keras.layers.Conv2D(64, 3, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(params["units"], activation="relu"),
            keras.layers.Dropout(params["dropout"]),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    adam = keras.optimizers.Adam(params["learning_rate"])
    model.compile(adam, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="a CSV file with no header, which may be gzipped")
    parser.add_argument("--trials", type=int, default=66)
    parser.add_argument("--log", default="mnist.db")
    parser.add_argument("--gpus", type=int, nargs="+", help="run one worker on each of these")
    parser.add_argument("--compare", action="store_true", help="run a random search too")
    parser.add_argument("--charts", type=Path, metavar="FOLDER")
    options = parser.parse_args()

    train, validation, test = load(options.data)
    objective = Keras(
        network,
        train,
        validation,
        metric="val_accuracy",
        epochs=5,
        models=f"{options.log}.models",
        gpus=options.gpus,
    )
    workers = len(options.gpus) if options.gpus else "auto"
    searches = {"DE": (DE(variant="rand/1/bin", population=6), options.log)}
    if options.compare:
        searches["random search"] = Random(), f"{options.log}.random.db"
    runs = {
        name: evolog.maximize(
            objective, SPACE, trials=options.trials, log=log, seed=0,
            strategy=strategy, concurrency=workers,
        )
        for name, (strategy, log) in searches.items()
    }  # fmt: skip
    untuned = evolog.maximize(
        objective, {name: Choice([value]) for name, value in UNTUNED.items()},
        log=f"{options.log}.untuned.db", seed=0, strategy=Random(), evaluator=Inline(),
    )  # fmt: skip

    import keras

    print(f"Best: trial {runs['DE'].best.id}, {runs['DE'].best.params}")
    for name, history in {**runs, "untuned": untuned}.items():
        model = keras.saving.load_model(history.best.metrics["model"])
        _, unseen = model.evaluate(*test, verbose=0)
        print(f"{name}: validation accuracy {history.best.value:.3f}, test accuracy {unseen:.3f}")
    if options.charts:
        from evolog import plots

        plots.save(plots.curves(runs["DE"]), options.charts / "mnist-curves.png")


if __name__ == "__main__":
    main()
