"""What a function's code is, and what it refers to. It is blind to comments and layout."""

import ast
import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple, TypeAlias, TypeGuard

from evolog.syntax import parse

Path: TypeAlias = tuple[Any, ...]
"""A name and the steps from it: `a.b["c"]` is `("a", "b", ("c",))`."""

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

COLLECTORS = frozenset({"add", "append", "extend", "insert", "put", "write"})
"""Methods by which an objective keeps a record of its own calls."""
FILE_WRITERS = frozenset(
    {"dump", "makedirs", "save", "savefig", "savetxt", "savez", "to_csv", "to_json", "to_parquet"}
    | {"to_pickle"}
)
PATH_WRITERS = frozenset({"mkdir", "touch", "unlink", "write_bytes", "write_text"})
"""Methods of the path that they write to."""
PATH_MAKERS = frozenset({"Path", "format", "join", "joinpath", "str", "with_name", "with_suffix"})
IGNORED_FIELDS = frozenset({"annotation", "ctx", "kind", "returns", "type_comment", "type_params"})


class Code(NamedTuple):
    """A function, or a whole module, as a fingerprint needs it."""

    text: str
    """The same under any version of Python, where there is source."""
    paths: list[Path]
    """The outside values that it reads, without the tallies that it keeps."""
    outputs: set[Path | str]
    """The paths and texts that name a file that it only writes, or that it appends to."""
    texts: list[str]
    """Its constants that may name a file or an environment variable."""
    imports: list[str]
    """The modules, or their members, that it imports. Relative names begin with dots."""


class Sources:
    """Finds functions in their files, parsing each file once."""

    def __init__(self) -> None:
        self._modules: dict[str, ast.Module] = {}
        self._compiled: dict[str, set[str]] = {}

    def module(self, file: str) -> Code:
        """A module's code, from the disk."""
        return _analysed(self._parsed(file, {}))

    def function(self, function: FunctionType) -> Code:
        """A function's code: from its source, or from its bytecode if that is not to be had."""
        code = function.__code__
        definition = _definition(self._parsed(code.co_filename, function.__globals__), code)
        if definition is not None and not self._was_edited(function):
            return _analysed(definition)
        nested = list(_nested(code))
        names = {name for each in nested for name in each.co_names}
        paths = [(name,) for name in sorted({*names, *code.co_freevars, *code.co_varnames[:1]})]
        texts = [x for each in nested for x in each.co_consts if isinstance(x, str)]
        return Code(_bytecode(code), paths, set(), texts, [])

    def _parsed(self, file: str, names: dict[str, Any]) -> ast.Module:
        if file not in self._modules:
            linecache.checkcache(file)
            try:
                self._modules[file] = parse("".join(linecache.getlines(file, names)))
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


def _analysed(root: ast.AST) -> Code:
    nodes = list(ast.walk(root))
    inner = {id(vars(node)["value"]) for node in nodes if _step(node) or _is_store(node)}
    lengths = {id(node.args[0]) for node in nodes if _is_call(node, {"len"}) and node.args}
    written = _written(nodes)
    appended = [
        part for node in nodes if _is_call(node, {"open"}) for part in _file_outputs(node, "a")
    ]
    tallies = {_path(node.target) for node in nodes if isinstance(node, ast.AugAssign)}
    records = {path for node in nodes if (path := _collected(node))}
    reads: dict[Path | str, bool] = {}
    """For each, whether every use names an output."""
    for node in nodes:
        path = _path(node)
        is_record = (path in records and id(node) in lengths) or (
            path[:-1] in records and path[-1] in COLLECTORS
        )
        is_read = isinstance(getattr(node, "ctx", None), ast.Load) and id(node) not in inner
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            reads[node.value] = reads.get(node.value, True) and id(node) in written
        elif path and is_read and path not in tallies and not is_record:
            reads[path] = reads.get(path, True) and id(node) in written
    return Code(
        _text(root),
        sorted((x for x in reads if isinstance(x, tuple)), key=repr),
        {x for x, is_output in reads.items() if is_output} | set(map(_name, appended)),
        sorted(x for x in reads if isinstance(x, str)),
        [name for node in nodes for name in _imported(node)],
    )


def _text(node: Any, is_root: bool = True) -> str:
    """The tree without what can't change a result: its own name, docstrings and annotations."""
    if isinstance(node, list):
        return ",".join(_text(x, False) for x in node if not _is_docstring(x))
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = (
        f"{name}={text}"
        for name, value in ast.iter_fields(node)
        if name not in IGNORED_FIELDS and not (is_root and name == "name")
        if (text := _text(value, False)) not in ("", "None")  # as in a field that Python has added
    )
    return f"{type(node).__name__}({' '.join(fields)})"


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_call(node: ast.AST, names: frozenset[str] | set[str]) -> TypeGuard[ast.Call]:
    called = getattr(node, "func", None)
    return getattr(called, "attr", getattr(called, "id", None)) in names


def _is_store(node: ast.AST) -> TypeGuard[ast.Subscript]:
    return isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)


def _step(node: ast.AST) -> Path:
    """The attribute or the constant key that a node takes from its value, if it is of that kind."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return ((node.slice.value,),)
    return (node.attr,) if isinstance(node, ast.Attribute) else ()


def _path(node: Any) -> Path:
    if (step := _step(node)) and (start := _path(node.value)):
        return start + step
    return (node.id,) if isinstance(node, ast.Name) else ()


def _name(node: ast.AST) -> Path | str:
    return str(node.value) if isinstance(node, ast.Constant) else _path(node)


def _collected(node: ast.AST) -> Path:
    """What a node adds an item to. A call whose value is used, as in `x = a.add(b)`, adds none."""
    if _is_store(node):
        return _path(node.value)
    match node:
        case ast.Expr(ast.Await(call)) | ast.Expr(call) | ast.BoolOp(_, [call, *_]):
            return _path(call.func)[:-1] if _is_call(call, COLLECTORS) else ()
    return ()


def _written(nodes: list[ast.AST]) -> set[int]:
    """The ids of the nodes that spell an output's name, in place or by way of a variable."""
    written = {id(part) for node in nodes for part in _file_outputs(node, "wax")}
    names = (node for node in nodes if isinstance(node, ast.Name) and id(node) not in written)
    otherwise_read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    outputs = {x.id for x in nodes if isinstance(x, ast.Name) and id(x) in written} - otherwise_read
    for node in nodes:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) in outputs:
            written.update(map(id, _spelling(node.value)))
    return written


def _file_outputs(node: ast.AST, letters: str) -> Iterator[ast.AST]:
    """The parts of a call that may name a file that it writes, or opens in such a mode."""
    if not isinstance(node, ast.Call):
        return
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    modes = (x.value for x in arguments if isinstance(x, ast.Constant))
    is_output = any(isinstance(x, str) and x.strip("bt+") in tuple(letters) for x in modes)
    if _is_call(node, {"open"}) and is_output:
        arguments.append(node.func)
    elif _is_call(node, PATH_WRITERS):
        arguments = [node.func, *(arguments if _path(node.func)[:1] == ("os",) else ())]
    elif not _is_call(node, FILE_WRITERS):
        return
    for argument in arguments:
        yield from _spelling(argument)


def _spelling(node: ast.AST) -> Iterator[ast.AST]:
    """A node and its parts, but not those of a call that does more than make a path."""
    if not isinstance(node, ast.Call) or _is_call(node, PATH_MAKERS):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _spelling(child)


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        module = "." * node.level + (f"{node.module}." if node.module else "")
        return [module + alias.name for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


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
