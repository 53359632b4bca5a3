import subprocess
import sys

import pandas as pd
import pytest

from sepl_core.cli import main
from sepl_core.workspace import decisions, runs, studies
from tests.conftest import TINY


def sepl(*arguments):
    try:
        return main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code


@pytest.mark.slow
def test_the_documented_commands(study, demo_table, tmp_path, capsys):
    out = tmp_path / "out.csv"
    assert (
        sepl("import", demo_table.parent, "--labels", demo_table, "--name", "s", "--domain", "SEX", "--group", "group")
        == 0
    )
    assert sepl("train", "s", "--name", "r", "--hold-out", "male", "--flip", 0.1, "--seed", 1, "--backbone", TINY) == 0
    assert "10% of training labels were flipped" in capsys.readouterr().out
    assert sepl("suspects", "r", "--out", out) == 0 and len(pd.read_csv(out)) == (study.table["sex"] == "female").sum()
    assert (
        sepl("export-model", "r", "--out", tmp_path / "m.sepl")
        == sepl("import-model", tmp_path / "m.sepl", "--name", "copy")
        == 0
    )
    assert sepl("predict", demo_table.parent / "synthetic_0001.jpg", "--model", "copy", "--out", out) == 0
    assert list(pd.read_csv(out))[:5] == ["file", "status", "prediction", "prediction_set", "p_Even mole"]
    for command, subject in (("findings", "r"), ("card", "r"), ("export-labels", "s"), ("export-log", "s")):
        assert sepl(command, subject, "--out", tmp_path / command) == 0 and (tmp_path / command).stat().st_size
    assert sepl("rename", "study", "s", "../t") == sepl("list") == sepl("delete", "study", "../t") == 0
    assert sorted(run.record.name for run in runs.all_runs()) == ["copy", "run"] and demo_table.exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("import nowhere --name x", "no file or folder"),
        ("train nothing --name x", "Studies: demo"),
        ("train demo --name x --flip 25", "flip must be from 0 to 0.9"),
        ("train demo --name x --preset fast", "invalid choice"),
        ("suspects run --out nowhere/x.csv", "folder does not exist"),
        ("predict README.md --model nothing --out x.csv", "no run called"),
        ("import-model README.md", "not a SEPL model"),
        ("bin restore demo", "Nothing in the bin"),
        ("restore README.md", "not one that SEPL made"),
    ],
)
def test_a_mistake_takes_a_line_or_two(study, capsys, command, cause):
    decisions.append(study, [decisions.Entry("press", "A", "key", "image", "skip")])
    assert sepl(*command.split()) != 0
    error = capsys.readouterr().err
    assert cause in error and len(error.splitlines()) <= 2
    assert studies.find("demo")


@pytest.mark.slow
def test_a_command_that_loaded_a_network_ends_without_noise():
    code = "from sepl_core import process; process.start_and_end_quickly(); import timm"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""
