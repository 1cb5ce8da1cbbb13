"""Threads that parse at once, which Python 3.11's parser does not allow for."""

import gc
import math
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from evolog.fingerprint.reader import fingerprint
from evolog.space.choice import read_label


def loss(params):
    return math.inf if params["x"] > 1 else params["x"]


@pytest.fixture
def switching():
    """Collections are frequent, and each lets another thread run."""
    usual = gc.get_threshold()
    gc.callbacks.append(pause := lambda *_: time.sleep(1e-5))
    gc.set_threshold(20, 10**6)
    yield
    gc.set_threshold(*usual)
    gc.callbacks.remove(pause)


def test_fingerprints_and_labels_are_the_same_on_any_thread(switching):
    def read(depth):
        return read(depth - 1) if depth else (fingerprint(loss), read_label(repr([1] * 100)))

    expected = read(0)
    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(read, [0, 3, 7] * 10)] == [expected] * 30


def test_reading_a_label_silences_its_own_warnings_and_no_others(switching):
    given = []

    def warn(*_):  # as another thread might, in the midst of the reading
        given.append("the program's own")
        warnings.warn(given[-1], stacklevel=1)

    with warnings.catch_warnings(record=True, action="always") as seen:
        gc.callbacks.append(warn)
        labels = [*map(read_label, [repr([1] * 100), "1in 2", r"'\d'"])]
        gc.callbacks.remove(warn)
    assert labels == [[1] * 100, "1in 2", r"\d"]
    assert given
    assert [str(warning.message) for warning in seen] == given
