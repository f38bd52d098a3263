"""Shapley values of any function, from sampled orders of its inputs (Štrumbelj and Kononenko 2014)."""

from collections.abc import Callable

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats

_BATCH_CELLS = 2_000_000

Evaluate = Callable[[Codes, Flags], Floats]
"""Given rows, and for each the players that keep its own values, returns the function with stand-ins for the others."""


def shapley_by_order(evaluate: Evaluate, ranks: Codes, width: int) -> Floats:
    """Bring in each row's players in the order of their ``ranks``, and credit each with the change that it makes.

    Both the ranks and the result are indexed [row, player]. One evaluation builds ``width`` cells.
    """
    n_rows, n_players = ranks.shape
    scores = np.empty(n_rows * (n_players + 1))
    size = max(1, _BATCH_CELLS // max(width, 1))
    for start in range(0, len(scores), size):
        rows, steps = np.divmod(np.arange(start, min(start + size, len(scores))), n_players + 1)
        scores[start : start + size] = evaluate(rows, ranks[rows] < steps[:, None])
    return np.take_along_axis(np.diff(scores.reshape(n_rows, n_players + 1)), ranks, axis=1)


def shapley_by_fixed_orders(evaluate: Evaluate, n_rows: int, n_players: int, width: int, pairs: int = 3) -> Floats:
    """Average the same few orders for every row, so that no row's values depend on the rows that come with it.

    Each order comes with its reverse, which makes the result exact for interactions of two players.
    """
    # The legacy generator's stream is frozen, so reasons stay the same from one NumPy to the next.
    random = np.random.RandomState(0)
    orders = [random.permutation(n_players) for _ in range(pairs)]
    orders += [n_players - 1 - order for order in orders]
    shape = (n_rows, n_players)
    total = sum(shapley_by_order(evaluate, np.broadcast_to(order, shape), width) for order in orders)
    return np.asarray(total / len(orders))
