import json
import os
import shutil
import tomllib
from datetime import date

import jsonschema
import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

import fairast_scale as fs
from fairast_connectors.runtime.errors import InputError
from fairast_jobs.cli.main import fairast as cli
from fairast_jobs.jobfile.load import load_job
from fairast_jobs.jobfile.locations import LocationTemplate
from fairast_jobs.jobfile.schema import ScanSection, json_schema
from fairast_jobs.jobfile.steps import STEPS
from fairast_scale.schema.spec import Spec
from fairast_scale.source import SourceOptions
from fairast_scale.synthetic import lending_table
from tests.jobs.support import EXAMPLES, SCAN, days_ago, decisions, run, save, write_job
from tests.support import fairast, fairast_json

WINDOW = {"column": "day", "period": "last 30 days"}


@pytest.mark.parametrize(
    ("scan", "keys", "words"),
    [
        ({"protcted": ["sex"]}, {}, ["scan[1]:", "'protcted'", "Did you mean 'protected'?"]),
        ({"audit": {"decison": "a"}}, {}, ["scan[1].audit:", "Did you mean 'decision'?"]),
        ({"limits": {"impact_ratio": {"mim": 1}}}, {}, ["scan[1].limits.impact_ratio:", "Did you mean 'min'?"]),
        ({"limits": {"impact_raito": {"min": 1}}}, {}, ["limits.impact_raito:", "Did you mean 'impact_ratio'?"]),
        ({"window": {**WINDOW, "lagg": "1 day"}}, {}, ["scan[1].window:", "Did you mean 'lag'?"]),
        ({"for_each": {"column": "m", "overrides": {"a": {"lable": "y"}}}}, {}, ["overrides.a:", "mean 'label'?"]),
        ({"source": {"kind": "synthetic", "row": 5}}, {}, ["scan[1].source:", "Did you mean 'rows'?"]),
        ({"steps": ["adit"]}, {}, ["scan 'loans':", "Did you mean 'audit'?"]),
        ({"recommend": {"measure": "SP", "algorithm": "ROK"}, "label": "y"}, {}, ["recommend:", "mean 'ROC'?"]),
        ({}, {"defaults": {"lable": "y"}}, ["defaults:", "Did you mean 'label'?"]),
        ({}, {"scedule": {}}, ["Did you mean 'schedule'?"]),
        ({}, {"schedule": {"timezone": "Europe/Berln"}}, ["schedule:", "Did you mean 'Europe/Berlin'?"]),
        ({}, {"schedule": {"cron": "0 25 * * *"}}, ["schedule:", "hour"]),
        ({}, {"schedule": {"cron": "0 0 6 * * *"}}, ["seconds"]),
        ({}, {"notify": {"webhooks": [{"url": "x", "fromat": "teams"}]}}, ["webhooks[1]:", "Did you mean 'format'?"]),
        ({"name": None}, {}, ["scan[1]:", "'name' is required"]),
        ({"name": "../up"}, {}, ["scan[1].name:", "letters and digits"]),
        ({"source": None}, {}, ["'source' is required"]),
        ({"audit": None, "limits": None}, {}, ["nothing to run"]),
        ({"steps": ["profile", "audit"]}, {}, ["profile:", "'label'"]),
        ({"audit": {"decision": "a", "search": "no"}}, {}, ["scan[1].audit.search:", "boolean"]),
        ({"audit": {"decision": "a", "lower_is_better": True}}, {}, ["`lower_is_better`", "`score`"]),
        ({"window": {**WINDOW, "period": "fortnight"}}, {}, ["window:", "last 30 days"]),
        ({"window": {**WINDOW, "period": "last 0 days"}}, {}, ["window:", "last 30 days"]),
        ({"window": {**WINDOW, "period": "last 9999 years"}}, {}, ["window:", "year 1"]),
        ({"limits": {"impact_ratio": 0.8}}, {}, ["limits.impact_ratio:", "table"]),
        ({"limits": {"impact_ratio": {}}}, {}, ["'min', 'max' or 'drift'"]),
        ({"limits": {"impact_ratio": {"min": 2, "max": 1}}}, {}, ["No value can pass"]),
        ({"limits": {"impact_ratio": {"min": float("nan")}}}, {}, ["finite"]),
        ({"limits": {"indfair": {"min": 0.5}}}, {}, ["'individual'"]),
        ({"limits": {"selection_rate": {"drift": "previous"}}}, {}, ["Give the scan a window"]),
        ({"limits": {"relative_gap": {"min": -0.05}}}, {}, ["'amount', which this scan does not audit"]),
        ({"limits": {"odds_ratio": {"min": 0.8}}}, {}, ["'decision with control'"]),
        ({"audit": {"amount": "pay"}}, {}, ["limits.impact_ratio:", "'decision'"]),
        ({"timeout": "soon"}, {}, ["timeout", "30 minutes"]),
        ({"limits": {"rows": {"drift": 1}}}, {}, ["'change'"]),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(tmp_path, scan, keys, words):
    path = write_job(tmp_path, scan, **keys)
    with pytest.raises(InputError) as caught:
        load_job(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert all(word in str(caught.value) for word in words), caught.value


def test_a_typo_in_the_last_scan_exits_2_before_the_first_starts(tmp_path):
    save(tmp_path, decisions())
    path = write_job(tmp_path, {}, {"name": "second", "protcted": "sex"}, output={"reports": "reports"})
    assert "scan[2]: There is no key 'protcted'" in fairast("run", path, expect=2).stderr
    assert sorted(os.listdir(tmp_path)) == ["job.toml", "log.parquet"]


def test_every_option_of_the_command_line_is_a_key():
    definitions = json_schema()["$defs"]
    assert {*Spec.declared(), *SourceOptions.declared()} <= definitions["ScanSection"]["properties"].keys()
    for name, step in STEPS.items():
        assert definitions[f"{name.title()}Step"]["properties"].keys() == step.options.declared().keys()


def test_the_published_schema_is_current_and_accepts_the_examples():
    published = json.loads((EXAMPLES.parent / "job.schema.json").read_text())
    assert published == json_schema(), "run: fairast schema > jobs/job.schema.json"
    for path in EXAMPLES.glob("*.toml"):
        jsonschema.validate(tomllib.loads(path.read_text()), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"scan": [{**SCAN, "protcted": "sex"}]}, published)


def test_sections_merge_by_key_and_other_values_replace(tmp_path):
    defaults = {**SCAN, "window": WINDOW, "limits": {"impact_ratio": {"min": 0.8}, "rows": {"min": 9}}}
    del defaults["name"]
    own = {
        "name": "a",
        "protected": ["race"],
        "privileged": {"race": "W"},
        "audit": {"seed": 3},
        "window": {"lag": "2 days"},
        "limits": {"rows": False, "disparities": {"max": 0}},
    }
    path = tmp_path / "job.toml"
    path.write_text(tomlkit.dumps({"defaults": defaults, "scan": [own, {"name": "b", "window": False}]}))
    first, second = load_job(path).scans
    assert first.steps == {"audit": {"decision": "approved", "search": False, "seed": 3}}
    assert first.spec.privileged == ({"race": "W"},)
    assert str(first.window.as_of(date(2026, 2, 2))) == "2026-01-01 to 2026-01-30"
    assert [each.name for each in first.limits] == ["impact_ratio", "disparities"]
    assert second.window is None
    assert [each.name for each in second.limits] == ["impact_ratio", "rows"]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = write_job(tmp_path)
    before = load_job(path).settings()
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_job(path).settings() == before


def test_placeholders_and_relative_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "p@ss/w:rd")
    (tmp_path / "token").write_text("from/a file\n")

    def reveal(written):
        return LocationTemplate(written, tmp_path).reveal()

    assert reveal("postgresql://me:${WORD}@db/x") == "postgresql://me:p%40ss%2Fw%3Ard@db/x"
    assert reveal("postgresql://me:${file:./token}@db/x") == "postgresql://me:from%2Fa%20file@db/x"
    assert reveal("s3://bucket/${WORD}") == "s3://bucket/p@ss/w:rd"
    assert reveal("data/*.csv") == f"{tmp_path}/data/*.csv"
    assert reveal("sqlite:///a.db") == f"sqlite:///{tmp_path}/a.db"
    assert reveal("sqlite:////srv/a.db") == "sqlite:////srv/a.db"
    assert (
        str(LocationTemplate("mysql://me:a@b@db/x?password=c&ssl=1", tmp_path))
        == "mysql://me:***@db/x?password=***&ssl=1"
    )
    assert str(LocationTemplate("mysql://me:${WORD}@db/x", tmp_path)) == "mysql://me:${WORD}@db/x"


RELABEL = {"label": "approved", "individual": {"relabel": "o.csv"}}


@pytest.mark.parametrize(
    ("scans", "keys", "words"),
    [
        ([RELABEL, {**RELABEL, "name": "b"}], {}, "individual.relabel of b and individual.relabel of loans"),
        ([{**RELABEL, "for_each": {"column": "model"}}], {}, "Each slice of loans would replace"),
        ([RELABEL], {"notify": {"metrics_file": "./o.csv"}}, "and notify.metrics_file"),
        ([{}], {"notify": {"metrics_file": "fairast-history.db"}}, "and the history"),
        ([{}], {"notify": {"metrics_file": "log.parquet"}}, "and the source of loans"),
    ],
)
def test_no_output_replaces_another_or_what_the_job_reads(tmp_path, scans, keys, words):
    save(tmp_path, decisions())
    with pytest.raises(InputError, match=words):
        cli(["run", str(write_job(tmp_path, *scans, **keys))], standalone_mode=False)
    assert sorted(os.listdir(tmp_path)) == ["job.toml", "log.parquet"]


@pytest.mark.parametrize("other", ["--csv", "--html"])
def test_two_outputs_of_a_command_cannot_share_a_path(tmp_path, monkeypatch, other):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, decisions())
    command = "individual log.parquet --label approved --favorable yes --protected sex --relabel o.csv"
    with pytest.raises(InputError, match="a path of its own"):
        cli([*command.split(), other, "./o.csv"], standalone_mode=False)


