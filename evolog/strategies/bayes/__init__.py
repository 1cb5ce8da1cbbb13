"""Bayesian optimization: a Gaussian process of the results picks each next point."""

from evolog.strategies.bayes.search import Bayes, BayesSearch

__all__ = ["Bayes", "BayesSearch"]
