"""A whole search in one blocking call."""

from collections.abc import Mapping
from typing import Unpack

from evolog.api import options as keywords
from evolog.api.blocking import block_on, evaluator_for
from evolog.api.history import History
from evolog.api.options import Checked, Options
from evolog.api.session import Session, opened
from evolog.engine.call import Function
from evolog.engine.state.goals import Direction, Goal
from evolog.errors import EvologError, UsageError
from evolog.evaluators.local import Launch
from evolog.space import Parameter


def minimize(
    objective: Function, space: Mapping[str, Parameter], **options: Unpack[Options]
) -> History:
    """Search a space for the parameters that make the objective smallest, and return the history.

    >>> import evolog
    >>> def loss(params):
    ...     return (params["x"] - 2) ** 2
    >>> space = {"x": evolog.Float(-5, 5)}
    >>> history = evolog.minimize(loss, space, trials=25, log="run.db", seed=0)
    >>> round(history.best.params["x"], 1)
    2.0

    The objective takes a dict of parameter values, and returns a number. If it raises, that trial
    fails and the search goes on.

    Each trial is on the disk, in the SQLite file `log`, before the next takes its place. So after
    a crash or Ctrl-C, the same call resumes the run and goes on as if it had never stopped.
    `trials` is the total over all such calls: raise it to search on.

    Besides `trials` and `log`, the usual keywords are `concurrency`, `strategy`, `seed`, `stop`
    and `pruner`. `help(evolog.optimize)` describes them all, and the errors.
    """
    return _toward("minimize", objective, space, options)


def maximize(
    objective: Function, space: Mapping[str, Parameter], **options: Unpack[Options]
) -> History:
    """The same as `minimize`, for the largest value. The history keeps the objective's sign.

    >>> import evolog
    >>> evolog.maximize(lambda params: params["n"] % 4, {"n": evolog.Int(1, 5)}).best.params
    {'n': 3}
    """
    return _toward("maximize", objective, space, options)


def optimize(
    objective: Function,
    space: Mapping[str, Parameter],
    *,
    goal: Goal | None = None,
    **options: Unpack[Options],
) -> History:
    """Search a space for the best parameters, or resume the search in `log`.

    >>> import evolog
    >>> def measure(params):
    ...     return {"speed": params["cores"] ** 0.5, "watts": 9 * params["cores"]}
    >>> history = evolog.optimize(
    ...     measure, {"cores": evolog.Int(1, 8)},
    ...     goal={"speed": "maximize"}, constraints={"watts": (None, 40)},
    ... )
    >>> history.best.params, history.stop_reason
    ({'cores': 4}, 'exhausted')

    It blocks, and works in a notebook or inside a running event loop too. Left out on resume,
    `goal`, `constraints`, `noisy`, `pruner`, `learn_from`, `strategy` and `seed` are the logged
    ones, and `allow` is asked for. `constraints={}` turns those off, as False does for `noisy`,
    `pruner`, `learn_from` and `allow`.

    - `objective`: a function, plain or async, of a dict of values and optionally of `trial`. It
      returns a number or a dict of metrics.
    - `space`: a `Float`, `Int`, `Choice`, `Permutation` or `Shares` for each name.
    - `goal`: "minimize", the default, or "maximize"; or a dict that gives one for each metric.
    - `trials`: the total for the run, over all its restarts. With none, it goes on until stopped.
    - `log`: the run's SQLite file. With none, the events stay in memory.
    - `strategy`: the algorithm, from `evolog.strategies`. By default it follows from the budget.
    - `seed`: by default a random one, which is logged.
    - `concurrency`: how many trials are in flight: 1 by default, or "auto" for one on each core.
    - `batch`: evaluate up to so many trials in a call. The objective then gets an array for each
      parameter, with a row for each trial, and returns an array or a dict of arrays.
    - `evaluator`: where the objective runs, from `evolog.evaluators`. By default as tasks if it is
      async, in place at concurrency 1, and else in worker processes.
    - `ordered`: apply results in trial order, so that a seed reproduces a parallel run. A number
      sets the window, which is otherwise the concurrency.
    - `constraints`: `(low, high)` by metric, with None for an open end.
    - `allow`: a cheap check on the parameters. A point that it refuses costs no trial.
    - `start_from`: points to try first, each once in an epoch: dicts, `Trial`s or a data frame.
      What one leaves out is drawn.
    - `learn_from`: earlier runs on related problems, as paths or histories. They steer the search,
      and their scores are never this run's. The log keeps what it needs of them.
    - `stop`: a rule from `evolog.stop`, or a list of them.
    - `pruner`: a rule from `evolog.pruners` that ends poor trials early.
    - `noisy`: whether the same point may score differently. Points then rank by their mean.
    - `tag`: the objective's version. Without one, evolog notices a change in its code or data,
      and evaluates known points again to learn whether the old results hold.
    - `watch`: evaluate a known point again every so many trials, and open an epoch if it has moved.
    - `outage`: how many seconds to wait for an objective that has stopped working: 600 by default.
    - `progress`: whether to show a bar on a terminal or in a notebook, or else a line at times.
    - `on_trial`: a function, plain or async, or a list of them, to call with each `Trial` once its
      end is committed. If one raises, the trials in flight finish, and the search ends with that.
    - `folders`: where the trials' folders go. By default, beside the log.

    A bad argument raises `UsageError` before anything is logged. `ObjectiveError`,
    `EvaluatorError` and `LogError` end the search, and it resumes once their cause is fixed. They,
    and a KeyboardInterrupt, have the run so far as their `history`.
    """
    given: Checked = {"progress": "auto"} | keywords.checked(
        options, Options, goal=goal, space=space or {}
    )
    keywords.check_objective(objective, given["space"])
    sessions: list[Session] = []

    async def main(on_caller: Launch) -> History:
        evaluator = evaluator_for(objective, given.get("evaluator"), on_caller)
        async with opened(given, is_alone=given.get("concurrency", 1) == 1) as session:
            sessions.append(session)
            await session.search(objective, given | {"evaluator": evaluator})
        return session.history

    try:
        return block_on(main)
    except (KeyboardInterrupt, EvologError) as error:
        if sessions:  # with no log, this is the only way to the trials so far
            vars(error)["history"] = history = sessions[0].history
            if isinstance(error, KeyboardInterrupt):
                error.add_note(
                    f"The {len(history.trials):,} trials so far are this exception's `history`. In "
                    "a notebook or at a prompt: import sys; history = sys.last_value.history"
                )
        raise


def _toward(
    goal: Direction, objective: Function, space: Mapping[str, Parameter], options: Options
) -> History:
    if "goal" in options:
        raise UsageError(f"{goal} has its own goal. To give one, call evolog.optimize.")
    return optimize(objective, space, goal=goal, **options)
