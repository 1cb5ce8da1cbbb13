"""`cv_results_`, and the warnings that go with it, from the trials of a search."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from evolog.engine.outcome import Status
from evolog.engine.state.snapshot import Trial
from evolog.errors import UsageError
from evolog.objectives.folds import Folds

CAUSES_SHOWN = 3


class AllFailed(UsageError, TypeError):
    """No trial has a score. It stands for what the fits raised, which is mostly one of these."""


def cv_results(
    trials: Sequence[Trial], params: list[dict[str, Any]], folds: Folds, metrics: Sequence[str]
) -> dict[str, Any]:
    """GridSearchCV's table, with a row for each trial. A fold that didn't end has NaN."""
    rows = [_padded(trial, len(folds.splits)) for trial in trials]
    results: dict[str, Any] = {}
    for key in ("fit_time", "score_time"):
        times = np.ma.masked_invalid([[fold.get(key, math.nan) for fold in row] for row in rows])
        results[f"mean_{key}"] = times.mean(axis=1).filled(math.nan)
        results[f"std_{key}"] = times.std(axis=1).filled(math.nan)
    for name in dict.fromkeys(name for row in params for name in row):
        results[f"param_{name}"] = _column(name, params)
    results["params"] = params
    gaps = [folds.error_score if _is_whole(trial) else math.nan for trial in trials]
    for name in metrics:
        for side in ("test", "train")[: 1 + folds.train_scores]:
            scores = [
                [float(fold.get(side, {}).get(name, gap)) for fold in row]
                for row, gap in zip(rows, gaps, strict=True)
            ]
            results |= _summary(f"{side}_{name}", np.array(scores))
    return results


def scored_metrics(trials: Sequence[Trial]) -> list[str]:
    """The names of the metrics that some fold has a score for."""
    folds = (fold for trial in trials for fold in _folds(trial))
    return list(dict.fromkeys(name for fold in folds for name in fold.get("test", ())))


def announce_failures(trials: Sequence[Trial], folds: Folds) -> None:
    """Warn of fits and scores that failed, and raise if no trial has any score."""
    kinds = Counter(fold.get("failed") for trial in trials for fold in _folds(trial))
    causes = Counter(trial.error for trial in trials if trial.error).most_common(CAUSES_SHOWN)
    details = "".join(f"\n\nIn {count} of the trials:\n{error}" for error, count in causes)
    whole = (fold for trial in trials if _is_whole(trial) for fold in _folds(trial))
    if not any("test" in fold for fold in whole):
        raise AllFailed(
            f"All the {len(trials)} trials failed, so the model is probably misconfigured or the "
            f"timeout too short. error_score='raise' stops at the first failure.{details}"
        )
    ending = f"A failure scores {folds.error_score}, and a timeout nan.{details}"
    if kinds["fit"]:
        message = f"{kinds['fit']} fits failed out of a total of {kinds.total()}. {ending}"
        warnings.warn(message, FitFailedWarning, stacklevel=4)
    if kinds["score"]:
        warnings.warn(f"Scoring failed in {kinds['score']} folds. {ending}", stacklevel=4)
    elif not kinds["fit"] and causes:
        warnings.warn(f"One or more of the test scores are non-finite.{details}", stacklevel=4)


def _is_whole(trial: Trial) -> bool:
    return trial.status in (Status.done, Status.failed) and "folds" in trial.metrics


def _folds(trial: Trial) -> list[dict[str, Any]]:
    return list(trial.metrics.get("folds", ()))


def _padded(trial: Trial, count: int) -> list[dict[str, Any]]:
    return (_folds(trial) + [{}] * count)[:count]


def _column(name: str, params: list[dict[str, Any]]) -> Any:
    """A parameter's values, masked in the rows that lack it."""
    values = {row: point[name] for row, point in enumerate(params) if name in point}
    is_numeric = all(isinstance(value, int | float) for value in values.values())
    dtype = np.array(list(values.values())).dtype if is_numeric else object
    column = np.ma.MaskedArray(np.zeros(len(params), dtype), mask=True)
    for row, value in values.items():
        column[row] = value
    return column


def _summary(key: str, scores: Any) -> dict[str, Any]:
    summary = {f"split{index}_{key}": column for index, column in enumerate(scores.T)}
    with np.errstate(invalid="ignore"):
        means = summary[f"mean_{key}"] = scores.mean(axis=1)
        summary[f"std_{key}"] = scores.std(axis=1)
    if key.startswith("test_"):
        # Equal means share the better rank. NaN sorts last, and so ranks last.
        summary[f"rank_{key}"] = (np.searchsorted(np.sort(-means), -means) + 1).astype(np.int32)
    return summary
