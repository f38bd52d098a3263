"""Compiled walks over a `Forest`.

A leaf with output v adds to player j the Shapley value v (o_j - z_j) ∫₀¹ ∏ₖ (z_k (1 - t) + o_k t) dt, over the other
players k on its path. Here o says whether the row meets all of a player's conditions on the path, and z is the share of
training rows that do. The integrand is a polynomial, so its values at a few points give the integral exactly, and the
products are shared along the tree (after Yu et al. 2022, Linear TreeShap). No step branches on a row.
"""

from typing import Any

from fairast_scale.neighbors.jit import kernel

_KEPT, _LEFT_HERE, _LEFT_EARLIER, _GAIN_KEPT, _GAIN_LEFT_HERE = range(5)
"""An edge's factor for a row that stays on the path, leaves it here, or has left it; and its gain for the first two."""


@kernel
def _is_member(value: float, members: Any, low: int, high: int) -> bool:
    end = high
    while low < high:
        middle = (low + high) // 2
        if members[middle] <= value - 1:
            low = middle + 1
        else:
            high = middle
    return bool(low < end and members[low] <= value)


@kernel
def add_leaves(x: Any, roots: Any, splits: Any, total: Any) -> None:
    feature, value, children, missing_right, bounds, members = splits
    for start in range(0, len(x), 256):
        for root in roots:
            for row in range(start, min(start + 256, len(x))):
                node = root
                while feature[node] >= 0:
                    cell = x[row, feature[node]]
                    if cell != cell:
                        right = missing_right[node] != 0
                    elif bounds[node] < bounds[node + 1]:
                        right = _is_member(cell, members, bounds[node], bounds[node + 1])
                    else:
                        right = cell > value[node]
                    node = children[node, int(right)]
                total[row] += value[node]


@kernel
def trace_paths(feature: Any, children: Any, cover: Any, players: Any, edges: Any, depth: Any) -> None:
    """Describe the edge into each node: its parent, its player, that player's edge before it on the path, and z.

    ``depth`` counts the distinct players on the path.
    """
    parent, player, earlier, share = edges
    for node in range(len(feature)):
        if feature[node] < 0:
            continue
        before = node
        while parent[before] >= 0 and player[before] != players[feature[node]]:
            before = parent[before]
        is_new = parent[before] < 0
        for side in range(2):
            child = children[node, side]
            parent[child], player[child], earlier[child] = node, players[feature[node]], before
            depth[child] = depth[node] + is_new
            share[child] = share[before] * max(cover[child], 1e-12) / max(cover[node], 2e-12)


@kernel
def add_shapley_values(
    x: Any, ends: Any, splits: Any, edges: Any, rule: Any, product: Any, on_path: Any, terms: Any, values: Any
) -> None:
    """``x`` is indexed [block, column, lane], and ``values`` [block, player, lane]."""
    for tree in range(len(ends) - 1):
        root, end = ends[tree], ends[tree + 1]
        _tabulate(root, end, edges, rule, terms)
        for block in range(len(x)):
            _follow(x[block], root, end, splits, edges[2], on_path)
            _multiply_down(root, end, splits, edges, on_path, terms, product)
            _sum_up(root, end, splits, edges, on_path, terms, product, values[block])


@kernel
def _tabulate(root: int, end: int, edges: Any, rule: Any, terms: Any) -> None:
    _, _, earlier, share = edges
    for node in range(root + 1, end):
        z, z_before = share[node], share[earlier[node]]
        for point in range(rule.shape[1]):
            t, weight = rule[0, point], rule[1, point]
            kept, kept_before = z * (1 - t) + t, z_before * (1 - t) + t
            term = terms[node - root, point]
            term[_KEPT] = kept / kept_before
            term[_LEFT_HERE] = z * (1 - t) / kept_before
            term[_LEFT_EARLIER] = z / z_before
            term[_GAIN_KEPT] = weight * ((1 - z) / kept - (1 - z_before) / kept_before)
            term[_GAIN_LEFT_HERE] = weight * (-1 / (1 - t) - (1 - z_before) / kept_before)


@kernel
def _follow(x: Any, root: int, end: int, splits: Any, earlier: Any, on_path: Any) -> None:
    """Set o for the player of each edge, as 0 or 1."""
    feature, value, children, missing_right, bounds, members = splits
    on_path[0] = 1.0
    for node in range(root, end):
        if feature[node] < 0:
            continue
        cells, threshold, if_missing = x[feature[node]], value[node], 1.0 if missing_right[node] else 0.0
        left, right = on_path[children[node, 0] - root], on_path[children[node, 1] - root]
        before = on_path[earlier[children[node, 0]] - root]
        if bounds[node] < bounds[node + 1]:
            for lane in range(len(cells)):
                right[lane] = _is_member(cells[lane], members, bounds[node], bounds[node + 1])
        else:
            for lane in range(len(cells)):
                right[lane] = 1.0 if cells[lane] > threshold else 0.0
        for lane in range(len(cells)):
            right[lane] = before[lane] * (if_missing if cells[lane] != cells[lane] else right[lane])
            left[lane] = before[lane] - right[lane]


@kernel
def _multiply_down(root: int, end: int, splits: Any, edges: Any, on_path: Any, terms: Any, product: Any) -> None:
    """Give each node the product over its path; a leaf's is multiplied by its output."""
    feature, value = splits[0], splits[1]
    parent, earlier = edges[0], edges[2]
    product[0] = 1.0
    for node in range(root + 1, end):
        now, before = on_path[node - root], on_path[earlier[node] - root]
        output = value[node] if feature[node] < 0 else 1.0
        for point in range(product.shape[1]):
            term, above = terms[node - root, point], product[parent[node] - root, point]
            least = output * term[_LEFT_EARLIER]
            if_before = output * (term[_LEFT_HERE] - term[_LEFT_EARLIER])
            if_now = output * (term[_KEPT] - term[_LEFT_HERE])
            here = product[node - root, point]
            for lane in range(len(here)):
                here[lane] = above[lane] * (least + if_before * before[lane] + if_now * now[lane])


@kernel
def _sum_up(root: int, end: int, splits: Any, edges: Any, on_path: Any, terms: Any, product: Any, values: Any) -> None:
    """Replace each product by the sum over the leaves below, and credit each edge's player."""
    feature, children = splits[0], splits[2]
    player, earlier = edges[1], edges[2]
    for node in range(end - 1, root - 1, -1):
        if feature[node] < 0:
            continue
        left, right = children[node, 0] - root, children[node, 1] - root
        credit, before = values[player[root + left]], on_path[earlier[root + left] - root]
        goes_left = on_path[left]
        for point in range(product.shape[1]):
            here, on_left, on_right = product[node - root, point], product[left, point], product[right, point]
            left_kept, right_kept = terms[left, point, _GAIN_KEPT], terms[right, point, _GAIN_KEPT]
            left_here = terms[left, point, _GAIN_LEFT_HERE]
            for lane in range(len(here)):
                a, b = on_left[lane], on_right[lane]
                gain = a * left_kept + b * left_here if goes_left[lane] else a * left_here + b * right_kept
                credit[lane] += before[lane] * gain
                here[lane] = a + b
