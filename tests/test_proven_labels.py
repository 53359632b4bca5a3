"""Pathology outranks the model, and never feeds it."""

import numpy as np
import pytest

from sepl_core import SeplError, Settings, import_study, suspects, train
from sepl_core.cli import main
from sepl_core.experiments import protocols
from sepl_core.review import reasons
from sepl_core.review.suspects import findings_table
from sepl_core.review.worklist import Worklist
from sepl_core.training.dataset import assemble
from sepl_core.workspace import studies
from tests.conftest import HELD_OUT, edited, rows_in, write_pictures


def with_column(tmp_path, header, cells):
    root = write_pictures(tmp_path / "in", [f"{n}.png" for n in range(len(cells))])
    rows = "".join(f"{n}.png,{'ab'[n % 2]},{cell}\n" for n, cell in enumerate(cells))
    (root / "t.csv").write_text(f"image,label,{header}\n{rows}")
    return root


@pytest.mark.parametrize(
    ("header", "cells", "options", "trusted"),
    [
        ("dx_type", ["histo", "follow_up", "HISTO ", ""], {}, [0, 2]),
        ("Confirmed by", ["Biopsy", "no biopsy", "consensus", "histopathology"], {}, [0, 3]),
        ("proof", ["histo", "histo", "none", "none"], {}, []),
        ("proof", ["yes", "No", "YES", ""], {"confirmed": "Proof"}, [0, 2]),
        ("proof", ["CT", "MRI", "visual", "ct"], {"confirmed": "proof", "trusted": ["ct", "MRI"]}, [0, 1, 3]),
        ("dx_type", ["histo", "follow_up", "consensus", "histo"], {"trusted": ["follow_up"]}, [1]),
        ("dx_type", ["histo", "follow_up", "consensus", "histo"], {"confirmed": ""}, []),
    ],
)
def test_which_labels_are_trusted(tmp_path, header, cells, options, trusted):
    root = with_column(tmp_path, header, cells)
    assert np.flatnonzero(import_study(root, "x", **options).trusted).tolist() == trusted
    assert np.flatnonzero(import_study(root, "x").trusted).tolist() == trusted


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--confirmed", "proof"], "with --trusted. Its values are: 1, 2, 3."),
        (["--confirmed", "proof", "--trusted", "4"], 'no value "4"'),
        (["--confirmed", "nothing"], "no column"),
        (["--trusted", "1"], "with --confirmed"),
    ],
)
def test_an_unclear_column_is_never_guessed(tmp_path, capsys, options, cause):
    assert main(["import", str(with_column(tmp_path, "proof", ["1", "2", "3", "1"])), "--name", "x", *options]) == 1
    assert cause in capsys.readouterr().err
    with pytest.raises(SeplError):
        studies.find("x")


@pytest.mark.slow
def test_a_proven_label_becomes_a_hard_case_and_no_answer_changes(run, demo_table, tmp_path):
    doubted = suspects(run)[:6]["image_id"].tolist()

    def prove(table):
        proven = table["image"].str.contains("|".join(doubted)) | (table.index % 3 == 0) & (
            table["label"] == table["drawn_as"]
        )
        return table.assign(dx_type=np.where(proven, "histo", "consensus"))

    study = edited(demo_table, tmp_path, prove)
    proven = train(study, "proven", HELD_OUT)
    assert np.array_equal(proven.scores.probabilities, run.scores.probabilities)
    assert np.array_equal(proven.scores.answers.attention, run.scores.answers.attention)
    before, after = (suspects(one).set_index("image_id")["p_wrong"][doubted] for one in (run, proven))
    assert before.min() > 0.5 and after.median() < 0.3

    hard = findings_table(proven).query("kind == 'hard case'")["image_id"]
    worklist = Worklist(proven, study)
    queue = rows_in(worklist, "Hard cases")
    assert set(after.index[after < 0.5]) <= set(hard) and worklist.names[queue].tolist() == hard.tolist()
    assert "is proven" in reasons.reason(worklist, worklist.review_state(), worklist.case(queue[0]), "Hard cases")
    assert not set(queue) & set(rows_in(worklist, "Likely wrong")) and not any(worklist.suggested[queue])
    assert worklist.confirmation(queue[0]) == "pathology"
    assert not assemble(study, Settings(flip=0.1)).trusted.any()
    assert not protocols.dataset("clinics", study, 0, 0).trusted.any()
