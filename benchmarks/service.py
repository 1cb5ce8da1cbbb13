"""`evolog serve` over loopback: its speed beside Optuna's gRPC proxy, its growth, and kills.

Servers and clients are processes of their own, forked from one that has done the imports. The
objective is a sphere, and every commit is synced. POSIX only.
"""

import argparse
import asyncio
import json
import logging
import multiprocessing
import os
import random
import secrets
import socket
import statistics
import sys
import time
import warnings
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil

import evolog
from benchmarks import harness
from evolog import cli
from evolog.api.messaging import wire
from evolog.engine.state.events import Retried, Told
from evolog.service import server  # noqa: F401  (so that kills land in it, and not in imports)
from evolog.service.client import Client
from evolog.service.worker import work  # noqa: F401

HOST, TOKEN = "127.0.0.1", secrets.token_hex()
FORK = multiprocessing.get_context("fork")
ROUNDS = 3


async def sphere(params):
    return sum(x * x for x in params.values())


def names(floats):
    return [f"x{i}" for i in range(floats)]


def search_file(log, floats=10, objective="sphere", **keys):
    lines = [f'objective = "benchmarks.service:{objective}"', 'strategy = "de"', "progress = false"]
    lines += [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    lines += ["[space]", *(f"{name} = {{ float = [-5, 5] }}" for name in names(floats))]
    log.with_suffix(".toml").write_text("\n".join(lines))
    return log.with_suffix(".toml")


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def command_line(*arguments):
    """Be the `evolog` command, silently."""
    os.environ["EVOLOG_TOKEN"], sys.argv = TOKEN, ["evolog", *map(str, arguments)]
    logging.disable()
    sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    cli.main()


def started(function, *arguments):
    process = FORK.Process(target=function, args=arguments)
    process.start()
    return process


def kill(process):
    process.kill()
    process.join()


@contextmanager
def listening(port, function, *arguments):
    process = started(function, *arguments)
    try:
        while not is_open(port):
            assert process.is_alive()
            time.sleep(0.05)
        yield process
    finally:
        kill(process)


def is_open(port):
    with suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


# Speed. A client takes its port, its number of trials, the floats, and what to call when ready.


def over_http(port, trials, _, ready):
    """The routes, with a lease and a key for each ask."""
    connection, headers = HTTPConnection(HOST, port), {"Authorization": f"Bearer {TOKEN}"}

    def post(path, **body):
        connection.request("POST", path, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        assert response.status == 200
        return json.load(response)

    ready()
    for _ in range(trials):
        trial = post("/ask", expires=60, key=secrets.token_hex(8))
        post(f"/trials/{trial['id']}/tell", result=sum(x * x for x in trial["params"].values()))


def over_connect(port, trials, _, ready):
    with evolog.connect(f"http://{HOST}:{port}", token=TOKEN) as run:
        ready()
        for _ in range(trials):
            trial = run.ask(expires=60)
            run.tell(trial.id, sum(x * x for x in trial.params.values()))


def over_grpc(port, trials, floats, ready):
    import optuna

    storage = optuna.storages.GrpcStorageProxy(host=HOST, port=port)
    storage.wait_server_ready()
    sampler = optuna.samplers.RandomSampler()
    study = optuna.load_study(study_name="s", storage=storage, sampler=sampler)
    ready()
    study.optimize(lambda t: sum(t.suggest_float(x, -5, 5) ** 2 for x in names(floats)), trials)


def optuna_proxy(kind, path, port):
    import optuna
    from optuna import storages

    if kind == "journal":
        storage = storages.JournalStorage(storages.journal.JournalFileBackend(str(path)))
    else:
        storage = storages.RDBStorage(f"sqlite:///{path}")
    optuna.create_study(storage=storage, study_name="s")
    storages.run_grpc_proxy_server(storage, host=HOST, port=port)


def spent():
    """The CPU seconds of all servers and clients so far."""
    alive = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return alive + sum(os.times()[2:4])


def rate(client, port, clients, trials, floats):
    """Trials a second and CPU seconds a trial, from when all clients are ready."""
    barrier = FORK.Barrier(clients + 1)
    each = [started(client, port, trials // clients, floats, barrier.wait) for _ in range(clients)]
    barrier.wait(60)
    began, before = time.perf_counter(), spent()
    for process in each:
        process.join()
        assert process.exitcode == 0
    count = trials // clients * clients
    return count / (time.perf_counter() - began), (spent() - before) / count


def ours(client, trials, clients, floats):
    with harness.scratch() as log:
        port, file = free_port(), search_file(log, floats)
        with listening(port, command_line, "serve", file, "--port", port):
            return rate(client, port, clients, trials, floats)


def workers(trials, clients, floats):
    """By the log's own times, from the first ask to the last result."""
    with harness.scratch() as log:
        port, file = free_port(), search_file(log, floats, trials=trials)
        with listening(port, command_line, "serve", file, "--port", port):
            arguments, before = ("worker", file, "--url", f"http://{HOST}:{port}"), spent()
            for process in [started(command_line, *arguments) for _ in range(clients)]:
                process.join()
            cost = (spent() - before) / trials
        state = evolog.replay(log).run_state
        return trials / (state.latest(Told).time - state.asked(0).time), cost


def theirs(kind, trials, clients, floats):
    with harness.scratch() as path:
        port = free_port()
        with listening(port, optuna_proxy, kind, path, port):
            return rate(over_grpc, port, clients, trials, floats)


RIVAL = "Optuna's proxy, journal"
ENTRANTS = {
    "evolog, the routes": (ours, over_http, 2000),
    "evolog, `connect`": (ours, over_connect, 2000),
    "evolog, `evolog worker`": (workers, 2000),
    RIVAL: (theirs, "journal", 160),
    "Optuna's proxy, SQLite": (theirs, "sqlite", 32),
}


def speed(options):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    rates = {name: [] for name in ENTRANTS}
    for _ in range(ROUNDS):
        for name, (function, *arguments) in ENTRANTS.items():
            rates[name].append(function(*arguments, options.clients, options.floats))
    medians = {name: [*map(statistics.median, zip(*x, strict=True))] for name, x in rates.items()}
    rival, its_cost = medians[RIVAL]
    rows = []
    for name, (middle, cost) in medians.items():
        span = f"{min(rates[name])[0]:,.0f} to {max(rates[name])[0]:,.0f}"
        speeds = f"{middle:,.0f}", span, f"{middle / rival:.1f}"
        rows.append([name, *speeds, f"{1000 * cost:.1f}", f"{its_cost / cost:.1f}"])
    header = ["Entrant", "Trials a second", "Range", "Ratio", "CPU a trial, ms", "Ratio"]
    harness.print_table(header, rows)


async def fill(log, floats, trials):
    """Give a run these trials, with their leases and keys, faster than HTTP could."""
    space = {name: evolog.Float(-5, 5) for name in names(floats)}

    async def client(run, count):
        for _ in range(count):
            trial = await run.ask(expires=60, key=secrets.token_hex(8))
            await run.tell(trial.id, await sphere(trial.params))

    async with evolog.open_run(log, space, strategy=evolog.strategies.DE()) as run:
        await asyncio.gather(*(client(run, trials // 20) for _ in range(20)))


def growth(options):
    """Two servers take turns, so that the machine's own changes of speed strike both."""
    with ExitStack() as stack:
        servers = {}
        for size in (1000, 100_000):
            log, port = stack.enter_context(harness.scratch()), free_port()
            started(lambda *given: asyncio.run(fill(*given)), log, options.floats, size).join()
            arguments = "serve", search_file(log, options.floats), "--port", port
            pid = stack.enter_context(listening(port, command_line, *arguments)).pid
            rate(over_http, port, 1, 1, options.floats)  # which rebuilds the strategy
            servers[size] = port, psutil.Process(pid), [], []
        for _ in range(2 * ROUNDS):
            for port, process, rates, costs in servers.values():
                before = sum(process.cpu_times()[:2])
                rates.append(rate(over_http, port, options.clients, 1000, options.floats)[0])
                costs.append(1000 * (sum(process.cpu_times()[:2]) - before))
    harness.print_table(
        ["Trials so far", "Trials a second", "The server's CPU a trial, µs"],
        [
            [f"{size:,}", harness.mean_and_error(rates, 0), harness.mean_and_error(costs, 0)]
            for size, (_, _, rates, costs) in servers.items()
        ],
    )


# Kills


async def marked(params, trial):
    """No two evaluations give the same result, so that the log shows which one it kept."""
    for step in (1, 2):
        await asyncio.sleep(random.SystemRandom().random() / 50)
        trial.report(step, await sphere(params))
    return {"value": await sphere(params), "mark": secrets.randbits(48)}


def witnessed_worker(file, port):
    """A worker that notes down each result that the server acknowledges."""
    send, notes = Client.send, file.with_suffix(".acknowledged").open("ab", buffering=0)

    def noted(client, request, *more):
        reply = send(client, request, *more)
        if json.loads(request)["command"] == "tell" and "answer" in json.loads(reply):
            notes.write(request + b"\n")
        return reply

    Client.send = noted
    command_line("worker", file, "--url", f"http://{HOST}:{port}", "--lease", 1, "--concurrency", 2)


def soak(log, kills, seed=0):
    """Kill the server or one of three workers, and start it again. Then let the search end."""
    rng, port, file = random.Random(seed), free_port(), search_file(log, objective="marked")
    roles = [(command_line, "serve", file, "--port", port), *[(witnessed_worker, file, port)] * 3]
    counts = Counter()
    with ExitStack() as stack:
        lives = [started(*role) for role in roles]
        stack.callback(lambda: [*map(kill, lives)])
        while not file.with_suffix(".acknowledged").exists() or not acknowledged(file):
            assert all(life.is_alive() for life in lives)
            time.sleep(0.05)
        for _ in range(kills):
            time.sleep(rng.uniform(0, 0.8))
            victim = rng.choice([0, 0, 1, 2, 3])
            counts["Ended by themselves"] += not lives[victim].is_alive()
            kill(lives[victim])
            lives[victim] = started(*roles[victim])
            counts["Kills of workers" if victim else "Kills of the server"] += 1
        with evolog.connect(f"http://{HOST}:{port}", token=TOKEN) as run:
            run.adjust(trials=1)
        for life in lives[1:]:
            life.join(60)
            counts["Ended by themselves"] += life.exitcode != 0
    return {**counts, **audit(log, acknowledged(file))}


def acknowledged(file):
    lines = file.with_suffix(".acknowledged").read_bytes().splitlines()
    return [*map(wire.decode_command, lines)]


def audit(log, tells):
    history = evolog.replay(log)
    ends = Counter(told.trial for told in history.run_state.every(Told))
    marks = {trial.id: trial.metrics.get("mark") for trial in history.trials}
    return {
        "Trials": len(marks),
        "Offered again": history.run_state.count(Retried),
        "Results acknowledged": len({tell.trial for tell in tells}),
        "Without exactly one result": sum(ends[id] != 1 or not mark for id, mark in marks.items()),
        "Acknowledged and lost": sum(marks.get(x.trial) != x.outcome.result["mark"] for x in tells),
        "The log verifies": bool(evolog.verify(log)),
    }


def kills(options):
    with harness.scratch() as log:
        found = soak(log, options.kills, options.seed)
    harness.print_table(["Count", ""], [[name, str(x)] for name, x in found.items()])


def main():
    parts = {part.__name__: part for part in (speed, growth, kills)}
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--only", nargs="+", default=[*parts], choices=[*parts])
    for name, default in {"clients": 4, "floats": 10, "kills": 200, "seed": 0}.items():
        arguments.add_argument(f"--{name}", type=int, default=default)
    options = arguments.parse_args()
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
