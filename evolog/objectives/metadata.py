"""Which of `fit`'s extra arguments go to the estimator, the scorer and the splitter."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing


class Metadata(NamedTuple):
    """Keyword arguments, by the method that takes them."""

    fit: dict[str, Any]
    score: dict[str, Any]
    split: dict[str, Any]


def router(owner: str, estimator: Any, scorer: Any, cv: Any) -> MetadataRouter:
    """The routes of an object that cross-validates in `fit`, and scores in `score`."""
    scoring = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
    return (
        MetadataRouter(owner=owner)
        .add(estimator=estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
        .add(scorer=scorer, method_mapping=scoring)
        .add(splitter=cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    )


def route(owner: str, estimator: Any, scoring: Any, cv: Any, given: Mapping[str, Any]) -> Metadata:
    """Share out the arguments as GridSearchCV does, with metadata routing on or off."""
    scorer = check_scoring(estimator, scoring)
    if is_routing():
        routed = process_routing(router(owner, estimator, scorer, cv), "fit", **given)
        parts = routed.estimator.fit, routed.scorer.score, routed.splitter.split
        return Metadata(*map(dict, parts))
    fit = {name: value for name, value in given.items() if name != "groups"}
    weights, score = given.get("sample_weight"), {}
    if weights is not None and _takes_weights(estimator, scoring):
        score = {"sample_weight": weights}
    elif weights is not None:
        warnings.warn(
            f"The scoring {scorer} does not support sample_weight, so fits are weighted and "
            "scores are not.",
            stacklevel=4,
        )
    return Metadata(fit, score, {"groups": given.get("groups")})


def is_routing() -> bool:
    """Whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def _takes_weights(estimator: Any, scoring: Any) -> bool:
    if isinstance(scoring, list | tuple | set | Mapping):  # each is given them only if it does
        each = scoring.values() if isinstance(scoring, Mapping) else scoring
        return any(_takes_weights(estimator, one) for one in each)
    scorer = estimator.score if scoring is None else check_scoring(estimator, scoring)
    if not hasattr(scorer, "get_metadata_routing"):
        return "sample_weight" in inspect.signature(scorer).parameters
    # One of scikit-learn's, which all take **kwargs. It lists its metric's parameters.
    routing = scorer.get_metadata_routing()
    return isinstance(routing, MetadataRouter) or "sample_weight" in routing.score.requests
