import json
import subprocess
import sys
from contextlib import suppress

from fairast_connectors.runtime.errors import InputError
from fairast_jobs.history.store import open_history
from fairast_jobs.jobfile.load import load_job
from tests.jobs.support import decisions, run, save, write_job
from tests.support import ROOT


def test_kill_9_at_every_step_of_a_first_run(tmp_path, hook):
    (template := tmp_path / "template").mkdir()
    save(template, decisions(30))
    (template / "hook").write_text(hook.url)
    write_job(template, output={"reports": "reports"}, notify={"webhooks": ["${file:hook}"]})
    subprocess.run([sys.executable, "-m", "tests.jobs.crash", template], cwd=ROOT, check=True, timeout=300)

    seen = set()
    for folder in tmp_path.glob("step-*"):
        recorded = []
        with suppress(InputError), open_history(load_job(folder / "job.toml").history) as store:
            store.mark_dead_runs()
            recorded = [store.run(each["id"]) for each in store.runs(None, 9)]
        status = recorded[0]["status"] if recorded else None
        seen.add(status)
        for report in folder.glob("reports/**/audit.*"):
            text = report.read_text()
            assert json.loads(text)["rows"] == 200 if report.suffix == ".json" else text.rstrip().endswith("</html>")

        delivered = bool(recorded) and any(each["delivered_at"] for each in recorded[0]["deliveries"])
        hook.accepted.clear()
        assert run(folder / "job.toml")["status"] == "breached"
        expected = ["failure", "breach", "recovery"] if status == "interrupted" else [] if delivered else ["breach"]
        assert hook.kinds() == expected, folder.name
    assert seen == {None, "interrupted", "breached"}
