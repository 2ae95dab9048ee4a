"""A data set in pieces, which may live on other machines, and the blocks in them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from logitchoice.parallel import thread_map, total, worth_threads

T = TypeVar("T")

_FEWEST_IN_A_PART = 500  # cases


class Partitions(Protocol):
    """Pieces of a data set, each of which holds whole units. They may live on other machines."""

    def gather(self, function: Callable[[Any], T]) -> list[T]:
        """Apply a function to each piece and bring the results here."""

    def transform(self, function: Callable[..., Any], *each: Sequence[Any]) -> "Partitions":
        """Apply a function to each piece, and its own item of any other lists. Leave the results where they are."""

    def fold(self, function: Callable[[T, Any], T], state: T, finish: Callable[[T], T]) -> T:
        """Pass a state through the pieces in turn, and bring it here once finished."""


@dataclass(frozen=True)
class InMemory:
    """A data set in one piece."""

    piece: Any

    def gather(self, function: Callable[[Any], T]) -> list[T]:
        return [function(self.piece)]

    def transform(self, function: Callable[..., Any], *each: Sequence[Any]) -> "InMemory":
        return InMemory(function(self.piece, *(items[0] for items in each)))

    def fold(self, function: Callable[[T, Any], T], state: T, finish: Callable[[T], T]) -> T:
        return finish(function(state, self.piece))


@dataclass(frozen=True)
class Viewed:
    """Partitions seen through a function that is too cheap for its results to be worth keeping."""

    source: Partitions
    view: Callable[[Any], Any]

    def gather(self, function: Callable[[Any], T]) -> list[T]:
        view = self.view
        return self.source.gather(lambda piece: function(view(piece)))

    def transform(self, function: Callable[..., Any], *each: Sequence[Any]) -> Partitions:
        view = self.view
        return self.source.transform(lambda piece, *items: function(view(piece), *items), *each)

    def fold(self, function: Callable[[T, Any], T], state: T, finish: Callable[[T], T]) -> T:
        view = self.view
        return self.source.fold(lambda state, piece: function(state, view(piece)), state, finish)


def _each(function: Callable[[Any], T], blocks: Sequence[Any]) -> Iterator[T]:
    return thread_map(function, blocks, len(blocks) > 1 and worth_threads(blocks))


@dataclass(frozen=True)
class Blocks:
    """Every block of a data set, or every ``stride``-th one. Each piece has a list named ``blocks``."""

    pieces: Partitions
    stride: int = 1

    def sum(self, function: Callable[[Any], Any]) -> Any:
        stride = self.stride
        return total(self.pieces.gather(lambda piece: total(_each(function, piece.blocks[::stride]))))

    def map(self, function: Callable[[Any], T]) -> list[T]:
        stride = self.stride
        lists = self.pieces.gather(lambda piece: list(_each(function, piece.blocks[::stride])))
        return [result for results in lists for result in results]

    def transform(self, function: Callable[[Any], Any]) -> "Blocks":
        return Blocks(self.pieces.transform(lambda piece: piece.with_blocks(list(_each(function, piece.blocks)))))

    def thinned(self, stride: int) -> "Blocks":
        """A part of the data on which to start, or all of it where there is too little to thin."""
        lengths = self.pieces.gather(lambda piece: [len(block.weights) for block in piece.blocks])
        part, whole = (sum(sum(each[::step]) for each in lengths) for step in (stride, 1))
        return Blocks(self.pieces, stride) if _FEWEST_IN_A_PART <= part <= 0.4 * whole else self
