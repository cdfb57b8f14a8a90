"""Functions of many rows, a block at a time: scratch memory stays small, and threads can help."""

from collections.abc import Callable

from mcf.data import Array, Rows
from mcf.parallel import join_over_rows

ROWS_A_BLOCK = 8192


def by_blocks(function: Callable[..., Array], rows: Rows, *by_row: Array | None) -> Array:
    """`function(rows, *by_row)`, for a function whose answer for a row ignores all other rows."""
    if len(rows) <= ROWS_A_BLOCK:
        return function(rows, *by_row)

    def of_block(block: slice) -> Array:
        parts = (None if each is None else each[block] for each in by_row)
        return function(rows.take(block), *parts)

    return join_over_rows(of_block, len(rows), ROWS_A_BLOCK)
