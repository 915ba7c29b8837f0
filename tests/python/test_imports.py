"""Files do not import each other in circles, so each can be read with only those before it."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CRATES = sorted(source.parent.name for source in ROOT.glob("crates/*/src"))


def circle(imports):
    """Some files that import each other, or None."""
    try:
        graphlib.TopologicalSorter({file: others - {file} for file, others in imports.items()}).prepare()
    except graphlib.CycleError as error:
        return error.args[1]


def use_paths(tree):
    """`a::{b, c::d}` as `a::b` and `a::c::d`."""
    while braces := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        paths = ",".join(braces[1] + name.strip() for name in braces[2].split(",") if name.strip())
        tree = tree[: braces.start()] + paths + tree[braces.end() :]
    return [tuple(path.split(" as ")[0].strip().split("::")) for path in tree.split(",")]


def rust_imports(source):
    """For each module under `source`, those that define what it names. Passing a name on is not using it."""
    uses, bodies = {}, {}
    for file in source.rglob("*.rs"):
        module = tuple(part for part in file.relative_to(source).with_suffix("").parts if part not in ("lib", "mod"))
        code = re.sub(r"//.*", "", file.read_text(encoding="utf-8").split("#[cfg(test)]\nmod tests")[0])
        code = re.sub(r"#\[cfg\(test\)\]\n[\w:]+!\([^)]*\);", "", code)
        uses[module] = [path for tree in re.findall(r"\buse ([\w:{},*\s]+);", code) for path in use_paths(tree)]
        bodies[module] = re.sub(r"\b(use [\w:{},*\s]+|mod \w+);", "", code)

    def definer(module, path):
        first, rest = path[0], path[1:]
        inner = {"crate": (), "super": module[:-1], "self": module}.get(first, (*module, first))
        if inner in uses:
            return (definer(inner, rest) or inner) if rest else inner
        passed_on = [own for own in uses[module] if own[-1] == first and len(own) > 1]
        return definer(module, passed_on[0]) if passed_on else None

    imports = {}
    for module, body in bodies.items():
        paths = [path for path in uses[module] if re.search(rf"\b{re.escape(path[-1])}\b", body)]
        paths += [tuple(path.split("::")) for path in re.findall(r"(?<![\w:])[a-z_]+(?:::\w+)+", body)]
        imports[module] = {definer(module, path) for path in paths} - {None}
    return imports


def python_imports(package):
    """For each module of `package`, those that it imports anywhere, even inside a function or only for types."""
    files = {".".join(file.relative_to(package.parent).with_suffix("").parts): file for file in package.rglob("*.py")}
    imports = {}
    for module, file in files.items():
        names = set()
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                for name in (f"{node.module}.{alias.name}" for alias in node.names):
                    names.add(name if name in files or name.endswith("._engine") else node.module)
        imports[module] = {name if name in files else f"{name}.__init__" for name in names} & files.keys()
    return imports


@pytest.mark.parametrize("crate", CRATES)
def test_rust_files_form_no_circle(crate):
    imports = rust_imports(ROOT / "crates" / crate / "src")
    assert any(imports.values()) and circle(imports) is None


def test_python_files_form_no_circle():
    imports = python_imports(ROOT / "python/burnprobe")
    assert any(imports.values()) and circle(imports) is None


def test_a_circle_is_found_through_names_that_are_passed_on(tmp_path):
    (tmp_path / "lib.rs").write_text("mod a;\nmod b;\npub use a::A;\npub use b::{B, C};")
    (tmp_path / "a.rs").write_text("use crate::{B, C};\npub struct A(B);")
    (tmp_path / "b.rs").write_text("pub struct B;")
    assert circle(rust_imports(tmp_path)) is None
    (tmp_path / "b.rs").write_text("pub struct B(crate::A);")
    assert set(circle(rust_imports(tmp_path))) == {("a",), ("b",)}
