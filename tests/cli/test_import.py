from pathlib import Path

import sensorio

SAMPLES = Path(__file__).parents[2] / "samples"
MAP = SAMPLES / "chiller_registers.csv"
ANSWERS = ("--addressing", "one-based", "--factor", "divide", "--order", "CDAB")


def test_a_header_is_imported_and_exported(run):
    assert run("import", SAMPLES / "imu.h", "--layout", "arm", "-o", "imu.yaml").status == 0
    assert run("export", "imu.yaml", "-o", "again.h").status == 0
    assert run("import", "again.h", "--layout", "arm", "-o", "again.yaml").status == 0
    assert sensorio.load_spec("imu.yaml").size == sensorio.load_spec("again.yaml").size == 16


def test_open_questions_come_together_and_nothing_is_written(run):
    result = run("import", MAP, "-o", "chiller.yaml")
    assert result.status == 1
    assert all(words in result.err for words in ("line 4", "--addressing", "--factor", "--order"))
    assert not Path("chiller.yaml").exists()
    assert result.err.replace(str(MAP), "samples/chiller_registers.csv") in (
        SAMPLES.parent / "docs/guides/register-maps.md"
    ).read_text("utf-8")


def test_warnings_are_shown_and_kept_in_the_spec(run):
    Path("map.csv").write_text("Address,Name,Type,Owner\n0,flow,INT,Plant\n1,level,INT,Lab\n")
    result = run("import", "map.csv", "--area", "holding")
    assert result.status == 0
    assert "warning: these columns were not used: 'Owner'" in result.err
    assert "# these columns were not used: 'Owner'" in result.out
    assert len(sensorio.parse_spec(result.out).plc.tags) == 2


def test_repeated_options(run):
    Path("map.csv").write_text("5,a,2\n6,b,2\n7,c,7\n")
    columns = ("--column", "address=A", "--column", "type=3", "--type-map", "2=INT*0.1", "--type-map", "7=BOOL")
    result = run(
        "import", "map.csv", *columns, "--addressing", "one-based", "--area", "input", "--area", "coil", "--unit-id", 3
    )
    tags = sensorio.parse_spec(result.out).plc.tags
    assert [(tag.unit, tag.area.name, tag.address) for tag in tags] == [
        (3, "input", 4),
        (3, "input", 5),
        (3, "coil", 6),
    ]


def test_an_option_of_another_kind_of_source_is_refused(run):
    result = run("import", MAP, "--layout", "arm")
    assert result.status == 1
    assert "does not apply" in result.err


def test_an_existing_spec_needs_force(run):
    Path("chiller.yaml").write_text("mine")
    assert run("import", MAP, *ANSWERS, "-o", "chiller.yaml").status == 1
    assert Path("chiller.yaml").read_text() == "mine"
    assert run("import", MAP, *ANSWERS, "-o", "chiller.yaml", "--force").status == 0
