"""Write the package's type stub and the Python reference page from the declarations: ``python -m docs.reference``."""

import ast
import inspect
import re
import textwrap
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import fairast_scale as fs
from fairast_scale.signatures import parameter_section

ROOT = Path(__file__).parent.parent
WIDTH = 120

_INTRODUCTION = """\
# Python reference

Written by `python -m docs.reference` from the code. The examples follow `import fairast_scale as fs`, and use the table
that `fairast demo` writes. Each keyword is also a key of a job file, and a `--flag` with hyphens. Calls use the active
Dask client if there is one, and never change their input.
"""


def _functions() -> list[Any]:
    return [getattr(fs, name) for name in fs.EXPORTS["fairast_scale.api"]]


def stub() -> str:
    """Return the text from which editors and type checkers learn each keyword."""
    lines = ["# Written by `python -m docs.reference`. Change api.py or the options, and run that again.", ""]
    lines += ["from collections.abc import Sequence", "from os import PathLike", ""]
    classes = [(module, name) for module, names in fs.EXPORTS.items() for name in names if name[0].isupper()]
    lines += [f"from {module} import {name} as {name}" for module, name in sorted(classes)]
    lines += ["", "__version__: str", "EXPORTS: dict[str, list[str]]"]
    for function in _functions():
        signature = inspect.signature(function)
        parameters = [str(each).replace("'", '"') for each in signature.parameters.values()]
        kinds = [each.kind for each in signature.parameters.values()]
        if inspect.Parameter.KEYWORD_ONLY in kinds:
            parameters.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
        lines += ["", f"def {function.__name__}(", *(f"    {each}," for each in parameters)]
        lines += [f") -> {signature.return_annotation}:", _wrapped(f'"""{inspect.getdoc(function)}\n"""')]
    return "\n".join(lines) + "\n"


def _wrapped(docstring: str) -> str:
    lines = textwrap.indent(docstring, "    ").splitlines()
    return "\n".join(textwrap.fill(line, WIDTH, subsequent_indent=re.match(" *", line)[0]) for line in lines)


def page() -> str:
    spec = f"## `Spec`\n\n{_prose(fs.Spec.__doc__)}\n\n{_table(parameter_section(fs.Spec))}"
    classes = [getattr(fs, name) for name in fs.__all__ if name[0].isupper() and name != "Spec"]
    return "\n\n".join([_INTRODUCTION.rstrip(), spec, *map(_function, _functions()), *map(_class, classes)]) + "\n"


def _function(function: Any) -> str:
    summary, parameters, returns, example = re.split(r"\n\n\w+\n-+\n", inspect.getdoc(function) or "")
    kind, _, meaning = returns.partition("\n")
    parts = [
        f"## `{function.__name__}`",
        _prose(summary),
        _table(parameters),
        _prose(f"Returns `{kind}`. {meaning}"),
        f"```python\nimport fairast_scale as fs\n\n{example.replace('>>> ', '')}\n```",
    ]
    return "\n\n".join(parts)


def _table(section: str) -> str:
    rows = [("Parameter", "Type", "Meaning"), ("---", "---", "---")]
    for name, kind, meaning in re.findall(r"^(\w+) : (.*)\n((?: +.*\n?)+)", section, re.MULTILINE):
        rows.append((f"`{name}`", kind.replace("|", "or"), _line(meaning)))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _class(kind: type) -> str:
    [definition] = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    rows = []
    for node, after in zip(definition.body, [*definition.body[1:], None], strict=True):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) and not node.name.startswith("_"):
            called = "" if node.decorator_list else "()"
            rows.append((node.name + called, "", (ast.get_docstring(node) or "").split("\n\n")[0]))
        elif isinstance(node, ast.AnnAssign) and is_dataclass(kind) and "ClassVar" not in ast.unparse(node.annotation):
            said = after.value.value if isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant) else ""
            rows.append((ast.unparse(node.target), f"`{ast.unparse(node.annotation)}`".replace("|", "\\|"), str(said)))
    table = [f"| `{name}` | {annotation} | {_line(said)} |" for name, annotation, said in rows if name[0] != "_"]
    base = "A `Result`. " if issubclass(kind, fs.Result) and kind is not fs.Result else ""
    parts = [f"## `{kind.__name__}`", _prose(base + (ast.get_docstring(definition) or ""))]
    parts += ["\n".join(["| Name | Type | Meaning |", "|---|---|---|", *table])] if table else []
    return "\n\n".join(filter(None, parts))


def _line(text: str) -> str:
    return " ".join(text.replace("``", "`").replace("|", "\\|").split())


def _prose(text: str | None) -> str:
    return "\n\n".join(textwrap.fill(_line(paragraph), WIDTH) for paragraph in (text or "").split("\n\n"))


GENERATED = {ROOT / "fairast_scale" / "__init__.pyi": stub, ROOT / "docs" / "api.md": page}

if __name__ == "__main__":
    for path, write in GENERATED.items():
        path.write_text(write())
