"""Searches that are scikit-learn estimators. See docs/sklearn.md."""

from typing import TYPE_CHECKING

from evolog.lazy import exports

# Workers import this package for its folds alone.
if TYPE_CHECKING:
    from evolog.sklearn.masks import CappedGA
    from evolog.sklearn.search import EvologSearchCV
    from evolog.sklearn.selector import EvologFeatureSelector
else:
    __getattr__ = exports(
        __name__,
        CappedGA="sklearn.masks",
        EvologFeatureSelector="sklearn.selector",
        EvologSearchCV="sklearn.search",
    )

__all__ = ["CappedGA", "EvologFeatureSelector", "EvologSearchCV"]
