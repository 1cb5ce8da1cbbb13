import json
import sys

import pytest

import evolog

TOML = """\
objective = "train.py:loss"
trials = 12
seed = 0

[space]
lr = { float = [1e-4, 0.1], log = true }
layers = { int = [1, 4] }
activation = { choice = ["relu", "tanh", "café"] }

[strategy]
name = "de"
"""
TRAIN = "def loss(params):\n    return params['lr'] + params['layers']\n"


@pytest.fixture
def run(tmp_path, evolog_says):
    (tmp_path / "train.py").write_text(TRAIN)

    def run_file(content, name="search"):
        (tmp_path / f"{name}.toml").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return evolog_says("run", f"{name}.toml")

    return run_file


def points(name):
    return [trial.params for trial in evolog.replay(f"{name}.db").trials]


@pytest.mark.parametrize(
    "saved",
    [
        TOML.replace("\n", "\r\n").encode("utf-8-sig"),
        TOML.rstrip().replace(" = ", "\t=\t"),
        TOML.replace('"train.py:loss"', r"'.\train.py:loss'"),
        TOML.replace('"de"', '"DE"'),
    ],
    ids=["Notepad", "tabs", "backslash", "capitals"],
)
def test_a_file_as_people_save_it_gives_the_same_run(run, saved):
    assert (run(TOML, "clean").status, run(saved).status) == (0, 0)
    assert points("search") == points("clean")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_with_its_remedy(run, encoding):
    assert "not UTF-8 text. Save the TOML file with that" in run(TOML.encode(encoding)).err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trials", "trails", "unknown key 'trails'. Did you mean 'trials'?"),
        ("12", '"12"', 'trials = "12" must be a whole number, without quotes'),
        ("12", "-1", "trials=-1"),
        ("seed = 0", "concurrency = 0", "search.toml: concurrency=0"),
        ("seed = 0", 'goal = "max"', 'goal = "max" must be "minimize", "maximize"'),
        ("seed = 0", "noisy = 1", "noisy = 1 must be true or false"),
        ("seed = 0", 'timeout = "10m"', 'timeout = "10m" must be a number of seconds'),
        ("seed = 0", "command = ['./sim', 4]", 'command = ["./sim", 4] must be a list of texts'),
        ("seed = 0", "Trials = 3", "'trials' is there twice"),
        ("seed = 0", 'stop = { time = "1h" }', "stop.time: "),
        ("[space]", "[stop]", "it has no [space]"),
        ('"de"', '"bayes"\nkernel = "linear"', "kernel='linear' must be 'matern' or 'rbf'"),
        ("[1e-4, 0.1]", "[0, 0.1]", "space.lr: Float(0.0, 0.1, log=True) is on a log scale"),
        ("log = true", 'log = "no"', "space.lr: log='no' must be True or False"),
        ("log = true", "lg = true", "space.lr: unknown key 'lg'"),
        ("{ int = [1, 4] }", "[1, 4]", "space.layers: [1, 4] is not a parameter"),
        ("[1, 4]", "[1, 2, 4]", "space.layers: int = [1, 2, 4] must be [low, high]"),
        ('"de"', '"cma"', "strategy: there is no strategy 'cma'"),
        ('"de"', '"de"\npopulation = "many"', "population='many' must be a whole number"),
        ('"de"', '"de"\nconcurrency = 2', "It belongs above the first [table]"),
        ("train.py", "tran.py", "objective: there is no file 'tran.py'"),
        (":loss", ":los", "objective: train.py defines no 'los'"),
        (":loss", "", "must name a file and a function"),
        ('objective = "train.py:loss"', "", "give one of objective"),
        ('"relu"', "\u201crelu\u201d", "line 8"),
        ("seed = 0", "stop = { tim = 5 }", "stop: unknown key 'tim'"),
        ("seed = 0", 'evaluator = "gpu"', "evaluator: there is no 'gpu'"),
        ("seed = 0", "constraints = { a = { most = 1 } }", "constraints.a: unknown key 'most'"),
    ],
)
def test_a_mistake_is_named_with_its_key_and_makes_no_log(run, tmp_path, old, new, message):
    said = run(TOML.replace(old, new))
    assert (said.status, "Traceback" in said.err) == (2, False)
    assert message in said.err
    assert not (tmp_path / "search.db").exists()


