import json
import math
import os

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fairast_connectors.runtime.errors import InputError
from fairast_jobs.notify import http
from fairast_jobs.notify.webhook import payload
from tests.jobs.support import DAY, alerts, decisions, run, save, statuses, write_job
from tests.support import fairast, free_port

BY_MODEL = {"for_each": {"column": "model"}}
BUSY = (503, {"Retry-After": "0"})


def test_each_slice_is_announced_once_when_it_breaches_vanishes_or_recovers(tmp_path, hook):
    path = write_job(tmp_path, BY_MODEL, notify={"webhooks": [hook.url]})

    def after(**women):
        save(tmp_path, *(decisions(count, model=model) for model, count in women.items()))
        return alerts(run(path))

    assert after(a=50, b=50) == []
    assert after(a=30, b=50) == [("breach", "model=a", "impact_ratio")]
    assert after(a=20, b=30) == [("breach", "model=b", "impact_ratio")]
    assert after(b=50) == [("missing", "model=a", "data"), ("recovery", "model=b", "impact_ratio")]
    assert after(b=50) == []
    assert after(a=30, b=50) == [("recovery", "model=a", "data")]
    assert after(a=50, b=50) == [("recovery", "model=a", "impact_ratio")]
    assert [len(message["alerts"]) for message in hook.accepted] == [1, 1, 2, 1, 1]


@pytest.mark.parametrize(("scan", "place"), [({}, "loans"), (BY_MODEL, "model=a")])
def test_a_failure_neither_ends_a_breach_nor_repeats_it(tmp_path, scan, place):
    path = write_job(tmp_path, scan)
    save(tmp_path, decisions(30, model="a"))
    assert alerts(run(path)) == [("breach", place, "impact_ratio")]
    (tmp_path / "log.parquet").unlink()
    assert [alerts(run(path)) for _ in range(2)] == [[("failure", "loans", "scan")], []]
    save(tmp_path, decisions(30, model="a"))
    assert alerts(run(path)) == [("recovery", "loans", "scan")]


def test_what_leaves_the_job_file_lapses_without_a_recovery(tmp_path):
    save(tmp_path, decisions(30, model="a"), decisions(model="b"))
    run(write_job(tmp_path, BY_MODEL))
    save(tmp_path, decisions(30, model="a"))
    assert statuses(run(write_job(tmp_path, BY_MODEL)))["model=b"] == "missing"
    record = run(write_job(tmp_path, {"for_each": {"column": "model", "ignore": ["b"]}, "limits": None}))
    assert (record["status"], alerts(record)) == ("passed", [])
    assert len(alerts(run(write_job(tmp_path, BY_MODEL)))) == 2


def test_a_rerun_of_the_past_tells_nobody(tmp_path, hook):
    save(tmp_path, decisions(30))
    path = write_job(tmp_path, notify={"webhooks": [hook.url], "pushgateway": hook.url})
    assert f"as of {DAY}: breached" in fairast("run", path, "--as-of", DAY, expect=3).stdout
    assert hook.requests == []
    assert alerts(run(path)) == [("breach", "loans", "impact_ratio")]


def test_a_busy_webhook_is_tried_again(tmp_path, hook):
    save(tmp_path, decisions(30))
    hook.replies += [(429, {"Retry-After": "0"}), (500, {})]
    run(write_job(tmp_path, notify={"webhooks": [hook.url]}))
    assert (len(hook.requests), hook.kinds()) == (3, ["breach"])


TEAMS = "Webhook message delivery failed with error: "


@pytest.mark.parametrize(
    ("body", "attempts", "delivered"),
    [
        (TEAMS + "Microsoft Teams endpoint returned HTTP error 429 with ContextId 1", 2, True),
        (TEAMS + "Error contacting Microsoft Teams endpoint", 2, True),
        (TEAMS + "Microsoft Teams endpoint returned HTTP error 413 with ContextId 1", 1, False),
        ('{"ok": false, "error": "ratelimited"}', 2, True),
        ("1", 1, True),
    ],
)
def test_a_failure_in_the_body_of_a_200_is_no_delivery(tmp_path, hook, body, attempts, delivered):
    save(tmp_path, decisions(30))
    hook.replies += [(200, {"Retry-After": "0"}, body)]
    (delivery,) = run(write_job(tmp_path, notify={"webhooks": [{"url": hook.url, "format": "teams"}]}))["deliveries"]
    assert (len(hook.requests), delivery["delivered_at"] is not None) == (attempts, delivered)


@pytest.mark.parametrize("replies", [[BUSY] * http.ATTEMPTS, [(404, {})], [(302, {"Location": "/login"})]])
def test_a_failed_delivery_is_recorded_and_made_up_for_in_order(tmp_path, hook, replies):
    path = write_job(tmp_path, notify={"webhooks": [hook.url]})
    save(tmp_path, decisions(30))
    hook.replies += replies
    record = run(path)
    assert (record["status"], len(hook.requests)) == ("breached", len(replies))
    assert f"HTTP {replies[0][0]}" in record["deliveries"][0]["error"]
    save(tmp_path, decisions())
    for _ in range(2):
        run(path)
    assert hook.kinds() == ["breach", "recovery"]


