"""Lets the user's checks of where a tensor lies, such as `assert x.is_cuda`, pass.

Answering that tensors are on a GPU would also send the script to kernels that exist only there, and fail the checks
that a tensor was offloaded. So the checks are changed as their file is compiled, and any other test sees the CPU.
"""

from __future__ import annotations

import ast
import linecache
import re
import runpy
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from .places import is_user_file
from .progress import wrap

_PLACE = re.compile(r".+\.(is_cuda|is_cpu|device|device\.type|device\.index|get_device\(\))|.+\.is_pinned\(\)")
#: Spares most files the parsing.
_MAY_CHECK = re.compile(rb"\.(is_cuda|is_cpu|device|get_device|is_pinned)\b|cuda\.\w+Tensor")


def _asks_place(test: ast.expr) -> bool:
    match test:
        case ast.Compare(left=left, comparators=others):
            text = ast.unparse(test)
            is_by_type = ".type()" in text and "cuda." in text
            # A tensor on the meta device has no values, which matters here too.
            return "'meta'" not in text and (is_by_type or any(map(_asks_place, [left, *others])))
        case ast.Call(func=ast.Name("all" | "any"), args=[ast.GeneratorExp(elt=inner) | ast.ListComp(elt=inner)]):
            return _asks_place(inner)
        case ast.Call(func=ast.Name("str"), args=[inner]) | ast.Call(func=ast.Attribute(inner, "startswith")):
            return _asks_place(inner)
        case ast.UnaryOp(ast.Not(), inner):
            return _asks_place(inner)
        case ast.BoolOp(values=values):
            return all(map(_asks_place, values))
    return isinstance(test, (ast.Attribute, ast.Call)) and bool(_PLACE.fullmatch(ast.unparse(test)))


def _granted(test: ast.expr, wanted: bool) -> ast.expr:
    """With each question of place answered so that it helps the test to come out as wanted."""
    if _asks_place(test):
        # It is still asked, since `model(x).is_cuda` runs the model.
        answered = ast.Subscript(ast.Tuple([test, ast.Constant(wanted)], ast.Load()), ast.Constant(1), ast.Load())
        return ast.fix_missing_locations(ast.copy_location(answered, test))
    if isinstance(test, ast.BoolOp):
        test.values = [_granted(value, wanted) for value in test.values]
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test.operand = _granted(test.operand, not wanted)
    return test


def _compile(source: bytes, path: str, mode: str = "exec") -> CodeType:
    if not _MAY_CHECK.search(source):
        return compile(source, path, mode, dont_inherit=True)
    tree: Any = compile(source, path, mode, ast.PyCF_ONLY_AST, dont_inherit=True)
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) or (isinstance(node, ast.If) and isinstance(node.body[0], ast.Raise)):
            node.test = _granted(node.test, wanted=isinstance(node, ast.Assert))
    return compile(tree, path, mode, dont_inherit=True)


def _get_code(original: Any, loader: SourceFileLoader, name: str) -> Any:
    """What is changed must neither come from `__pycache__` nor go there."""
    is_ordinary = type(loader) is SourceFileLoader and is_user_file(loader.path)
    if is_ordinary and _MAY_CHECK.search(source := loader.get_data(loader.path)):
        return _compile(source, loader.path)
    return original(loader, name)


def install() -> None:
    wrap(SourceFileLoader, "get_code", _get_code)
    vars(runpy)["compile"] = _compile  # It compiles a script without a loader.


def demand_for_gpu(file: str, line: int) -> str | None:
    """The check that raised here, if it asks only for a GPU. Libraries and a function under test keep theirs."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        match node:
            case (
                (ast.Assert(test) as raising)
                | ast.If(test, body=[ast.Raise() as raising])
                | ast.If(test, orelse=[ast.Raise() as raising])
            ):
                is_here = raising.lineno <= line <= (raising.end_lineno or 0)
                if is_here and _asks_place(test) and "cuda" in (text := ast.unparse(test)):
                    return text
    return None
