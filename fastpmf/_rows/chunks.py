"""Chunks of rows, wherever they are kept, and ordered sums over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, Generic, TypeVar

from fastpmf._base.threads import Pool, stop_if_cancelled

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")


class Chunks(ABC, Generic[Chunk]):
    """A fixed sequence of chunks. Functions given to it must pickle."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, function: Callable[[Chunk], Result]) -> "Chunks[Result]":
        """Transform each chunk, and keep the results where the chunks are."""

    @abstractmethod
    def apply(self, *functions: Callable[[Chunk], Result]) -> Iterator[Result]:
        """Yield each function's result on the first chunk, then on the second, and so on."""

    def sums(self, *functions: Callable[[Chunk], Any]) -> list[Any]:
        """Sum each function over the chunks, in order, so that threads cannot change a bit."""
        totals: list[Any] = []
        for i, result in enumerate(self.apply(*functions)):
            if i < len(functions):
                totals.append(result)
            else:
                totals[i % len(functions)] += result
        return totals


class MemoryChunks(Chunks[Chunk]):
    """Chunks in a list."""

    def __init__(self, chunks: Sequence[Chunk], pool: Pool) -> None:
        self._chunks, self._pool = chunks, pool

    def __len__(self) -> int:
        return len(self._chunks)

    def map(self, function: Callable[[Chunk], Result]) -> "MemoryChunks[Result]":
        return MemoryChunks(list(self.apply(function)), self._pool)

    def sums(self, *functions: Callable[[Chunk], Any]) -> list[Any]:
        if len(self._chunks) > 1 or len(functions) != 1:
            return super().sums(*functions)
        # A pass over a small table takes less time than setting up its tasks would.
        stop_if_cancelled()
        return [functions[0](self._chunks[0])]

    def apply(self, *functions: Callable[[Chunk], Result]) -> Iterator[Result]:
        tasks = list(product(self._chunks, functions))
        return self._pool.map(lambda task: task[1](task[0]), tasks)
