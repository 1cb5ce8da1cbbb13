"""The base of a search that changes some of another's proposals."""

from collections.abc import Mapping, Sequence

from evolog.engine.strategy import Search


class Wrapper(Search):
    """Its population and its rates are those of the search within."""

    def __init__(self, search: Search) -> None:
        self._search, self.slow = search, search.slow

    def population(self) -> Sequence[int]:
        return self._search.population()

    def is_full(self) -> bool:
        return self._search.is_full()

    def rates(self) -> Mapping[str, float]:
        return self._search.rates()
