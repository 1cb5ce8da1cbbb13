import itertools
import runpy
from functools import partial

import pytest

from evolog.fingerprint import fingerprint

SOURCE = '''
import functools, math

SCALE = 2.0
UNUSED = 1

class Model:
    def predict(self, x):
        return x + 1

@functools.cache
def penalty(x):
    return abs(x)

def unrelated():
    return 1

def loss(params):
    """What it does."""
    return SCALE * math.sin(Model().predict(params["x"])) + penalty(params["x"])
'''


@pytest.fixture
def digest(tmp_path):
    numbers = itertools.count()

    def of(source, name="loss"):
        path = tmp_path / f"module{next(numbers)}.py"
        path.write_text(source)
        return fingerprint(runpy.run_path(str(path), run_name="__main__")[name])

    return of


@pytest.mark.parametrize(
    "edit",
    [
        ("def loss(params):", "\n\n# a comment\ndef loss(\n    params: dict,\n) -> float:"),
        ("What it does.", "Other words."),
        ('"x"', "'x'"),
        ("\n", "\r\n"),
        ("UNUSED = 1", "UNUSED = 2"),
        ("return 1\n", "return 2\n"),
    ],
)
def test_it_is_blind_to_what_cannot_change_a_score(digest, edit):
    assert SOURCE.replace(*edit) != SOURCE
    assert digest(SOURCE.replace(*edit)) == digest(SOURCE)


@pytest.mark.parametrize(
    "edit", [("math.sin", "math.cos"), ("2.0", "3.0"), ("abs(x)", "x * x"), ("x + 1", "x + 2")]
)
def test_it_sees_the_function_and_what_that_uses(digest, edit):
    assert digest(SOURCE.replace(*edit)) != digest(SOURCE)


def test_lambdas_on_one_line_differ():
    one, other = lambda p: p["x"], lambda p: -p["x"]
    assert fingerprint(one) != fingerprint(other)


def test_a_partials_numbers_count():
    def loss(params, scale):
        return scale

    assert fingerprint(partial(loss, scale=1)) == fingerprint(partial(loss, scale=1))
    assert fingerprint(partial(loss, scale=1)) != fingerprint(partial(loss, scale=2))


def test_a_function_with_no_source_still_has_one():
    same, again, other = (eval(f"lambda p: p['x'] + {n}") for n in (1, 1, 2))
    assert fingerprint(same) == fingerprint(again) != fingerprint(other)