def test_failures_are_visible_and_no_secret_is(tmp_path, hook, monkeypatch):
    monkeypatch.setenv("PASSWORD", "from the/environment")
    closed = f"127.0.0.1:{free_port()}"
    scans = [
        {"name": "a", "source": f"postgresql://me:${{PASSWORD}}@{closed}/x", "table": "t"},
        {"name": "b", "source": f"postgresql://me:written-in@{closed}/x?sslpassword=in-the-query", "table": "t"},
    ]
    hook.replies += [(403, {})]
    done = fairast("run", write_job(tmp_path, *scans, notify={"webhooks": [f"{hook.url}/hook-token"]}), expect=1)
    assert "Not delivered to webhook 1" in done.stdout
    assert "a delivery failed" in fairast("history", cwd=tmp_path).stdout
    shown = done.stdout + done.stderr + hook.requests[0].body + (tmp_path / "fairast-history.db").read_text("latin-1")
    assert not [word for word in ("environment", "written-in", "in-the-query", "hook-token") if word in shown]


@pytest.mark.parametrize(
    "address",
    [
        " postgresql://me:hunter2@{}/x",
        "'postgresql://me:hunter2@{}/x'",
        "jdbc:postgresql://{}/x?user=me&password=hunter2",
        "host={} user=me password=hunter2",
        "postgresql:/me:hunter2@{}/x",
    ],
)
def test_a_misspelled_address_leaves_its_password_nowhere(tmp_path, hook, address):
    address = address.format(f"127.0.0.1:{free_port()}")
    record = run(write_job(tmp_path, {"source": address, "table": "t"}, notify={"webhooks": [hook.url]}))
    assert record["status"] == "failed"
    with pytest.raises(InputError) as caught:
        run(write_job(tmp_path, output={"history": address}))
    shown = [record, caught.value, hook.accepted, os.listdir(tmp_path), (tmp_path / "fairast-history.db").read_bytes()]
    assert "hunter2" not in repr(shown)


def test_values_from_the_table_stay_text_in_slack_and_teams(tmp_path, hook):
    save(tmp_path, decisions(30, model="<!channel> & [pay](x)"))
    run(write_job(tmp_path, BY_MODEL, notify={"webhooks": [hook.url, {"url": hook.url, "format": "teams"}]}))
    slack, teams = hook.accepted
    assert "&lt;!channel&gt; &amp;" in slack["text"]
    assert slack["mrkdwn"] is False
    (attachment,) = teams["attachments"]
    assert (teams["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    (words,) = attachment["content"]["body"][1]["inlines"]
    assert words["type"] == "TextRun"
    assert words["text"].startswith("BREACH (loans [model=<!channel> & [pay](x)], run 1)")


def test_a_flood_of_alerts_fits_one_teams_message():
    flood = [{"run": at, "kind": "breach", "scan": "s", "slice": "", "message": "é" * at} for at in range(1000)]
    body = json.dumps(payload("teams", "job", flood))
    assert len(body) < 28_000
    assert "more alerts" in body
    assert "run 999" in body


def test_recoveries_do_not_crowd_breaches_out_of_a_message():
    kinds = ["breach"] * 3 + ["recovery"] * 2000
    body = payload(
        "slack", "job", [{"run": 1, "kind": kind, "scan": "s", "slice": "", "message": "m"} for kind in kinds]
    )
    assert body["text"].count("BREACH") == 3
    assert [each["kind"] for each in body["alerts"]] == kinds[:1000]


def samples(text):
    families = text_string_to_metric_families(text)
    return {(each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples}


def test_metrics_keep_the_time_of_the_last_success_through_a_failure(tmp_path, hook):
    gateway = hook.url.replace("//", "//me:pa%2Fss@")
    path = write_job(tmp_path, notify={"metrics_file": "job.prom", "pushgateway": gateway})
    save(tmp_path, decisions(30))
    success = run(path)["finished_at"].timestamp()
    first = samples((tmp_path / "job.prom").read_text())
    assert first["fairast_limit_breached", "", "impact_ratio", "job", "loans"] == 1
    assert math.isclose(first["fairast_measure", "", "impact_ratio", "job", "loans", "sex=F"], 0.6)
    (push,) = hook.requests
    assert (push.method, push.path, samples(push.body)) == ("PUT", "/metrics/job/fairast/fairast_job/job", first)
    assert push.headers["Authorization"] == "Basic bWU6cGEvc3M="

    (tmp_path / "log.parquet").unlink()
    hook.replies += [(400, {})]
    assert [each["channel"] for each in run(path)["deliveries"]] == ["pushgateway"]
    second = samples((tmp_path / "job.prom").read_text())
    assert second["fairast_last_success_timestamp_seconds", "job"] == success
    assert second["fairast_last_run_timestamp_seconds", "job"] > success
    assert second["fairast_scan_status", "", "failed", "job", "loans"] == 1