def test_a_job_saves_and_uses_models_beside_its_file(tmp_path):
    save(tmp_path, lending_table(2000, decisions=True))
    roles = {"label": "repaid", "exclude": ["score", "approved"], "audit": None, "limits": None}
    fit = {**roles, "recommend": {"measure": "SP", "algorithm": "Rew", "model": "logistic", "save": "model.json"}}
    (scan,) = run(write_job(tmp_path, {**fit, "limits": {"best_auc": {"min": 0.6}}}))["scans"]
    assert (scan["status"], scan["error"]) == ("passed", None)
    watch = write_job(tmp_path, {"audit": {"using": "model.json", "search": False}})
    assert cli(["run", str(watch), "--check"], standalone_mode=False) == 0
    (scan,) = run(watch)["scans"]
    assert scan["error"] is None
    (step,) = scan["steps"]
    rows = lending_table(2000, decisions=True).to_pandas()
    approved = fs.load_model(tmp_path / "model.json").predict(rows) == "yes"
    rates = {each["group"]: each["value"] for each in step["readings"] if each["measure"] == "selection_rate"}
    assert rates["sex=F"] == pytest.approx(approved[rows.sex == "F"].mean())
    with pytest.raises(InputError, match="income"):
        save(tmp_path, lending_table(200, decisions=True).drop_columns("income"))
        cli(["run", str(watch), "--check"], standalone_mode=False)