def test_evologs_words_take_any_letter_case_and_the_users_keep_theirs(run, tmp_path):
    (tmp_path / "train.py").write_text("loss = lambda p: {'F1': p['LR'], 'MB': len(p['Act'])}")
    said = run("""
        Objective = "train.py:loss"
        GOAL = { F1 = "Maximize" }
        Constraints = { MB = { Max = 9 } }
        trials = 3
        tag = "V1"
        concurrency = "Auto"
        evaluator = { Name = "Threads" }
        pruner = "MEDIAN"
        stop = { Time = 600 }
        [Strategy]
        NAME = "De"
        variant = "Rand/1/BIN"
        cr = 0.5
        [Space]
        LR = { Float = [0.1, 1], Log = true }
        Act = { CHOICE = ["ReLU"] }
    """)
    assert said.status == 0, said.err
    history = evolog.replay("search.db")
    assert history.objective.goals.directions == {"F1": "maximize"}
    assert (history.objective.tag, history.best.params["Act"]) == ("V1", "ReLU")
    assert history.strategy.settings.items() >= {"variant": "rand/1/bin", "CR": 0.5}.items()


def test_every_keyword_has_its_place(run, tmp_path):
    (tmp_path / "train.py").write_text(
        "def loss(params, trial):\n"
        "    trial.report(1, params['lr'])\n"
        "    return {'loss': params['lr'], 'size': params['layers']}\n"
        "def sane(params):\n"
        "    return params['layers'] != 2\n"
    )
    said = run("""
        objective = "train.py:loss"
        allow = "train.py:sane"
        goal = { loss = "minimize" }
        constraints = { size = { max = 3 } }
        trials = 30
        log = "logs/mine.db"
        seed = 4
        tag = "v1"
        concurrency = 2
        ordered = true
        evaluator = "threads"
        pruner = { name = "median", trials = 3 }
        stop = { time = 600, patience = 99 }
        start_from = [{ lr = 0.5, layers = 1 }]
        strategy = { name = "ga", population = 6, mutation = 0.3 }
        [space]
        lr = { float = [0, 1] }
        layers = { int = [1, 4] }
        third = { int = [8, 64], step = 8, when = { layers = [3, 4] } }
    """)
    assert said.status == 0, said.err
    history = evolog.replay("logs/mine.db")
    assert (history.seed, history.objective.tag, history.strategy.name) == (4, "v1", "ga")
    assert history.trials[0].params == {"lr": 0.5, "layers": 1}
    assert all(("third" in t.params) == (t.params["layers"] > 2) for t in history.trials)
    assert {trial.params["layers"] for trial in history.trials} == {1, 3, 4}
    assert "pruned" in {trial.status for trial in history.trials}
    assert history.best.metrics["size"] <= 3


def test_paths_are_relative_to_the_file_and_workers_find_its_neighbours(tmp_path, evolog_says):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "neighbour.py").write_text("SCALE = 2\n")
    (folder / "train.py").write_text("import neighbour\nloss = lambda p: neighbour.SCALE\n")
    (folder / "search.toml").write_text(f"concurrency = 2\ntimeout = 99\n{TOML}", "utf-8")
    assert evolog_says("run", "project/search.toml", "--trials", 3).status == 0
    assert [trial.value for trial in evolog.replay(folder / "search.db").trials] == [2, 2, 2]


def test_a_program_as_the_objective(run):
    command = f"command = [{sys.executable!r}, '-S', '-c', 'print({{layers}})']"
    assert run(TOML.replace('objective = "train.py:loss"', command).replace("12", "2")).status == 0
    assert all(t.value == t.params["layers"] for t in evolog.replay("search.db").trials)


def test_arrays_orders_and_shares_run_and_show(run, tmp_path, evolog_says):
    (tmp_path / "shape.py").write_text("def loss(p):\n    return p['x'].sum() + p['mix'][0]\n")
    text = """\
objective = "shape.py:loss"
trials = 3
start_from = { x = [[0, 0], [0, 0]], n = [1, 2], steps = ["b", "a"], mix = [0, 1] }

[space]
x = { float = [0, 1], shape = [2, 2] }
n = { int = [0, [3, 9]] }
route = { permutation = 3, default = [2, 0, 1] }
steps = { permutation = ["a", "b"] }
mix = { shares = 2 }
"""
    run(text)
    shown = evolog_says("show", "search.db").out
    assert "x = [0, 0, 0, 0], n = [1, 2], route = [2, 0, 1], steps = [b, a], mix = [0, 1]" in shown
    best = json.loads(evolog_says("show", "search.db", "--json").out)["best"]
    assert best["params"]["x"] == [[0, 0], [0, 0]]
    (tmp_path / "search.toml").write_text(text.replace("trials = 3", "trials = 4"))
    asked = json.loads(evolog_says("ask", "search.toml").out)["params"]
    assert (sorted(asked["steps"]), len(asked["x"][1])) == (["a", "b"], 2)
