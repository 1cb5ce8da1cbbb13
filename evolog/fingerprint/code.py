"""An objective's default tag: a digest of its code that is blind to comments and layout.

It covers the function, the user's own functions and classes that it names, and the top-level
assignments that it reads. It covers no run-time values, such as the contents of a data file.
"""

import ast
import copy
import hashlib
import inspect
import linecache
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from evolog.engine.objective import Objective

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1] / "_")[:-1],
    "<frozen",
)
_HOLDERS: dict[type, str] = {
    staticmethod: "__func__",
    classmethod: "__func__",
    property: "fget",
    cached_property: "func",
}
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def fingerprint(objective: object) -> str:
    """Twelve hex digits that change when the objective's code does."""
    texts = _Reader().read(objective)
    return hashlib.sha256("\0".join(texts).encode(errors="backslashreplace")).hexdigest()[:12]


class _Reader:
    def __init__(self) -> None:
        self._seen: dict[int, object] = {}
        self._modules: dict[str, ast.Module] = {}
        self._compiled: dict[str, set[str]] = {}

    def read(self, thing: Any) -> Iterator[str]:
        """The texts that say what a callable does."""
        if isinstance(thing, str):
            yield thing
        elif not self._is_new(thing):
            return
        elif isinstance(thing, partial):
            yield from self.read(thing.func)
            bound = [*enumerate(thing.args), *sorted(thing.keywords.items())]
            yield repr([(name, x) for name, x in bound if type(x) in (bool, int, float)])
        elif isinstance(thing, MethodType):
            yield from self.read(thing.__func__)
            yield from self.read(type(thing.__self__))
        elif isinstance(thing, Objective):
            for part in thing.identity():
                yield from self.read(part)
        elif hasattr(thing, "__wrapped__"):
            yield from self.read(thing.__wrapped__)
        elif isinstance(thing, FunctionType) and not in_library(thing):
            yield from self._function(thing)
        elif isinstance(thing, type):
            yield thing.__name__
            for cls in filter(_is_own_code, thing.__mro__):
                yield from self._class(cls)
        elif inspect.isroutine(thing):
            yield thing.__qualname__
        else:
            yield from self.read(type(thing))

    def _is_new(self, thing: object) -> bool:
        is_new = id(thing) not in self._seen
        self._seen[id(thing)] = thing
        return is_new

    def _class(self, cls: type) -> Iterator[str]:
        """Its methods and properties, and its attributes as they are written."""
        for member in vars(cls).values():
            function = getattr(member, _HOLDERS.get(type(member), ""), member)
            if not isinstance(function, type) and _is_own_code(function):
                yield from self.read(function)
        names = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        module = self._module(names.get("__file__") or "", names)
        for node in ast.walk(module):
            if isinstance(node, ast.ClassDef) and node.name == cls.__name__:
                for statement in node.body:
                    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                        yield from self._node(statement, module, names, {})

    def _function(self, function: FunctionType) -> Iterator[str]:
        code = function.__code__
        module = self._module(code.co_filename, function.__globals__)
        definition = _definition(module, code)
        if definition is None or self._was_edited(function):
            yield _bytecode(code)  # typed at a prompt, made by exec, or not what its file says
        if definition is None:
            return
        enclosed = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                enclosed[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                enclosed[name] = None
        yield from self._node(_bare(definition), module, function.__globals__, enclosed)

    def _node(
        self, node: ast.AST, module: ast.Module, names: dict[str, Any], enclosed: dict[str, Any]
    ) -> Iterator[str]:
        yield ast.unparse(node)
        for name, *attributes in _reads(node):
            value = enclosed.get(name, names.get(name))
            for attribute in attributes:
                value = vars(value).get(attribute) if isinstance(value, ModuleType) else value
            if _is_own_code(value):
                yield from self.read(value)
            elif name not in enclosed:
                for statement in filter(self._is_new, _assignments(module, name)):
                    yield from self._node(statement, module, names, {})

    def _module(self, file: str, names: dict[str, Any]) -> ast.Module:
        if file not in self._modules:
            linecache.checkcache(file)
            try:
                self._modules[file] = ast.parse("".join(linecache.getlines(file, names)))
            except (SyntaxError, ValueError):
                self._modules[file] = ast.Module([], [])
        return self._modules[file]

    def _was_edited(self, function: FunctionType) -> bool:
        """Whether its file has other code for it than was loaded."""
        code, file = function.__code__, function.__code__.co_filename
        if function.__globals__.get("__file__") != file:
            return False
        if file not in self._compiled:
            compiled = compile(self._modules[file], file, "exec", dont_inherit=True)
            self._compiled[file] = set(map(_bytecode, _nested(compiled)))
        return _bytecode(code) not in self._compiled[file]


def in_library(function: FunctionType) -> bool:
    """Whether a function is installed code, and not the user's own."""
    return function.__code__.co_filename.startswith(_LIBRARIES)


def _is_own_code(value: object) -> bool:
    if isinstance(value, type):
        file = getattr(sys.modules.get(value.__module__), "__file__", None)
        return not file.startswith(_LIBRARIES) if file else value.__module__ == "__main__"
    value = inspect.getattr_static(value, "__wrapped__", value)
    return isinstance(value, FunctionType) and not in_library(value)


def _definition(module: ast.Module, code: CodeType) -> _Definition | None:
    """The node that this code was compiled from. Several lambdas may share its line."""
    spots = [(line, column) for line, _, column, end in code.co_positions() if line and end]
    candidates = [
        node
        for node in ast.walk(module)
        if isinstance(node, _Definition)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
        == code.co_firstlineno
    ]
    holders = [
        node
        for node in candidates
        if all(
            (node.lineno, node.col_offset) <= s <= (node.end_lineno, node.end_col_offset)
            for s in spots
        )
    ]
    return next(reversed(holders or candidates), None)


def _bare(definition: _Definition) -> _Definition:
    """A copy without what can't change a result: its own name, docstrings and annotations."""
    definition = copy.deepcopy(definition)
    for node in ast.walk(definition):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
            node.body = node.body[1:] if ast.get_docstring(node) is not None else node.body
    if not isinstance(definition, ast.Lambda):
        definition.name = "_"
    return definition


def _reads(node: ast.AST) -> list[tuple[str, ...]]:
    """The outside names that a node uses, each with any attributes taken from it."""
    nodes = list(ast.walk(node))
    own = {n.arg for n in nodes if isinstance(n, ast.arg)}
    own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return sorted({path for path in map(_path, nodes) if path and path[0] not in own})


def _path(node: ast.AST) -> tuple[str, ...]:
    """The names in `a.b.c` or `a.b[0]`. Any other node has none."""
    if isinstance(node, ast.Attribute) and (start := _path(node.value)):
        return (*start, node.attr)
    if isinstance(node, ast.Subscript):
        return _path(node.value)
    return (node.id,) if isinstance(node, ast.Name) else ()


def _assignments(module: ast.Module, name: str) -> Iterator[ast.stmt]:
    """The top-level statements that set this name, or an item or attribute of it."""
    for statement in module.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign) and any(
            isinstance(getattr(n, "ctx", None), ast.Store) and _path(n)[:1] == (name,)
            for n in ast.walk(statement)
        ):
            yield statement


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _bytecode(code: CodeType) -> str:
    constants = [
        _bytecode(x)
        if isinstance(x, CodeType)
        else sorted(map(repr, x))
        if isinstance(x, frozenset)
        else x
        for x in code.co_consts
    ]
    return repr((code.co_code, code.co_names, constants))
