"""The shuffle: every record arrives once, in a graph that grows with the parts and not with their square."""

import numpy as np
import pandas as pd
import pytest
from distributed.protocol import deserialize_bytes, serialize_bytes
from hypothesis import given
from hypothesis import strategies as st

import fairast_scale as fs
from fairast_connectors.runtime.shuffle import Shuffle, bucket_count, records
from fairast_connectors.runtime.tasks import compute, task
from fairast_scale.aggregate import columns
from tests.support import Cut


def send(part, buckets, shuffle):
    sent = records(part=np.full(len(buckets), part), at=np.arange(len(buckets)))
    return shuffle.send({bucket: sent[np.equal(buckets, bucket)] for bucket in set(buckets)})


def listed(pieces):
    return [record for piece in pieces.values() for record in piece.tolist()]


@given(st.lists(st.lists(st.integers(0, 10), max_size=20), min_size=1, max_size=6), st.booleans())
def test_each_bucket_gets_its_records_in_the_order_of_the_parts(parts, spill):
    shuffle = Shuffle.of(11, spill)
    senders = [task(send, part=part, buckets=buckets, shuffle=shuffle) for part, buckets in enumerate(parts)]
    expected = [[] for _ in range(11)]
    for part, buckets in enumerate(parts):
        for at, bucket in enumerate(buckets):
            expected[bucket].append((part, at))
    together, *apart = compute([shuffle.collect(listed, senders), *shuffle.map(listed, senders)], "Shuffling")
    assert together == apart == expected


def test_a_piece_that_arrives_at_a_worker_keeps_no_hold_on_the_message():
    [piece] = Shuffle(1, n_receivers=1, spill=True).send({0: np.arange(100_000)})
    message = bytearray(serialize_bytes(piece))
    arrived = deserialize_bytes(message)
    message.clear()  # Refused while anything is a view of it.
    assert arrived.read(0).tolist() == list(range(100_000))


def test_ten_times_the_parts_take_at_most_ten_times_the_tasks():
    def n_tasks(n_parts):
        shuffle = Shuffle(bucket_count(n_parts), n_receivers=4, spill=True)
        return len(shuffle.collect(listed, [task(list) for _ in range(n_parts)]).dask)

    assert n_tasks(2000) <= 10 * n_tasks(200)


def test_a_sketch_counts_few_values_exactly_and_many_closely(monkeypatch):
    monkeypatch.setattr(columns, "EXACT_ROWS", 0)
    frame = pd.DataFrame({"id": np.arange(400_000), "few": np.arange(400_000) % 60_000, "y": 1})
    table, names = Cut(frame, range(0, 400_000, 40_000)), ["id", "few"]
    stats = table.scan(table.columns, lambda read: columns.summarise_table(read, fs.Spec(), names, ["y"], exact=False))
    assert (stats.exact, stats.columns["few"].unique) == (False, 60_000)
    assert stats.columns["id"].unique == pytest.approx(400_000, rel=0.015)
