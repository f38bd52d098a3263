"""Limits and alerts, group by group."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest
from alembic import command
from alembic.config import Config
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import csv
from sqlalchemy import MetaData, NullPool, create_engine, make_url

import fairast_scale as fs
from fairast_jobs.history.tables import VERSION_TABLE
from fairast_jobs.history.views import run_document
from fairast_jobs.limits.bounds import Bounds
from tests.jobs.support import run, save, write_job

BY_RACE = {"protected": ["race"], "privileged": None}


def races(**groups):
    """Each group is given as (approved, rows)."""
    race = [name for name, (_, size) in groups.items() for _ in range(size)]
    approved = ["yes" if at < chosen else "no" for chosen, size in groups.values() for at in range(size)]
    return pa.table({"race": race, "approved": approved})


def check_of(folder, table, /, **scan):
    save(folder, table)
    (check,) = run(write_job(folder, {**BY_RACE, **scan}))["scans"][0]["checks"]
    return check


def news(record):
    return [(each["kind"], each["subject"], each["group"]) for each in record["alerts"]]


@pytest.mark.parametrize("kind", ["parquet", "csv", "postgresql"])
def test_a_significant_breach_in_a_small_group_is_a_breach(tmp_path, request, kind):
    table, source = races(A=(24_000, 40_000), B=(12_000, 20_000), C=(0, 900)), {}
    if kind == "csv":
        csv.write_csv(table, tmp_path / "log.csv")
        source = {"source": "log.csv"}
    elif kind == "postgresql":
        (warehouse := request.getfixturevalue("warehouse")).load("log", table)
        source = {"source": warehouse.url, "table": "log"}
    check = check_of(tmp_path, table, **source)
    assert (check["status"], check["groups"]) == ("breached", ["race=C"])
    assert check["message"] == "impact_ratio is 0 for race=C; it must be at least 0.8."


def test_a_small_group_that_could_be_past_the_limit_by_chance_passes_and_is_named(tmp_path):
    check = check_of(tmp_path, races(A=(600, 1000), B=(600, 1000), C=(2, 6)))
    assert check["status"] == "passed"
    assert check["message"].endswith("It is past the limit for race=C, but that could be chance.")


@pytest.mark.parametrize(
    ("groups", "privileged", "words"),
    [
        ({"A": (810, 900), "B": (12_500, 25_000), "C": (22_000, 25_000)}, None, "0.5682 for race=B"),
        ({"A": (810, 900), "B": (12_500, 25_000), "C": (12_500, 25_000)}, None, "0.5556 for race=B against race=A"),
        ({"A": (1200, 2000), "W": (1000, 2000), "B": (840, 2000)}, {"race": "W"}, "0.7 for race=B against race=A"),
    ],
)
def test_a_ratio_is_held_against_any_group_and_not_only_the_reference(tmp_path, groups, privileged, words):
    check = check_of(tmp_path, races(**groups), privileged=privileged)
    assert check["status"] == "breached"
    assert words in check["message"]


def test_refusals_can_be_limited_where_approvals_look_alike(tmp_path):
    check = check_of(tmp_path, races(A=(920, 1000), B=(790, 1000)), limits={"unfavorable_ratio": {"max": 1.5}})
    assert check["message"] == "unfavorable_ratio is 2.625 for race=B; it must be at most 1.5."


@pytest.mark.parametrize(("only_significant", "status"), [(False, "breached"), (True, "passed")])
def test_a_large_group_breaches_by_its_value_unless_significance_is_asked_for(tmp_path, only_significant, status):
    limits = {"impact_ratio": {"min": 0.8, "only_significant": only_significant}}
    check = check_of(tmp_path, races(A=(50, 100), B=(39, 100)), limits=limits)
    assert check["status"] == status
    assert "could be chance" in check["message"]


def test_a_figure_is_not_rounded_onto_the_limit_that_it_is_past(tmp_path):
    assert "0.79997 for race=B" in check_of(tmp_path, races(A=(30_000, 40_000), B=(23_999, 40_000)))["message"]


def test_a_disparity_that_no_limit_covers_is_named_beside_the_pass(tmp_path):
    save(tmp_path, races(A=(920, 1000), B=(790, 1000)))
    record = run(write_job(tmp_path, BY_RACE))
    assert record["status"] == "passed"
    assert "the audit found a disparity for 1 of its groups" in run_document(record).findings[0]


def test_a_small_groups_base_rate_breaches_only_where_that_is_significant(tmp_path):
    table = races(A=(3000, 5000), B=(0, 40), C=(19, 40))
    scan = {"label": "approved", "steps": ["profile"], "limits": {"base_rate": {"min": 0.5}}}
    assert check_of(tmp_path, table, **scan)["groups"] == ["race=B"]


_GROUP = st.sampled_from([3, 25, 40, 400, 3000]).flatmap(lambda size: st.tuples(st.integers(0, size), st.just(size)))


@settings(max_examples=60)
@given(groups=st.lists(_GROUP, min_size=2, max_size=4), least=st.sampled_from([0.5, 0.8, 0.95]))
def test_a_limit_on_significant_breaches_names_the_groups_that_the_audit_does(groups, least):
    table = races(**{f"g{at}": group for at, group in enumerate([*groups, (5, 10)])})
    spec = fs.Spec(favorable="yes", protected="race")
    audit = fs.audit(table, spec, decision="approved", search=False, threshold={"SP": least})
    expected = {f"race={each.values['race']}" for each in audit.disparities if each.measure == "impact_ratio"}
    assert set(Bounds("audit", "impact_ratio", least, None, True).check(audit, []).groups) == expected
    assert set(Bounds("audit", "impact_ratio", least, None).check(audit, []).groups) >= expected


@pytest.mark.parametrize(
    ("limits", "subject"),
    [
        ({"impact_ratio": {"min": 0.8}}, "impact_ratio"),
        ({"disparities": {"max": 0}}, "disparities"),
        ({"selection_rate": {"drift": 1}}, "selection_rate drift"),
    ],
)
def test_each_group_is_announced_once_when_it_breaches_and_once_when_it_recovers(tmp_path, hook, limits, subject):
    def after(**groups):
        save(tmp_path, races(A=(3000, 5000), **groups))
        return news(run(path))

    path, good, poor = write_job(tmp_path, {**BY_RACE, "limits": None}), (3000, 5000), (2340, 5000)
    assert after(B=good, C=(90, 150)) == []
    write_job(tmp_path, {**BY_RACE, "limits": limits}, notify={"webhooks": [hook.url]})
    assert after(B=poor, C=(90, 150)) == [("breach", subject, "race=B")]
    assert after(B=poor, C=(0, 150)) == [("breach", subject, "race=C")]
    assert "race=C" in hook.accepted[-1]["text"]
    assert "race=B" not in hook.accepted[-1]["text"]
    assert after(B=good, C=(0, 150)) == [("recovery", subject, "race=B")]
    assert after(B=good) == []
    assert after(B=good, C=(90, 150)) == [("recovery", subject, "race=C")]


def copy_first_revision(file, url):
    """Move a SQLite history of revision 0001 to PostgreSQL as it is."""
    source, target = (
        create_engine(each, poolclass=NullPool)
        for each in (f"sqlite:///{file}", make_url(url).set(drivername="postgresql+psycopg"))
    )
    tables = MetaData()
    tables.reflect(source)
    with source.connect() as old, target.begin() as new:
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", "fairast_jobs.history:migrations")
        command.upgrade(config, "0001")
        for table in (each for each in tables.sorted_tables if each.name != VERSION_TABLE):
            for row in old.execute(table.select()).mappings():
                # The identifiers count from 1 in both, and so the sequences keep up.
                new.execute(table.insert().values({name: row[name] for name in row if name != "id"}))


def test_an_open_alert_of_the_first_release_carries_over_to_each_group_that_it_named(tmp_path, history_place):
    """In the fixture, B and C breach two limits, and a third is undefined."""
    with closing(sqlite3.connect(tmp_path / "history.db")) as database:
        database.executescript((Path(__file__).parent / "histories" / "0001-two-groups.sql").read_text())
    limits = {"impact_ratio": {"min": 0.8}, "disparities": {"max": 0}, "tpr_gap": {"max": 0.05}}
    if "://" in history_place:
        copy_first_revision(tmp_path / "history.db", history_place)
    path = write_job(tmp_path, {**BY_RACE, "limits": limits}, output={"history": history_place})
    good, poor = (600, 1000), (300, 1000)

    def after(**groups):
        save(tmp_path, races(A=good, **groups))
        return {(kind, group) for kind, _, group in news(run(path))}

    assert after(B=poor, C=poor, D=good) == set()
    assert after(B=good, C=poor, D=poor) == {("recovery", "race=B"), ("breach", "race=D")}
    assert after(B=poor, C=good, D=poor) == {("recovery", "race=C"), ("breach", "race=B")}
