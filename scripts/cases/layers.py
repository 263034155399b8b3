"""Cases for the layer ops."""

from collections.abc import Iterator

from case import Case


def cases() -> Iterator[Case]:
    yield from ()
