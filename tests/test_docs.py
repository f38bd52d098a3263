"""The manual's `sh` and `python` blocks run, in order, in a folder that holds only the demo's tables."""

import os
import re
import subprocess
import sys

import pytest
from pyarrow import csv, parquet

from fairast_scale.analyses.catalogue import grid
from fairast_scale.synthetic import DEMO_TABLES
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [each for each in PAGES if BLOCK.search(each.read_text())], ids=lambda page: page.name)
def test_the_commands_run(page, tmp_path):
    for name, make in DEMO_TABLES.items():
        (parquet.write_table if name.endswith(".parquet") else csv.write_csv)(make(), tmp_path / name)
    environment = {**os.environ, "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    for language, code in BLOCK.findall(page.read_text()):
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_table_of_algorithms_is_the_catalogue():
    text = (ROOT / "docs" / "algorithms.md").read_text()
    assert [row[0] for row in grid().rows if f"| {' | '.join(row)} |".replace("*", "\\*") not in text] == []
