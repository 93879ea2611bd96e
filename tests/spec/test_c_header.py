"""Exported headers are compiled with gcc. The records that C then writes must read back."""

import subprocess

import pytest

import sensorio
from sensorio.spec.compile.c_header import c_header
from tests.support import compile_c

SPEC = """
sensorio: 1
name: my-log
description: "ends */ a comment, or /* opens one ??/"
endian: {endian}
layout: {layout}
types:
  vec: {{fields: [x: i8, y: f32]}}
fields:
  - flag: bool
  - t: u64
  - mode: {{type: u8, bits: 3, enum: {{0: idle, 5: full speed}}}}
  - level: {{type: i16, bits: 11}}
  - _: {{type: u8, bits: 1}}
  - last: {{type: u8, bits: 1}}
  - grid: {{type: i16, count: [2, 3], scale: 0.5, unit: "m */"}}
  - points: {{type: vec, count: 2}}
  - default: {{type: char, count: 5}}
  - odd: {{type: i24, endian: big}}
  - _: {{union: [whole: u32, _: {{fields: [a: u8, b: u8]}}]}}
  - 2nd: f64
"""
PROGRAM = """
#include <stdio.h>
#include "log.h"
int main(void) {
    for (int i = 0; i < 3; i++) {
        my_log_t r = {.flag = i, .t = 0xfedcba9876543210u + i, .mode = MY_LOG_MODE_FULL_SPEED, .level = -1000 + i, .last = 1,
            .grid = {{1, 2, 3}, {4, 5, -6}}, .points = {{1, 1.5f}, {-2, 2.5f}}, .default_ = "hi", .odd = {0xff, 0xff, 0xfe},
            .a = 7, .b = 9, .n2nd = 0.1};
        fwrite((const char *)&r, sizeof r, 1, stdout);
    }
}
"""
FLAGS = ["-Wall", "-Wextra", "-Werror", "-Wno-scalar-storage-order"]


def compile_and_run(folder, spec, program):
    (folder / "log.h").write_text(c_header(spec))
    (folder / "main.c").write_text(program)
    compile_c(["gcc", "-std=c11", *FLAGS, "main.c", "-o", "main"], cwd=folder, check=True)
    return subprocess.check_output(folder / "main")


@pytest.mark.parametrize(
    ("endian", "layout"),
    [("little", name) for name in ("packed", "arm", "x86_64", "i386", "msvc-x64", "avr")]
    + [("big", "packed"), ("big", "ppc32")],
)
def test_records_written_from_c_read_back(tmp_path, endian, layout):
    spec = sensorio.parse_spec(SPEC.format(endian=endian, layout=layout))
    frame = sensorio.read_table(compile_and_run(tmp_path, spec, PROGRAM), spec).to_pandas()
    assert frame["t"].tolist() == [0xFEDCBA9876543210 + i for i in range(3)]
    expected = {"flag": True, "mode": "full speed", "level": -998, "last": 1, "grid[1][2]": -3, "points[1].x": -2}
    expected |= {"points[1].y": 2.5, "default": "hi", "odd": -2, "a": 7, "b": 9, "2nd": 0.1}
    assert {name: frame[name][2] for name in expected} == expected


def test_a_changed_struct_fails_its_assertions(tmp_path):
    header = c_header(sensorio.parse_spec(SPEC.format(endian="little", layout="arm")))
    (tmp_path / "log.c").write_text(header.replace("bool flag;", "int flag;"))
    result = compile_c(["gcc", "-fsyntax-only", "log.c"], cwd=tmp_path, capture_output=True, text=True)
    assert "static assertion failed" in result.stderr


def test_every_ubx_message_compiles_as_c_and_cpp(tmp_path):
    program = """
        #include <stdio.h>
        #include "log.h"
        int main(void) { printf("%zu %zu %d", sizeof(ubx_nav_pvt_t), offsetof(ubx_nav_sat_t, group), UBX_NAV_SAT_ID); }"""
    assert compile_and_run(tmp_path, sensorio.load_spec("ubx"), program) == b"92 8 53"
    compile_c(["g++", "-fsyntax-only", "-xc++", "log.h"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("target", ["arm", "msvc-x86", "ppc32"])
def test_the_structs_of_other_compilers_keep_their_sizes_and_offsets(shared_data, tmp_path, target):
    names = ["sonar_04", "sonar_18_t", "compass_25_t", "motor_26_t", "imu_29_t", "baro_12_t", "imu_57_t", "sonar_59_t"]
    for name in names:
        spec = sensorio.import_spec(shared_data / "abi/structs.h", struct=name, layout=target)
        (tmp_path / f"{name}.c").write_text(c_header(spec))
    assert compile_c(["gcc", "-fsyntax-only", *(f"{name}.c" for name in names)], cwd=tmp_path).returncode == 0
