"""Write reference.md from the docstrings: python -m docs.reference"""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).with_suffix(".md")
MODULES = [
    *("evolog", "evolog.strategies", "evolog.evaluators", "evolog.pruners", "evolog.stop"),
    *("evolog.sklearn", "evolog.inspect", "evolog.posterior", "evolog.tables", "evolog.plots"),
    "evolog.testing",
]
WITH_MEMBERS = {
    *("History", "Trial", "Run", "Connection", "Objective"),
    *("Progress", "Pruner", "Posterior", "Chart"),
}
HEAD = """# API reference

Made from the docstrings by `python -m docs.reference`. `help()` shows the same text.
"""


def public():
    """Each public name with its object. Functions come first, and errors last."""
    for name in MODULES:
        module = import_module(name)
        members = [(f"{name}.{member}", getattr(module, member)) for member in module.__all__]
        classes = [(n, x) for n, x in members if isinstance(x, type)]
        yield from (pair for pair in members if pair not in classes)
        yield from sorted(classes, key=lambda pair: issubclass(pair[1], Exception))


def text():
    """The whole page."""
    parts, last = [HEAD], None
    for name, thing in public():
        module, _, own = name.rpartition(".")
        parts += [f"## {module}\n"] * (module != last)
        last = module
        parts += [f"### {own}\n", f"`{own}{call(thing)}`\n" * bool(call(thing))]
        parts.append(markdown(inspect.getdoc(thing)))
        if own in WITH_MEMBERS:
            parts.append("".join(members(thing)))
    return "\n".join(filter(None, parts))


def call(thing):
    """The parameters, with no annotations. Users don't construct the classes with members."""
    if isinstance(thing, type) and (thing.__name__ in WITH_MEMBERS or not is_called(thing)):
        return ""
    parameters = inspect.signature(thing).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def is_called(cls):
    return not issubclass(cls, Exception | str)


def markdown(doc):
    """A docstring with its examples fenced. The tests run those from the docstring itself."""

    def fenced(match):
        return f"```pycon\n{match[0].rstrip()}\n```\n"

    return re.sub(r"^>>> .*\n(?:.+\n)*", fenced, doc + "\n", flags=re.MULTILINE)


def members(cls):
    """A list item for each documented method, property and attribute."""
    owners = [c for c in cls.__mro__ if c.__module__.startswith("evolog")]
    for owner in [cls] if cls.__name__ == "Connection" else reversed(owners):  # the rest is Run's
        body = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0].body
        for node, following in zip(body, [*body[1:], None], strict=True):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                member, doc = getattr(owner, node.name), ast.get_docstring(node)
                name = node.name + (call(member) if callable(member) else "")
                name = "await " * isinstance(node, ast.AsyncFunctionDef) + name
            elif isinstance(node, ast.AnnAssign) and isinstance(following, ast.Expr):
                name, doc = node.target.id, following.value.value
            else:
                continue
            is_overridden = owner is not next((c for c in cls.__mro__ if name in vars(c)), owner)
            if doc and not name.removeprefix("await ").startswith("_") and not is_overridden:
                yield f"- `{name}`: {' '.join(doc.split())}\n"


if __name__ == "__main__":
    PAGE.write_text(text())
