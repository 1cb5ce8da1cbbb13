import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress

import pytest

import evolog
from evolog.api import options as keywords
from evolog.strategies import Random

TOKEN = "a-secret"


class Served:
    """A server on loopback, on a thread of this process."""

    def __init__(self, log, page, address, options):
        self.log, self.token, self._page, self._address = log, TOKEN, page, address
        defaults = {"space": {"x": evolog.Float(-1, 1)}, "strategy": Random(), "seed": 0}
        self.options = {**defaults, "log": log, **options}
        self.start()

    def start(self):
        from evolog.service.server import serve

        ready = Future()

        async def main():
            self._task = asyncio.current_task()
            options = keywords.checked(self.options)
            try:
                with suppress(asyncio.CancelledError):
                    await serve(options, self._address, TOKEN, announce, self._page)
            except Exception as error:
                ready.set_exception(error)

        def announce(url, _):
            ready.set_result(url)

        self._thread = threading.Thread(target=asyncio.run, args=[main()], daemon=True)
        self._thread.start()
        self.url = ready.result()
        self._address = self._address._replace(port=int(self.url.rpartition(":")[2]))

    def stop(self):
        if self._thread.is_alive():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
            self._thread.join()

    def request(self, method, path, **more):
        import httpx

        headers = {"Authorization": f"Bearer {TOKEN}"} | more.pop("headers", {})
        headers = {name: value for name, value in headers.items() if value is not None}
        with httpx.Client(trust_env=False, verify=False, timeout=None) as http:
            return http.request(method, self.url + path, headers=headers, **more)

    def post(self, path, /, **body):
        return self.request("POST", path, json=body)

    @property
    def history(self):
        return evolog.replay(self.log)

    @property
    def statuses(self):
        return [trial.status for trial in self.history.trials]


@pytest.fixture
def serving(log):
    """Starts a server with these keywords."""
    pytest.importorskip("uvicorn")
    from evolog.service.listening import Address

    started = []

    def start(page=None, address=None, **options):
        started.append(Served(log, page, address or Address(), options))
        return started[-1]

    yield start
    for server in started:
        server.stop()
