"""Any program as the objective."""

import asyncio
import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from msgspec.structs import replace

from evolog import checks
from evolog.engine.call import RunningTrial, TrialPruned
from evolog.engine.objective import Objective
from evolog.engine.outcome import Outcome, Status
from evolog.errors import UsageError
from evolog.evaluators.local import Tasks
from evolog.evaluators.pool.program import Finished, Stream, run_program
from evolog.evaluators.pool.system import SYSTEM, Program
from evolog.fingerprint.files import content
from evolog.objectives import command_line, command_output
from evolog.objectives.command_files import Edited, Inputs, inside, set_aside
from evolog.threads import on_thread

Name: TypeAlias = str | os.PathLike[str]

RETRY = 75
"""The exit status that asks for a retry: EX_TEMPFAIL."""
NOT_FOUND = re.compile(
    r"no such|not found|not exist|no module|(not|n't|able to) (open|find|read)", re.I
)
HINT = " (It ran in a folder of its own. List what it reads in `files`, or choose one with `cwd`.)"


class Command(Objective):
    """Run a program for each trial, with no shell. It takes the place of the objective.

        Command(["./sim", "--lr", "{lr}"], timeout=600)
        Command(["solver", "deck.inp"], templates={"deck.inp": "deck.tmpl"}, result="out.json")

    It runs in the trial's folder, or in `cwd`. That folder gets a copy of each of `files`, each of
    `templates` with its `{name}` placeholders filled, and both streams of output. Parameters also
    fill the arguments, and arrive as a JSON object on standard input. `{name[0]}` is an array's
    element. The result is the last line of output, or the file `result`: a number, or a JSON object
    of metrics. A program that has to end gets SIGTERM, and `grace` seconds to clean up.
    See docs/programs.md.
    """

    takes_batches = False

    evaluator = Tasks()

    def __init__(
        self,
        arguments: Sequence[Name],
        timeout: float | None = None,
        *,
        files: Sequence[Name] = (),
        templates: Mapping[str, Name] | None = None,
        result: Name | None = None,
        grace: float = 10,
        cwd: Name | None = None,
    ) -> None:
        self.arguments = command_line.checked(arguments)
        self.timeout, self.grace = checks.timeout(timeout), checks.number("grace", grace, 0)
        if not isinstance(cwd, str | os.PathLike | None) or not Path(cwd or "").is_dir():
            raise UsageError(f"cwd={cwd!r} must be a folder that exists.")
        self.cwd = None if cwd is None else Path(cwd).resolve()
        self._home = self.cwd or Path.cwd()
        self._inputs = Inputs(files, {} if templates is None else templates, Path.cwd())
        self.result = None if result is None else inside("result", result)
        self._made = [*self._inputs.templates, *filter(None, [self.result])]
        """The files that each trial gets anew, whatever else has their names."""
        self._own = [*self._made, *self._inputs.files]
        self._elements: dict[str, tuple[str, int]] = {}
        scripts = (x for x in self.arguments if not command_line.is_among(x, self._own))
        self._inputs.check_scripts(self._home / script for script in scripts)

    def identity(self) -> dict[str, Any]:
        """The arguments, the program, and the files that they name other than as outputs."""
        files = list(command_line.inputs(self.arguments, self._home, self._made))
        program = SYSTEM.find_program(self.arguments[0], self._home)
        if program and Path(os.path.normpath(program)) not in files:
            files.append(program)
        files += (file for file in self._inputs.files.values() if file not in files)
        named: dict[str, list[str | None]] = defaultdict(list)
        for file in files:
            kind = "code in" if command_line.is_code(file) else "file"
            named[f"{kind} {file.name}"].append(content(file))
        templates = {f"code in {name}": text for name, text in self._inputs.templates.items()}
        result = {"code that reads the result": self.result.encode()} if self.result else {}
        return {"arguments": json.dumps(self.arguments), **named, **templates, **result}

    def check_space(self, space: Mapping[str, Any]) -> None:
        """Refuse placeholders that name no parameter. Later they would pass for inactive ones."""
        self._elements = command_line.elements(space)
        names = dict.fromkeys([*space, *self._elements])
        command_line.check_names(self.arguments, names)
        self._inputs.check_names(names)
        self._inputs.begin()

    async def __call__(self, params: dict[str, Any], trial: RunningTrial) -> Outcome:
        values = command_line.with_elements(params, self._elements)
        arguments = command_line.fill(self.arguments, values)
        name = shlex.join(arguments)
        try:
            program = await on_thread(self._prepare, arguments, values, trial)
            finished = await self._run(program, params, trial)
        except Edited as error:
            return replace(Outcome.failure(str(error)), retry=True)
        except UsageError as error:
            return Outcome.failure(str(error))
        except (OSError, ValueError) as error:
            return Outcome.failure(
                f"{name} can't start from {self._home}: {error}. Check that the program is "
                "executable, and that one in that folder is written as ./name."
            )
        return await on_thread(self._judge, name, finished, Path(trial.path))

    def __repr__(self) -> str:
        return f"Command({self.arguments!r})"

    def _prepare(
        self, arguments: list[str], params: dict[str, Any], trial: RunningTrial
    ) -> Program:
        folder = trial.folder
        self._inputs.put(folder, params, is_going_on=trial.step > 0)
        if self.result:
            set_aside(folder / self.result)  # an earlier attempt's, or one among `files`
        told = {"TRIAL": trial.id, "SEED": trial.seed, "STEP": trial.step, "FOLDER": folder}
        env = {**os.environ, **{f"EVOLOG_{name}": str(x) for name, x in told.items()}}
        if self.cwd:
            arguments = command_line.rooted(
                arguments, folder, lambda _, x: command_line.is_among(x, self._own)
            )
        else:
            arguments = command_line.located(arguments, self._home, self._own)
        if not self.cwd and arguments[1:2] == ["-m"]:  # Python finds a module where it starts
            paths = str(self._home), env.get("PYTHONPATH")
            env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        cwd = self.cwd or folder
        return Program(arguments, env | {"PWD": str(cwd)}, cwd, grace=self.grace)

    async def _run(self, program: Program, params: dict[str, Any], trial: RunningTrial) -> Finished:
        def report(step: int, value: float) -> None:
            with suppress(TrialPruned):
                if not (trial.pruned or running.done()):
                    trial.report(step, value)
            if trial.pruned and not running.cancelling():
                running.cancel()

        folder, stdin = Path(trial.path), f"{command_line.as_json(params)}\n".encode()
        output = Stream(folder / "stdout.txt", command_output.Reports(report).take)
        streams = output, Stream(folder / "stderr.txt")
        running = asyncio.create_task(run_program(program, stdin, streams, self.timeout))
        try:
            await asyncio.wait([running])
        finally:
            if not running.cancelling():
                running.cancel()
            await asyncio.wait([running])
        return trial.prune() if trial.pruned else running.result()

    def _judge(self, name: str, finished: Finished, folder: Path) -> Outcome:
        status = Status.failed
        if finished.code is None:
            status, problem = Status.timed_out, f"was killed at its timeout of {self.timeout:g} s"
        elif finished.code:
            problem = SYSTEM.describe_exit(finished.code)
        else:
            try:
                return Outcome.of(self._result(finished, folder), finished.duration)
            except command_output.NoResult as error:
                problem = str(error)
        endings = command_output.endings(finished.output, finished.errors)
        hint = HINT * (status is Status.failed and self._may_miss_input(endings, folder))
        failure = Outcome.failure(f"{name} {problem}.{endings}{hint}", finished.duration, status)
        retry = finished.code == RETRY or SYSTEM.is_preemption(finished.code or 0)
        return replace(failure, retry=retry)

    def _result(self, finished: Finished, folder: Path) -> command_output.Result:
        if self.result:
            return command_output.written_result(folder, self.result)
        return command_output.printed_result(finished.output)

    def _may_miss_input(self, endings: str, folder: Path) -> bool:
        if self.cwd:
            return False
        words = {*command_line.WORD.findall(" ".join([endings, *self.arguments[1:]]))}
        missed = (
            x for x in words if os.access(self._home / x, os.R_OK) and not (folder / x).exists()
        )
        is_named = any(not command_line.is_code(self._home / x) for x in missed)
        return is_named or bool(NOT_FOUND.search(endings))
