"""Cases for each dtype, and for promotion."""

from collections.abc import Iterator

from case import Case, case, sample


def cases() -> Iterator[Case]:
    yield case("add", input=sample(2, 3, dtype="f16"), other=sample(3, dtype="bf16"))
