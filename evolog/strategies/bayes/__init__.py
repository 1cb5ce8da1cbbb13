"""Bayesian optimization: a Gaussian process of the results picks each next point."""

from evolog.strategies.bayes.search import Bayes, BayesSearch, Posterior

__all__ = ["Bayes", "BayesSearch", "Posterior"]
