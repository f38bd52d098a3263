"""Individual fairness against its peers, on two workers, and on ten million rows.

python -m benchmarks.individual [pairs] [consistency] [wide] [workers] [large] [columns] [levels] [growth]
"""

import os

# One core for everyone, unless a benchmark says otherwise. The libraries read these as they load.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import json
import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from threadpoolctl import threadpool_limits

import fairast_scale as fs
from benchmarks import shapes
from benchmarks.harness import DATA, FAIRAST, SCRATCH, lending_folder, report, timed, watched
from fairast_scale.arrays import Flags, Floats
from fairast_scale.neighbors import local
from fairast_scale.neighbors.block import TreeBlock
from fairast_scale.neighbors.metric import Metric, limit_of
from fairast_scale.neighbors.nearest import CONSISTENCY_ROWS
from fairast_scale.neighbors.pairs import count_pairs
from fairast_scale.neighbors.points import Entries
from fairast_scale.synthetic import lending_table
from tests.support import Cluster

ACS = DATA / "acs_income"
ACS_SPEC = fs.Spec(label="PINCP", favorable=1, protected=["SEX", "RAC1P"])


def acs(rows: int | None = None) -> tuple[Floats, Flags]:
    frame = pd.read_parquet(ACS)[:rows]
    features = frame.drop(columns=[ACS_SPEC.label, *ACS_SPEC.protected])
    scaled = (features - features.min()) / (features.max() - features.min())
    return np.ascontiguousarray(scaled), frame[ACS_SPEC.label].to_numpy() == 1


def our_pairs(points: Floats, good: Flags, radius: float) -> list[int]:
    block, _ = TreeBlock.of(Entries.of(points, good)[0], Metric.of(points.shape[1], points.shape[1]))
    counts = count_pairs(block, None, limit_of(radius), n_kinds=2).by_kind
    return [counts[1, 1], counts[0, 0], counts[0, 1] + counts[1, 0]]


def scipy_pairs(points: Floats, good: Flags, radius: float) -> list[int]:
    """The fastest route found: the default tree, `count_neighbors` and `query_ball_point` are all slower."""
    from scipy.spatial import cKDTree

    pairs = cKDTree(points, leafsize=32, balanced_tree=False).query_pairs(radius, output_type="ndarray")
    one, other = good[pairs[:, 0]], good[pairs[:, 1]]
    return [int(np.count_nonzero(each)) for each in (one & other, ~(one | other), one ^ other)]


def pairs() -> None:
    points, good = acs()
    for radius in (0.0503, 0.1003):
        ours, counts = timed(partial(our_pairs, points, good, radius), repeats=2)
        with dask.config.set(num_workers=1):
            whole, result = timed(partial(fs.individual_fairness, ACS, ACS_SPEC, radius=radius), repeats=2)
        peer, expected = timed(partial(scipy_pairs, points, good, radius))
        assert counts == expected == list(result.to_dict()["pairs"].values())
        report(f"{sum(counts):,} pairs by outcome at radius {radius}", ours, "SciPy", peer)
        report("  from the files, with consistency, groups and losses too", whole, "SciPy's pairs alone", peer)


def our_consistency(points: Floats, good: Flags) -> tuple[float, float]:
    """Time the search that `fairast individual` runs in each block, as `our_pairs` does the counting."""

    def search() -> float:
        block, _ = TreeBlock.of(Entries.of(points, good)[0], Metric.of(points.shape[1], points.shape[1]))
        rows = block.weights
        shells = block.nearest(block.tree, CONSISTENCY_ROWS + 1)
        return 1 - float(np.average(shells.disagreement(block.outcomes), weights=rows))

    return timed(search, repeats=3)


def among_six(nearest: Any, good: Flags) -> float:
    """Return the consistency of each row's six nearest rows, itself among them."""
    return 1 - float(np.abs(good - (good[nearest].sum(axis=1) - good) / 5).mean())


