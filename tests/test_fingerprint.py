import importlib.util
import itertools
import sys
from functools import partial
from pathlib import Path

import pytest

from evolog.fingerprint.reader import fingerprint, of_choices
from evolog.space import Choice, Space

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


def write(name):
    return f"Path({name!r}).write_text(f'n\\n{{N}}')"


HIDDEN = {
    "an archive of arrays": ("np.savez('d', c=N); Z = np.load('d.npz')", "Z['c']"),
    "a dict with attributes": (
        "C = type('C', (dict,), {'__getattr__': dict.__getitem__})(n=N)",
        "C.n",
    ),
    "a series that is added to": ("S = pd.Series([N])", "S.add(p['x'])"),
    "times in a zone": ("T = pd.Series(pd.to_datetime([N], utc=True))", "T.max()"),
    "many rows": ("R = [{'a': 0}] * 5000 + [{'a': N}]", "R[-1]"),
    "an input within a write": (write("d.csv"), "pd.read_csv('d.csv').to_csv('t.csv')"),
    "an input within an argument": (write("d.csv"), "np.save('t', np.genfromtxt('d.csv'))"),
    "a pattern": (f"os.makedirs('d', exist_ok=True); {write('d/a.txt')}", "glob.glob('d/*.txt')"),
    "a variable's name in a constant": ("K = 'EVOLOG_N'; os.environ[K] = str(N)", "os.environ[K]"),
    "a file that is open": (f"{write('d.csv')}\nwith open('d.csv') as F: pass", "F.read()"),
    "a final underscore": ("class K: lambda_ = N", "K.lambda_"),
}
IMPORTS = "import glob, os, sqlite3, numpy as np\nfrom pathlib import Path\n"


@pytest.mark.parametrize("case", HIDDEN)
def test_data_is_seen_wherever_it_is_kept(digest, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVOLOG_N", "")
    setup, use = HIDDEN[case]
    if "pd." in setup + use:
        pytest.importorskip("pandas")
        setup = f"import pandas as pd\n{setup}"
    first, same, other = (
        digest(f"{IMPORTS}N = {n}\n{setup}\ndef loss(p): return {use}") for n in (1, 1, 2)
    )
    assert first == same != other


def test_what_cannot_be_seen_counts_as_changed(load):
    module = load(f"{IMPORTS}DB = sqlite3.connect(':memory:')\ndef loss(p): return DB")
    assert fingerprint(module.loss) != fingerprint(module.loss)
    module.DB.close()


def test_an_output_that_is_named_in_a_variable_is_no_input(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    body = "def loss(p):\n path = os.path.join(OUT, 'a')\n np.save(path, p)"
    loss = load(f"{IMPORTS}OUT = 'out'\n{body}").loss
    before = fingerprint(loss)
    loss(1)
    assert fingerprint(loss) == before


def test_a_choice_that_names_a_file_stands_for_its_content(tmp_path):
    space, digests = Space({"k": Choice([str(file := tmp_path / "a.txt"), "b"])}), []
    for content in "112":
        file.write_text(content)
        digests.append(of_choices(space))
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize("use", ["import cfg; return cfg.c", "from cfg import c; return c"])
def test_a_setting_that_the_script_puts_in_a_module_is_seen(script, tmp_path, use):
    (tmp_path / "cfg.py").write_text("c = 0")
    output, errors = script(f"""
        import cfg
        from evolog.fingerprint.reader import fingerprint
        def loss(p): {use}
        before = fingerprint(loss)
        cfg.c = 1
        print(fingerprint(loss) != before)
    """).communicate()
    assert output.split() == ["True"], errors
