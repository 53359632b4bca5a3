import sqlite3
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from sepl_core import Settings, import_study, spreadsheet, suspects, train
from sepl_core.data.decode import decode
from sepl_core.reporting.compare import compare
from sepl_core.review import export, state
from sepl_core.review.reviewer import Reviewer
from sepl_core.review.suspects import findings_table
from sepl_core.review.tally import agreement, tally
from sepl_core.review.worklist import Filters, Worklist
from sepl_core.training.dataset import assemble
from sepl_core.workspace import decisions, files
from sepl_core.workspace.decisions import Entry
from tests.conftest import TINY, picture, write_pictures


@pytest.fixture
def worklist(run, study):
    return Worklist(run, study)


def acting(worklist, reviewer="A", mode=""):
    return Reviewer(worklist, reviewer, files.new_id(), mode)


def rows_in(worklist, reviewer="A", **filters):
    return worklist.queue(worklist.review_state(), reviewer, Filters(**filters))["row"].tolist()


def test_deciding_skipping_and_undoing_move_the_queue(worklist):
    first, second, third, *_ = rows_in(worklist)
    press = acting(worklist)
    press.label([first], worklist.suggested[first])
    press.label([first], worklist.suggested[first])
    acting(worklist).mark([second], "skip")
    assert (rows_in(worklist)[0], rows_in(worklist)[-1], rows_in(worklist, "B")[0]) == (third, second, second)
    assert rows_in(worklist, "B", state="Second reading") == rows_in(worklist, state="Relabelled") == [first]
    assert (acting(worklist, "B").undo(), acting(worklist).undo(), acting(worklist).undo()) == (0, 1, 1)
    assert rows_in(worklist)[:2] == [first, second]
    assert decisions.read(worklist.study)["action"].tolist() == ["relabel", "skip", "undo", "undo"]
    with (
        pytest.raises(sqlite3.IntegrityError, match="append only"),
        files.database(worklist.study.folder / "decisions.sqlite") as db,
    ):
        db.execute("DELETE FROM log")


def test_disagreement_waits_for_adjudication(worklist):
    key = worklist.keys[0]
    (one, two, three) = worklist.classes[:3]
    for reviewer, label in (("A", one), ("B", two), ("A", one)):
        acting(worklist, reviewer).label([0], label)
    acting(worklist, "C").mark([0, 1], "unsure")
    assert key not in worklist.review_state().labels
    assert (rows_in(worklist, queue="Readers disagree"), rows_in(worklist, queue="Unsure")) == ([0], [1])
    acting(worklist, "C", "adjudication").label([0], three)
    acting(worklist, "A").label([0], two)
    assert worklist.review_state().labels[key] == three and not rows_in(worklist, queue="Readers disagree")
    acting(worklist, "D", "adjudication").label([0], one)
    assert key in worklist.review_state().disputed