def test_a_secret_that_is_not_set_exits_2(tmp_path):
    path = write_job(tmp_path, notify={"webhooks": ["${NO_SUCH_HOOK}"]})
    assert "NO_SUCH_HOOK is not set" in fairast("run", path, expect=2).stderr


def test_the_demo_runs_from_any_folder(tmp_path):
    (tmp_path / "jobs").mkdir()
    record = fairast_json("run", shutil.copy(EXAMPLES / "demo.toml", tmp_path / "jobs"), cwd=tmp_path)
    assert record["status"] == "passed"
    assert os.listdir(tmp_path) == ["jobs"]
    assert len(list(tmp_path.glob("jobs/reports/demo/*-run1/lending/*"))) == 4


def test_the_review_example_runs_every_step(tmp_path):
    (scan,) = run(shutil.copy(EXAMPLES / "review.toml", tmp_path))["scans"]
    assert (scan["status"], scan["error"]) == ("passed", None)
    assert [each["step"] for each in scan["steps"]] == ["audit", "individual", "profile", "recommend"]
    assert len(scan["checks"]) == 2
    assert len(scan["reports"]) == 12


_KEYS = st.sampled_from(
    [*ScanSection.model_fields, "decision", "by", "min", "max", "drift", "column", "period", "rows"]
)
_WORDS = ["sex", "approved", "day", "model", "yes", "audit", "profile", "previous", "last 3 days", "", "'", "${", "\0"]
_VALUES = st.recursive(
    st.sampled_from([*_WORDS, True, False, 0, -1, 2**62, 0.5, float("inf"), date(2026, 1, 1)]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=2),
    max_leaves=3,
)
_SECTIONS = {
    ("scan", 0): list(ScanSection.model_fields),
    ("scan", 0, "audit"): list(STEPS["audit"].options.declared()),
    ("scan", 0, "window"): ["column", "period", "lag"],
    ("scan", 0, "for_each"): ["column", "ignore", "overrides"],
    ("scan", 0, "limits", "impact_ratio"): ["min", "max", "drift", "change", "significance"],
    ("schedule",): ["cron", "timezone", "missed"],
    # No address is ever generated, so nothing here can open a connection.
    (): ["name", "workers", "defaults", "scan", "output"],
}
_EDITS = st.sampled_from([(place, key) for place, keys in _SECTIONS.items() for key in keys])


@settings(max_examples=250)
@given(edit=_EDITS, value=st.sampled_from(_WORDS) | _VALUES, women=st.integers(30, 50))
def test_any_job_file_gives_a_right_answer_or_a_clear_error(tmp_path_factory, edit, value, women):
    folder = tmp_path_factory.mktemp("generated")
    save(folder, decisions(women, day=days_ago(2), model="a"))
    scan = json.loads(json.dumps({**SCAN, "window": WINDOW, "for_each": {"column": "model"}}))
    section = keys = {"schedule": {}, "scan": [scan]}
    for step in edit[0]:
        section = section[step]
    section[edit[1]] = value
    (folder / "job.toml").write_text(tomlkit.dumps(keys))
    try:
        code = cli(["run", str(folder / "job.toml"), "--check"], standalone_mode=False)
    except InputError as error:
        assert "job.toml" in str(error)
        assert "Error: " not in str(error).replace("Binder Error: ", "").replace("Conversion Error: ", "")
        return
    record = run(folder / "job.toml")
    for each in record["scans"]:
        # Only an error that nobody foresaw is shown with the name of its class.
        assert "Error: " not in (each["error"] or "").replace("Conversion Error: ", "")
    if edit[1] in ("name", "workers", "cron", "missed", "timezone", "seed", "search_rows", "threshold"):
        assert (code, record["status"]) == (0, "breached" if women < 40 else "passed")