def consistency() -> None:
    from aif360.datasets import BinaryLabelDataset
    from aif360.metrics import BinaryLabelDatasetMetric
    from pykdtree.kdtree import KDTree

    points, good = acs(200_000)
    ours, value = our_consistency(points, good)
    peer, expected = timed(lambda: among_six(KDTree(points).query(points, k=6)[1], good), repeats=3)
    # The peers break ties by row order, where we share the weight.
    assert abs(value - expected) < 1e-3
    report("Consistency of 200,000 rows", ours, "pykdtree", peer)

    frame = pd.DataFrame(points).rename(columns=str).assign(y=good, group=0)
    dataset = BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["group"])
    peer, [expected] = timed(BinaryLabelDatasetMetric(dataset).consistency)
    as_aif360 = local.Neighbours.find(points, np.zeros((len(points), 0), int), include_self=True)
    assert abs(as_aif360.consistency(good) - expected) < 1e-3
    report("Consistency of 200,000 rows", ours, "AIF360", peer)


def wide() -> None:
    from sklearn.neighbors import NearestNeighbors

    rng = np.random.default_rng(0)
    points = rng.random((50_000, 50))
    good = points[:, 0] > rng.random(len(points))
    ours, value = our_consistency(points, good)
    search = NearestNeighbors(n_neighbors=6, algorithm="brute")
    peer, expected = timed(lambda: among_six(search.fit(points).kneighbors(points)[1], good))
    assert abs(value - expected) < 1e-5
    report("Consistency of 50,000 rows of 50 uniform numbers", ours, "scikit-learn's brute force", peer)


def command(cluster: Cluster, source: Path, options: str) -> list[str]:
    return [*FAIRAST, "individual", str(source), *options.split(), "--scheduler", cluster.address, "--json"]


def workers() -> None:
    """Memory is not watched here: on two cores, the watcher would take its time from the second worker."""
    options = "--label PINCP --favorable 1 --protected SEX --protected RAC1P --radius 1 --exact"
    runs = []
    for n_workers in (1, 2):
        with Cluster(workers=n_workers) as cluster:
            runs.append(timed(partial(subprocess.check_output, command(cluster, ACS, options))))
    (one, expected), (two, output) = runs
    assert output == expected
    report(f"{sum(json.loads(output)['pairs'].values()):,} pairs on two workers", two, "one worker", one)


def large() -> None:
    source = lending_folder(10_000_000)
    options = "--label repaid --favorable yes --protected sex --exclude score --exclude approved"
    with Cluster(workers=2, memory="2GB") as cluster:
        pids = [worker.pid for worker in cluster.workers]
        seconds, (client, *peaks), output = watched(command(cluster, source, options), pids)
    result = json.loads(output)
    assert result["exact"]
    print(
        f"{result['rows']:,} rows, {sum(result['pairs'].values()):,} pairs: {seconds:.1f} s; "
        f"peak {max(peaks):.2f} GB a worker, {client:.2f} GB on the client"
    )


@cache
def compile_kernels() -> None:
    frame = pd.DataFrame(np.random.default_rng(0).random((1000, 60))).assign(y=1, level=np.arange(1000) % 300)
    for options in ({"exclude": "level"}, {"categorical": "level"}):
        fs.individual_fairness(frame, fs.Spec(label="y", favorable=1, **options))
    fs.individual_fairness(lending_table(60_000), fs.Spec(label="repaid", favorable="yes"))


def whole_command(source: Path) -> tuple[float, dict[str, Any]]:
    """Run the default command, on all cores."""
    compile_kernels()
    roles = ["--label", "repaid", "--favorable", "yes", "--protected", "sex"]
    seconds, output = timed(partial(subprocess.check_output, [*FAIRAST, "individual", source, *roles, "--json"]))
    result = json.loads(output)
    assert result["exact"]
    return seconds, result


