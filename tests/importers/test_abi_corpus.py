"""Bytes from real compilers, through the importer, the YAML that it writes, the kernels and construct."""

import json
import re

import pytest

import sensorio
from sensorio.importers.api import import_text

TARGETS = ["x86_64", "i386", "aarch64", "arm", "msvc-x64", "msvc-x86", "riscv32", "ppc32", "avr"]


def cases(folder, target):
    found = json.loads((folder / f"{target}.json").read_text())
    if target == "avr":  # Where clang and avr-gcc disagree, devices run what avr-gcc made.
        dropped = json.loads((folder / "notes/avr.json").read_text())["dropped"]
        found |= {name: {**case, **case["gcc"]} for name, case in dropped.items()}
    return found


def from_table(table, path):
    return table.raw(re.sub(r"\[\d+\]", "", path))[(0, *map(int, re.findall(r"\[(\d+)\]", path)))].item()


def from_construct(parsed, path):
    for name, index in re.findall(r"(\w+)|\[(\d+)\]", path):
        parsed = parsed[name or int(index)]
    return parsed


@pytest.mark.parametrize("target", TARGETS)
def test_every_struct_decodes_exactly(shared_data, target):
    found = cases(shared_data / "abi", target)
    assert len(found) >= 56
    for name, case in found.items():
        spec = sensorio.parse_spec(import_text(shared_data / "abi/structs.h", struct=name, layout=target)[0])
        data = bytes.fromhex(case["hex"])
        assert spec.size == spec.dtype.itemsize == case["size"], name
        table, parsed = sensorio.read_table(data * 2, spec), spec.construct.parse(data)
        for path, value in case["values"].items():
            # The corpus has each char of an array as a number with the target's sign; we keep text as bytes.
            is_text = table[re.sub(r"\[\d+\]", "", path)].dtype.kind == "U"
            expected = value % 256 if is_text else value
            assert (from_table(table, path), from_construct(parsed, path)) == (expected, expected), f"{name}: {path}"
