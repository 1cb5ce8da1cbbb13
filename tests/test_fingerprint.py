import importlib.util
import itertools
import sys
from functools import partial
from pathlib import Path

import pytest

from evolog.fingerprint.reader import fingerprint

SOURCE = '''
import functools, math

SCALE = 2.0
UNUSED = 1

SETTINGS = {}
SETTINGS["shift"] = 0.25

class Model:
    bias = 7

    def predict(self, x):
        return x + 1

    @staticmethod
    def clip(x):
        return min(x, 8)

    @property
    def size(self):
        return SETTINGS["shift"] * 9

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
def load(tmp_path, monkeypatch):
    numbers = itertools.count()

    def imported(source):
        path = tmp_path / f"module{next(numbers)}.py"
        path.write_text(source)
        spec = importlib.util.spec_from_file_location("train", path)
        monkeypatch.setitem(sys.modules, "train", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module

    return imported


@pytest.fixture
def digest(load):
    return lambda source: fingerprint(load(source).loss)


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
    "edit",
    [
        *[("math.sin", "math.cos"), ("2.0", "3.0"), ("abs(x)", "x * x"), ("x + 1", "x + 2")],
        *[("bias = 7", "bias = 6"), ("min(x", "max(x"), ("* 9", "* 5"), ("0.25", "0.5")],
    ],
)
def test_it_sees_the_function_and_what_that_uses(digest, edit):
    assert digest(SOURCE.replace(*edit)) != digest(SOURCE)


def test_code_that_was_edited_but_not_loaded_again_does_not_pass_for_the_new(load, digest):
    edited, module = SOURCE.replace("SCALE *", "SCALE + "), load(SOURCE)
    Path(module.__file__).write_text(edited)
    assert fingerprint(module.loss) != digest(edited)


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
