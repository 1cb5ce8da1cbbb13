"""A run inside an ASGI application: requests ask, tell and stream events while a search goes on.

    curl -X POST localhost:8000/ask
    curl localhost:8000/tell/7 -H 'Content-Type: application/json' -d '{"result": 0.31}'
    curl localhost:8000/best
    curl 'localhost:8000/events?after=100'

Kill it and start it again: the search resumes, and open asks can still be told. With `--workers 2`,
two processes share the run. It needs starlette and uvicorn, which come with the `plots` extra. It
has no log-in, so it listens on loopback only.
"""

import argparse
import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

import evolog
from evolog import Float
from evolog.strategies import DE

SPACE = {"temperature": Float(20, 90), "minutes": Float(1, 60, log=True)}


async def simulated_waste(params):
    await asyncio.sleep(0.2)
    return (params["temperature"] / 65 - 1) ** 2 + (params["minutes"] / 12 - 1) ** 2


def json(data, status=200):
    return Response(msgspec.json.encode(data), status, media_type="application/json")


async def ask(request):
    return json(await request.state.run.ask())


async def tell(request):
    told = msgspec.json.decode(await request.body(), type=dict)
    return json(await request.state.run.tell(request.path_params["id"], told["result"]))


async def best(request):
    # On a connection, taking the history reads the file.
    return json(await asyncio.to_thread(lambda: request.state.run.history.best))


async def events(request):
    stream = request.state.run.events(after=int(request.query_params.get("after", 0)))
    lines = (msgspec.json.encode({event.kind: event}) + b"\n" async for event in stream)
    return StreamingResponse(lines, media_type="application/x-ndjson")


def refuse(request, error):
    return json({"error": repr(error)}, 400)


@asynccontextmanager
async def joined(log, trials):
    """The first process to come holds the run and searches. The others connect to it."""
    async with AsyncExitStack() as stack:
        try:
            opening = evolog.open_run(log, SPACE, strategy=DE(), seed=0, tag="v1")
            run = await stack.enter_async_context(opening)
        except evolog.LogError:
            yield {"run": await stack.enter_async_context(evolog.connect(log))}
        else:
            search = run.optimize(simulated_waste, trials=trials, concurrency=4)
            # Leaving the block cancels the search, and the next start resumes it.
            yield {"run": run, "search": asyncio.create_task(search)}


def application():
    given = options()
    routes = [
        Route("/ask", ask, methods=["POST"]),
        Route("/tell/{id:int}", tell, methods=["POST"]),
        Route("/best", best),
        Route("/events", events),
    ]
    slips = dict.fromkeys([evolog.UsageError, ValueError, KeyError], refuse)
    return Starlette(
        routes=routes, lifespan=lambda _: joined(given.log, given.trials), exception_handlers=slips
    )


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--log", default="service.db")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=1, help="uvicorn's processes")
    return parser.parse_args()


if __name__ == "__main__":
    uvicorn.run(
        "web_service:application",
        factory=True,
        host="127.0.0.1",
        port=options().port,
        workers=options().workers,
        timeout_graceful_shutdown=1,  # an event stream never ends by itself
    )
