"""Any program as the objective."""

import json
import os
import reprlib
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evolog import checks
from evolog.engine.call import RunningTrial
from evolog.engine.objective import Objective
from evolog.engine.outcome import Outcome, Status
from evolog.errors import UsageError
from evolog.evaluators.local import Tasks
from evolog.evaluators.pool.program import Finished, run_program
from evolog.evaluators.pool.system import SYSTEM
from evolog.fingerprint.files import content
from evolog.objectives import command_line

RETRY = 75
"""The exit status that asks for a retry: EX_TEMPFAIL."""


class Command(Objective):
    """Run a program for each trial, with no shell. It takes the place of the objective.

        minimize(Command(["./sim", "--lr", "{lr}"], timeout=600), space, trials=100)

    Parameters fill the `{name}` placeholders, and also arrive as a JSON object on standard input.
    An inactive one takes its argument with it, and the flag just before that. The program's last
    line of output is its result: a number, or a JSON object of metrics. It runs in `cwd`, by
    default the current folder, with EVOLOG_TRIAL and EVOLOG_SEED set. Exit status 75 stands for
    `evolog.Retry`.
    """

    evaluator = Tasks()

    def __init__(
        self,
        arguments: Sequence[str | os.PathLike[str]],
        timeout: float | None = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
    ) -> None:
        self.arguments = command_line.checked(arguments)
        self.timeout = checks.timeout(timeout)
        if not isinstance(cwd, str | os.PathLike | None) or not Path(cwd or "").is_dir():
            raise UsageError(f"cwd={cwd!r} must be a folder that exists.")
        self.cwd = Path(cwd or "").resolve()

    def identity(self) -> dict[str, Any]:
        """The arguments, the program, and the files that they name other than as outputs."""
        files = list(command_line.inputs(self.arguments, self.cwd))
        program = SYSTEM.find_program(self.arguments[0], self.cwd)
        if program and Path(os.path.normpath(program)) not in files:
            files.append(program)
        named: dict[str, list[str | None]] = defaultdict(list)
        for file in files:
            kind = "code in" if command_line.is_code(file) else "file"
            named[f"{kind} {file.name}"].append(content(file))
        return {"arguments": json.dumps(self.arguments), **named}

    def check_space(self, space: Mapping[str, Any]) -> None:
        """Refuse placeholders that name no parameter. Later they would pass for inactive ones."""
        command_line.check_names(self.arguments, list(space))

    async def __call__(self, params: dict[str, Any], trial: RunningTrial) -> Outcome:
        program = command_line.fill(self.arguments, params)
        env = {**os.environ, "EVOLOG_TRIAL": str(trial.id), "EVOLOG_SEED": str(trial.seed)}
        stdin = f"{command_line.as_json(params)}\n".encode()
        try:
            finished = await run_program(program, stdin, env, self.cwd, self.timeout)
        except (OSError, ValueError) as error:
            return Outcome.failure(
                f"{shlex.join(program)} can't start in {self.cwd}: {error}. Check that the "
                "program is executable, and that one in that folder is written as ./name."
            )
        return self._judge(shlex.join(program), finished)

    def __repr__(self) -> str:
        return f"Command({self.arguments!r})"

    def _judge(self, name: str, finished: Finished) -> Outcome:
        status = Status.failed
        line = _last_line(finished.output)
        if finished.code is None:
            status, problem = Status.timed_out, f"was killed at its timeout of {self.timeout:g} s"
        elif finished.code:
            problem = SYSTEM.describe_exit(finished.code)
        elif (result := _parse(line)) is not None:
            return Outcome.of(result, finished.duration)
        else:
            printed = f"ended its output with {reprlib.repr(line)}" if line else "printed nothing"
            problem = f"{printed}. Its last line must be a number or a JSON object"
        errors = finished.errors.decode(errors="replace").replace("\r\n", "\n").strip()
        ending = f" Its standard error ended:\n{errors}" if errors else ""
        failure = Outcome.failure(f"{name} {problem}.{ending}", finished.duration, status)
        retry = finished.code == RETRY or SYSTEM.is_preemption(finished.code or 0)
        return replace(failure, retry=retry)


def _last_line(output: bytes) -> str:
    output = output.rstrip()
    start = max(output.rfind(b"\n"), output.rfind(b"\r")) + 1  # a progress bar ends lines with \r
    return output[start:].decode(errors="replace").strip()


def _parse(line: str) -> float | dict[str, Any] | None:
    try:
        result: float | dict[str, Any] = json.loads(line) if line[:1] == "{" else float(line)
    except (ValueError, RecursionError):
        return None
    return result
