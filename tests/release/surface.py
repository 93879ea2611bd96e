"""List what is public, a line each, and compare it with public.txt.

`python -m tests.release.surface` records additions there. It refuses while anything recorded is gone or incompatible.
"""

import ast
import dataclasses
import importlib
import inspect
import re
import sys
from pathlib import Path

import typer

import sensorio
from sensorio import plugins
from sensorio.cli.app import app
from sensorio.formats.registry import FORMATS, format_named
from sensorio.formats.tabular.options import COUNT_KEYS
from sensorio.recording import rig
from sensorio.recording.augment import steps
from sensorio.recording.config import clock as load_clock
from sensorio.recording.config import file as load_recording
from sensorio.recording.config import sample as load_sample
from sensorio.recording.config import splits
from sensorio.recording.streams.kinds import stream_keys
from sensorio.spec import schema
from sensorio.spec.load.api import builtin_specs

RECORD = Path(__file__).with_name("public.txt")
PACKAGE = Path(sensorio.__file__).parent
EXTRAS = ("torch", "dask")
PROTOCOLS = {"__call__", "__contains__", "__enter__", "__getitem__", "__iter__", "__len__", "__matmul__", "__next__"}


class Shown(str):
    __repr__ = str.__str__


def signature(function):
    """Leave out annotations, and defaults that are no literals."""

    def plain(own):
        try:
            default = Shown(repr(ast.literal_eval(repr(own.default))))
        except (ValueError, SyntaxError):
            default = own.empty if own.default is own.empty else Shown("...")
        return own.replace(annotation=own.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([plain(own) for own in parameters if own.name != "self"]))


def members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("sensorio.")]
    yield name + (signature(kind.__init__) if any("__init__" in vars(base) for base in ours) else "")
    if issubclass(kind, Exception):
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-2])
    for base in ours:
        section = re.search(r"(?m)^Attributes:\n((?: .*\n?)+)", inspect.cleandoc(base.__doc__ or ""))
        names = {*vars(base), *re.findall(r"(?m)^    (\w+):", section[1] if section else "")}
        names |= {field.name for field in dataclasses.fields(base)} if dataclasses.is_dataclass(base) else set()
        for own in names:
            if not own.startswith("_") or own in PROTOCOLS:
                value = getattr(kind, own, None)
                called = inspect.isfunction(value) or inspect.ismethod(value)
                yield f"{name}.{own}{signature(value) if called and own not in PROTOCOLS - {'__call__'} else ''}"


def names():
    extras = [importlib.import_module(f"sensorio.{path.stem}") for path in PACKAGE.iterdir() if path.stem in EXTRAS]
    for module in (sensorio, *extras):
        for own in module.__all__:
            name, value = f"{module.__name__}.{own}", getattr(module, own)
            yield from members(name, value) if inspect.isclass(value) else [name + signature(value)]


def commands():
    root = typer.main.get_command(app)
    for name, command in {"sensorio": root, **root.commands}.items():
        arguments = [own for own in command.params if own.param_type_name == "argument"]
        yield f"command {name}({', '.join(own.name + '=None' * (not own.required) for own in arguments)})"
        for option in (own for own in command.params if own not in arguments):
            for flag in (*option.opts, *option.secondary_opts):
                yield f"command {name} {flag}{'' if option.is_flag else ' VALUE'}"


def keys():
    yield from (f"builtin spec {name}" for name in builtin_specs())
    for name in FORMATS.built_in:
        yield f"format {name}"
        yield from (f"format {name} option: {option}" for option in format_named(name).options)
    yield from (f"plug-in name {name}" for name in plugins.__all__)
    spec_keys = schema.json_schema()["properties"]  # It has the settings of the protocols too.
    plc_keys = spec_keys["plc"]["properties"]
    tag_keys = spec_keys["tags"]["items"]["additionalProperties"]["properties"]
    with_protocols = {"PLC": plc_keys, "TAG": tag_keys, "MODBUS_AREAS": dict.fromkeys(plc_keys["area"]["enum"])}
    for name, section in (vars(schema) | with_protocols).items():
        if re.fullmatch("[A-Z][A-Z_]*", name) and isinstance(section, dict):
            yield from (f"spec key {name.lower()}: {key}" for key in section)
    sections = {
        "top": load_recording.KEYS,
        "stream": stream_keys(),
        "clock": load_clock.CLOCK_KEYS,
        "sample": load_sample.KEYS,
        "input": load_sample.INPUT_KEYS,
        "augment": steps._OPTIONS,
        **{f"augment {step}": options for step, options in steps._OPTIONS.items()},
    }
    for name, section in sections.items():
        yield from (f"recording key {name}: {key}" for key in section)
    yield from (f"recording key inner: {key}" for key in inner_keys())


def inner_keys():
    """Small mappings list their keys where they are read, as the last argument of `section`."""
    yield from (*rig.CALIBRATION_KEYS, *rig.CAMERA_KEYS, *splits.KEYS, *COUNT_KEYS)
    for path in (PACKAGE / "recording").rglob("*.py"):
        if ".section(" not in (text := path.read_text(encoding="utf-8")):
            continue
        known = vars(importlib.import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)))
        for call in ast.walk(ast.parse(text)):
            if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "section":
                for node in ast.walk(call.args[-1]):
                    if isinstance(node, ast.Constant) and isinstance(node.value, str):
                        yield node.value
                    elif isinstance(node, ast.Name) and (node.id[0] == "_" or node.id == "INPUT_KEYS"):
                        yield from known[node.id] if isinstance(known.get(node.id), tuple) else ()


def present():
    return sorted({*names(), *commands(), *keys()})


def recorded():
    return RECORD.read_text(encoding="utf-8").splitlines()


def parameters(line):
    """Give the default of each parameter that has a place, and of each that has a name. A required one has None."""
    found = ast.parse(f"def _({line.partition('(')[2]}: pass").body[0].args
    ordered = [own.arg for own in (*found.posonlyargs, *found.args)]
    defaults = [None] * (len(ordered) - len(found.defaults)) + found.defaults + found.kw_defaults
    every = ordered + [own.arg for own in found.kwonlyargs]
    named = {name: default and ast.unparse(default) for name, default in zip(every, defaults, strict=True)}
    return ordered, named, {mark for mark, own in (("*", found.vararg), ("**", found.kwarg)) if own}


def accepts(new, old):
    """Say whether every call that fitted `old` means the same to `new`."""
    if "(" not in old or "(" not in new:
        return old == new
    (order, named, stars), (old_order, old_named, old_stars) = parameters(new), parameters(old)
    kept = all(name in named and default in (None, named[name]) for name, default in old_named.items())
    optional = all(default is not None for name, default in named.items() if name not in old_named)
    return kept and optional and order[: len(old_order)] == old_order and old_stars <= stars


def broken(old, new):
    by_name = {line.partition("(")[0]: line for line in new}
    now = {line: by_name.get(line.partition("(")[0], "gone") for line in old}
    return [f"{line} is now {own}" for line, own in now.items() if not accepts(own, line)]


if __name__ == "__main__":
    lines = present()
    if faults := broken(recorded(), lines):
        sys.exit("\n".join(["These are released, and must keep working:", *faults]))
    RECORD.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")