def one_hot(source: Path, result: dict[str, Any]) -> tuple[Floats, list[Any], Flags]:
    """Return the scaled numbers, a sparse matrix for each category that puts two levels 1 apart, and the outcomes."""
    from sklearn.preprocessing import OneHotEncoder

    frame, scaling = pd.read_parquet(source), result["scaling"]
    numeric = [name for name in result["features"] if "low" in scaling[name]]
    numbers = frame[numeric].astype(float)
    numbers = (numbers.fillna(numbers.median()) - numbers.min()) / (numbers.max() - numbers.min())
    coded = [
        OneHotEncoder().fit_transform(frame[[name]]) * 0.5**0.5 for name in result["features"] if name not in numeric
    ]
    return numbers.to_numpy(), coded, frame["repaid"].to_numpy() == "yes"


def columns() -> None:
    """The whole command on 1,000 columns, against scikit-learn's two searches on arrays that are ready."""
    from sklearn.neighbors import NearestNeighbors

    source = shapes.written("1,000-columns")
    ours, result = whole_command(source)
    numbers, coded, good = one_hot(source, result)
    points = np.hstack([numbers, *(each.toarray() for each in coded)])
    search = NearestNeighbors(n_neighbors=6, radius=result["radius"], algorithm="brute").fit(points)
    with threadpool_limits(os.cpu_count(), "openmp"):
        nearest, found = timed(lambda: search.kneighbors(points, return_distance=False))
        within, similar = timed(lambda: search.radius_neighbors(points, return_distance=False))
    assert abs(among_six(found, good) - result["consistency"]) < 1e-6
    # The radius is the distance of some pairs, which rounding may put on either side of it.
    assert abs((sum(map(len, similar)) - len(points)) // 2 - sum(result["pairs"].values())) <= 2
    report(
        "Pairs and consistency of 50,000 rows of 1,000 columns", ours, "scikit-learn's brute force", nearest + within
    )
    report("  against its nearest neighbours alone", ours, "scikit-learn's brute force", nearest)


def levels() -> None:
    """A million rows with 100,000 employers. Brute force is timed on a few of them, and its time is even in those."""
    from scipy import sparse
    from sklearn.neighbors import NearestNeighbors

    source, n_queries = shapes.written("100,000-levels"), 200
    ours, result = whole_command(source)
    numbers, coded, _ = one_hot(source, result)
    points = sparse.hstack([numbers, *coded], "csr")
    search = NearestNeighbors(n_neighbors=11, algorithm="brute").fit(points)
    with threadpool_limits(os.cpu_count(), "openmp"):
        seconds, (distances, _) = timed(lambda: search.kneighbors(points[:n_queries]))
    assert 0.35 < (distances[:, -1] <= result["radius"]).mean() < 0.65
    name = f"scikit-learn's nearest neighbours, projected from {n_queries} rows"
    report("Pairs and consistency with 100,000 levels", ours, name, seconds * len(numbers) / n_queries)


def with_zip_and_employer(rows: int) -> Path:
    path = SCRATCH / f"zip-and-employer-{rows}.parquet"
    if not path.exists():
        rng, table = np.random.default_rng(3), lending_table(rows, 8)
        for name, n_levels in (("zip", 30_000), ("employer", 100_000)):
            names = pa.array(np.char.mod(f"{name[0]}%d", np.arange(n_levels)))
            table = table.append_column(name, names.take(rng.integers(0, n_levels, rows)))
        parquet.write_table(table, path)
    return path


def growth() -> None:
    (small, _), (large, _) = (whole_command(with_zip_and_employer(rows)) for rows in (300_000, 3_000_000))
    print(f"ZIP code and employer: 300,000 rows {small:.1f} s, 3,000,000 rows {large:.1f} s: {large / small:.1f}x")


if __name__ == "__main__":
    every = {each.__name__: each for each in (pairs, consistency, wide, workers, large, columns, levels, growth)}
    for name in sys.argv[1:] or every:
        every[name]()