def test_reviewers_at_once_lose_nothing(worklist):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: acting(worklist, f"R{n % 6}").label([n // 6], worklist.labels[n // 6]), range(60)))
    assert [len(answers) for answers in worklist.review_state().answers.values()] == [6] * 10


def test_alpha_matches_crowd_kit():
    from crowdkit.metrics.data import alpha_krippendorff

    rng = np.random.default_rng(0)
    items = [
        [str(truth if rng.random() < 0.7 else rng.integers(3)) for _ in range(rng.integers(2, 5))]
        for truth in rng.integers(3, size=60)
    ]
    table = pd.DataFrame(
        [(i, j, a) for i, item in enumerate(items) for j, a in enumerate(item)], columns=["task", "worker", "label"]
    )
    assert agreement([*items, ["0", ""]]) == (pytest.approx(alpha_krippendorff(table)), 60)


def test_retraining_trusts_corrections_and_decisions_outlive_a_re_import(worklist, study, run, demo_table):
    rows = rows_in(worklist)[:20]
    before = tally(worklist, worklist.review_state())
    acting(worklist).label(rows, study.table["drawn_as"][rows].tolist())
    acting(worklist).mark([rows_in(worklist)[0]], "exclude")
    after = tally(worklist, worklist.review_state())
    assert after.limits[0] <= after.remaining <= after.limits[1] < before.limits[1]
    assert (
        after.errors == (study.table["drawn_as"] != study.table["label"])[rows].sum()
        and after.remaining < before.remaining / 2
    )

    again = import_study([demo_table.parent], "demo")
    assert again.id == study.id and len(state.read(again).labels) == 20
    retrained = train(again, "again", run.settings)
    table = suspects(retrained).set_index("image_id")
    reviewed = table.loc[study.images["image_id"][rows]]
    assert len(table) == 134 and reviewed["p_wrong"].max() < 1e-6
    assert reviewed["label"].tolist() == study.table["drawn_as"][rows].tolist()
    comparison = compare([run, retrained], held_out=True)
    assert [entry.accuracy for entry in comparison.entries] == [
        one.record.results[0].accuracy for one in (run, retrained)
    ]
    assert comparison.images == 45 and not np.array_equal(run.scores.probabilities, retrained.scores.probabilities)


def test_decisions_about_flipped_labels_never_reach_the_real_ones(study):
    flipped = train(study, "flipped", Settings(backbone=TINY, flip=0.3))
    worklist = Worklist(flipped, study)
    rows = np.flatnonzero(worklist.labels != study.images["label"]).tolist()
    acting(worklist).label(rows, worklist.labels[rows].tolist())
    assert len(rows) == 54 == (assemble(study, flipped.settings).reviewed >= 0).sum()
    assert export.corrected_table(study)["label"].equals(study.table["label"])


def test_findings(study, demo_table, tmp_path):
    (folder := tmp_path / "more").mkdir()
    (folder / "copy.jpg").write_bytes(study.read(0))
    decode(study.read(50)).resize((150, 150)).rotate(90).save(folder / "turned.jpg", quality=70)
    Image.new("RGB", (99, 99), "grey").save(folder / "blank.png")
    picture(0, (200, 200)).save(folder / "stranger.png")
    table = pd.read_csv(demo_table).rename(columns={"group": "lesion_id"})
    table["image"] = [str(demo_table.parent / name) for name in table["image"]]
    table.loc[[100, 101], ["lesion_id", "label"]] = [["one", "Red spot"], ["one", "Even mole"]]
    extra = pd.DataFrame({"image": list(map(str, folder.iterdir())), "label": "Red spot", "domain": "West site"})
    pd.concat([table, extra]).to_csv(tmp_path / "t.csv", index=False)
    planted = import_study(tmp_path / "t.csv", "planted")
    run = train(planted, "planted", Settings(backbone=TINY))
    assert {
        ("exact duplicate", "synthetic_0000", "copy"),
        ("near duplicate", "synthetic_0050", "turned"),
        ("conflicting labels", "synthetic_0100", "synthetic_0101"),
        ("blank", "blank", ""),
        ("off-topic", "stranger", ""),
    } <= set(map(tuple, findings_table(run).iloc[:, :3].to_numpy()))
    assert findings_table(run)["kind"].isin(["near duplicate", "off-topic"]).sum() <= 4

    worklist = Worklist(run, planted)
    turned = planted.images["image_id"].tolist().index("turned")
    assert 50 in assemble(planted, Settings()).split("West site").train and 50 in rows_in(
        worklist, queue="Duplicates and other findings"
    )
    acting(worklist).pair(50, turned, True)
    assert 50 not in assemble(planted, Settings()).split("West site").train


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "note;Image;DX\n=1+1;1.png;MEL\nx;gone.png;NV\n007;2.png;NV\n",
            [["'=1+1", "1.png", "NV"], ["x", "gone.png", "NV"], ["007", "2.png", "NV"]],
        ),
        ("image,MEL,NV\n1,1.0,0.0\n2,0.0,1.0\n", [["1", "0.0", "1.0"], ["2", "0.0", "1.0"]]),
    ],
)
def test_export_keeps_the_users_layout_and_no_formula(tmp_path, before, after):
    root = write_pictures(tmp_path / "in", ["1.png", "2.png"])
    (root / "t.csv").write_text(before)
    study = import_study(root, "x")
    decisions.append(
        study, [Entry("press", "@reviewer", study.images["key"][0], "1", "relabel", "mel", "nv", comment="=A1")]
    )
    table = export.corrected_table(study)
    assert pd.read_csv(BytesIO(spreadsheet.to_csv(table)), dtype=str).iloc[:, :3].to_numpy().tolist() == after
    assert table["sepl_status"][0] == "relabelled" and (root / "t.csv").read_text() == before
    book = openpyxl.load_workbook(BytesIO(spreadsheet.to_excel({"Labels": table, "Log": export.log_table(study)})))
    cells = {cell.value: cell.data_type for sheet in book for row in sheet for cell in row}
    assert cells["=A1"] == cells["@reviewer"] == "s" and "f" not in cells.values()
