import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_whole_and_runs_outside_the_checkout(tmp_path, script, monkeypatch):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = set(archive.namelist())
    files = (path for path in (ROOT / "evolog").rglob("*") if path.is_file())
    assert {os.path.relpath(path, ROOT) for path in files if path.suffix != ".pyc"} <= packed

    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    output, errors = script("""
        import evolog
        where = lambda params: {"value": 0, "file": __import__("evolog").__file__}
        history = evolog.minimize(where, {"x": evolog.Int(0, 1)}, log="run.db", concurrency=2)
        print(history.best.metrics["file"])
    """).communicate()
    assert output == f"{tmp_path / 'site' / 'evolog' / '__init__.py'}\n", errors


def test_a_search_imports_no_heavy_library():
    code = """if True:
        import sys, evolog
        from evolog.strategies import DE
        evolog.minimize(lambda p: 0, {"x": evolog.Float(0, 1)}, trials=3, strategy=DE())
        print(*sys.modules)
    """
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "evolog.api" in modules
    assert not {"sklearn", "pandas", "tensorflow", "distributed", "starlette"} & set(modules)
