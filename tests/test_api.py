"""The Python API explains itself to people, editors and type checkers."""

import inspect
import subprocess
import sys

import pytest

import fairast_scale as fs
from docs.reference import GENERATED
from fairast_connectors.runtime.wording import for_caller, naming_flags
from fairast_scale.synthetic import lending_table
from tests.support import ROOT


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_generated_files_are_current(path):
    assert path.read_text() == GENERATED[path](), "Run `python -m docs.reference`."


@pytest.mark.parametrize("name", fs.EXPORTS["fairast_scale.api"])
def test_every_parameter_is_named_typed_and_described(name):
    function = getattr(fs, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty
        assert f"\n{parameter.name} : " in function.__doc__
    assert "\nReturns\n" in function.__doc__ and ">>> " in function.__doc__


def test_a_type_checker_rejects_a_mistyped_keyword_and_knows_the_result(tmp_path):
    (program := tmp_path / "program.py").write_text(
        "import fairast_scale as fs\n"
        "spec = fs.Spec(protected='sex')\n"
        "verdict: str = fs.audit('t.csv', spec, decision='x', by='region').verdict\n"
        "fs.audit('t.csv', spec, desicion='x')\n"
        "fs.audit('t.csv', spec, cutoff='high')\n"
    )
    # Only the stub is followed, which spares checking every library.
    (settings := tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = skip\nfollow_imports_for_stubs = true\n"
        "[mypy-fairast_scale]\nfollow_imports = silent\n"
    )
    command = [sys.executable, "-m", "mypy", "--config-file", settings, "--cache-dir", tmp_path / "cache", program]
    errors = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert [line.split(":")[1] for line in errors if ": error:" in line] == ["4", "5"], errors
    assert 'Unexpected keyword argument "desicion"' in errors[0]


def test_errors_name_keywords_in_python_and_flags_on_the_command_line():
    with pytest.raises(fs.InputError) as caught:
        fs.audit(lending_table(50), fs.Spec(protected="sex"), decision="repaid", lower_is_better=True)
    assert "`lower_is_better`" in str(caught.value) and "--" not in str(caught.value)
    with naming_flags():
        assert "--lower-is-better" in str(caught.value)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Pass --missing 'age=999'.", "Pass `missing='age=999'`."),
        ("Try --bins age=25,40. Or --no-search.", "Try `bins='age=25,40'`. Or `search=False`."),
        ("Use --exclude zip.", "Use `exclude='zip'`."),
        ("Pass --cutoff 0.5, or drop --score instead.", "Pass `cutoff=0.5`, or drop `score` instead."),
        ("It holds '--x'. Run `fairast run --check`.", "It holds '--x'. Run `fairast run --check`."),
    ],
)
def test_flags_become_keywords_and_quoted_text_stays(written, shown):
    assert for_caller(written) == shown
