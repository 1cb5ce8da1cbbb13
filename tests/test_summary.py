from xml.etree import ElementTree

import pytest

from evolog.api import summary
from tests.plots import runs
from tests.plots.runs import moments, run


@pytest.mark.parametrize("name", runs.NAMES)
def test_the_summary_holds_only_tables_of_printable_text_at_any_moment(name):
    for history in moments(run(name)):
        html = ElementTree.fromstring(history._repr_html_())
        assert {node.tag for node in html.iter()} <= {"div", "table", "caption", "tr", "th", "td"}
        assert "".join(html.itertext()).isprintable()
        assert history.run_state.statuses(history.seq) == [trial.status for trial in history.trials]


def test_it_tells_the_best_the_counts_and_the_last_error():
    history = run("mixed")
    failed = [trial.id for trial in history.trials if trial.error]
    facts = summary.facts(history)
    assert facts["Best"] == f"{history.best.value:.6g} (trial {history.best.id})"
    assert facts["Trials"] == f"60 ({60 - len(failed)} done, {len(failed)} failed)"
    assert facts["Last error"] == f"trial {failed[-1]}: ValueError: the loss diverged"
    assert "solver = Plain SGD" in facts["Best point"]
    assert "Top trials" in summary.as_html(history)


def test_several_goals_show_the_front_and_the_constraints():
    html = summary.as_html(run("several_goals"))
    assert "Pareto front" in html
    assert "minimize error, maximize speed, -2 &lt;= size" in html


def test_it_needs_no_extra(script):
    process = script(
        """
        import sys
        sys.modules.update(dict.fromkeys(["vl_convert", "PIL", "pandas", "starlette"]))
        import evolog
        from evolog.strategies import Random
        space = {"x": evolog.Float(0, 1)}
        print(evolog.minimize(lambda p: 7, space, trials=1, strategy=Random())._repr_html_())
        """
    )
    assert "7 (trial 0)" in process.communicate()[0]
