import sqlite3
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from sepl_core import SeplError, Settings, import_study, spreadsheet, suspects, train
from sepl_core.data import columns
from sepl_core.data.decode import decode
from sepl_core.data.demo import SERIOUS
from sepl_core.data.sources import Source
from sepl_core.reporting.compare import compare
from sepl_core.review import export, queues, reasons, sheet, state
from sepl_core.review.reviewer import NeedsReason
from sepl_core.review.state import EXCLUDE, UNSURE
from sepl_core.review.suspects import findings_table
from sepl_core.review.tally import tally
from sepl_core.review.worklist import Worklist
from sepl_core.scoring.agreement import alpha
from sepl_core.training.dataset import assemble
from sepl_core.workspace import decisions, files
from sepl_core.workspace.decisions import Entry
from tests.conftest import TINY, acting, edited, picture, relabel, rows_in, write_pictures


def harmless(worklist):
    """An image with a harmless label and no sibling, and two other harmless labels."""
    own, *others = (label for label in worklist.classes if label not in worklist.serious)
    return next(row for row in np.flatnonzero(worklist.labels == own).tolist() if not worklist.lesion(row)), *others


def test_deciding_and_undoing_move_the_queue(worklist):
    first, second, *_ = rows_in(worklist)
    press = acting(worklist)
    for _ in range(2):
        press.answer([first], worklist.suggested[first], "a reason")
    assert rows_in(worklist)[0] == second and rows_in(worklist, "Relabelled") == [first]
    assert acting(worklist, "B").undo() == "There was nothing to undo."
    assert acting(worklist, "a").undo() == f"Undid the label {worklist.suggested[first]} for {worklist.names[first]}."
    assert rows_in(worklist)[:2] == [first, second]
    assert decisions.read(worklist.study)["action"].tolist() == ["relabel", "undo"]
    with (
        pytest.raises(sqlite3.IntegrityError, match="append only"),
        files.database(worklist.study.folder / "decisions.sqlite") as db,
    ):
        db.execute("DELETE FROM log")


def test_only_a_disputed_label_is_likely_wrong_or_has_a_suggestion(worklist):
    likely = rows_in(worklist, "Likely wrong")
    assert 5 < len(likely) < 40 and sorted(likely) == np.flatnonzero(worklist.p_wrong >= 0.5).tolist()
    assert set(np.flatnonzero(worklist.suggested != "")) <= set(likely)
    sure = rows_in(worklist)[60:70]
    said = acting(worklist).answer_many(sure, worklist.suggested[sure].tolist())
    assert said.startswith("Saved for 0 images. 10 had no") and decisions.read(worklist.study).empty


def test_a_party_cannot_settle_a_dispute_and_an_answer_after_adjudication_reopens_it(worklist):
    row, one, two = harmless(worklist)
    key = worklist.keys[row]
    acting(worklist, "A").answer([row], one)
    assert "others differ" in acting(worklist, "B").answer([row], two)
    assert "others differ" in acting(worklist, "a").answer([row], one)
    acting(worklist, "C").answer([row + 1], UNSURE)
    assert (rows_in(worklist, "Readers disagree"), rows_in(worklist, "Unsure")) == ([row], [row + 1])
    assert list(worklist.review_state().answers[key]) == ["A", "B"]

    assert "relabelled as" in acting(worklist, "C").answer([row], one)
    assert worklist.review_state().labels[key] == one and not rows_in(worklist, "Readers disagree")
    with pytest.raises(NeedsReason, match="adjudicated"):
        acting(worklist, "A").answer([row], two)
    assert "others differ" in acting(worklist, "A").answer([row], two, "I looked again")
    assert key in worklist.review_state().disputed
    acting(worklist, "C").answer([row], two)
    assert worklist.review_state().labels[key] == two


def test_a_proven_or_serious_label_needs_a_reason_and_never_changes_in_bulk(demo_table, tmp_path):
    study = edited(demo_table, tmp_path, lambda table: table.assign(dx_type=["histo", "consensus"] * 90))
    worklist = Worklist(None, study)
    serious = np.isin(worklist.labels, SERIOUS)
    changing = worklist.labels != "Red spot"
    guarded = changing & (serious | study.trusted)
    for row in (np.argmax(guarded & serious & ~study.trusted), np.argmax(guarded & ~serious)):
        with pytest.raises(NeedsReason):
            acting(worklist).answer([row], "Red spot", " ")
        with pytest.raises(SeplError, match="Change it in Review"):
            sheet.save_labels(study, {row: "Red spot"}, "A")
    acting(worklist).answer_many(range(180), ["Red spot"] * 180)
    assert rows_in(worklist, "Relabelled") == np.flatnonzero(changing & ~guarded).tolist()
    acting(worklist).answer([row], "Red spot", "The slides were swapped")
    assert export.log_table(study)["comment"].iloc[-1] == "The slides were swapped"


def test_a_lesion_stays_in_conflict_until_its_labels_agree(study):
    worklist = Worklist(None, study)
    first = next(row for row in range(180) if worklist.lesion(row) and worklist.labels[row] not in SERIOUS)
    rows = [first, *worklist.lesion(first)]
    assert not rows_in(worklist, queues.FINDINGS)
    acting(worklist).answer([rows[1]], SERIOUS[0])
    acting(worklist).answer([first], worklist.labels[first])
    assert rows_in(worklist, queues.FINDINGS) == [first]
    acting(worklist).answer(rows, SERIOUS[0])
    assert not rows_in(worklist, queues.FINDINGS)


def test_the_ambiguous_queues_sentence_agrees_with_the_votes(worklist, run):
    for row in rows_in(worklist, queues.AMBIGUOUS):
        sentence = reasons.reason(worklist, worklist.review_state(), worklist.case(row), queues.AMBIGUOUS)
        assert ("split" in sentence) == (len(set(run.scores.layer_votes[row])) > 1)


def test_reviewers_at_once_lose_nothing(worklist):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: acting(worklist, f"R{n % 6}").answer([n // 6], worklist.labels[n // 6]), range(60)))
    assert [len(answers) for answers in worklist.review_state().answers.values()] == [6] * 10


@pytest.mark.slow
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
    assert alpha([*items, ["0", ""]]) == (pytest.approx(alpha_krippendorff(table)), 60)


@pytest.mark.slow
def test_retraining_trusts_corrections_and_decisions_outlive_a_re_import(worklist, study, run, demo_table):
    rows = rows_in(worklist)[:20]
    before = tally(worklist, worklist.review_state())
    relabel(worklist, rows, study.table["drawn_as"][rows])
    acting(worklist).answer([excluded := rows_in(worklist)[0]], EXCLUDE)
    after = tally(worklist, worklist.review_state())
    assert after.limits[0] <= after.limits[1] < before.limits[1]
    assert (
        after.errors == (study.table["drawn_as"] != study.table["label"])[rows].sum()
        and after.limits[0] <= before.limits[0] / 2
    )

    again = import_study([demo_table.parent], "demo")
    assert again.id == study.id and len(state.read(again).labels) == 20
    retrained = train(again, "again", run.settings)
    assert rows_in(Worklist(retrained, again), "Excluded") == [excluded]
    table = suspects(retrained).set_index("image_id")
    reviewed = table.loc[study.images["image_id"][rows]]
    assert len(table) == 134 and reviewed["p_wrong"].max() < 1e-6
    assert reviewed["label"].tolist() == study.table["drawn_as"][rows].tolist()
    comparison = compare([run, retrained], held_out=True)
    assert [entry.accuracy for entry in comparison.entries] == [
        one.record.results[0].accuracy for one in (run, retrained)
    ]
    assert comparison.images == 45 and not np.array_equal(run.scores.probabilities, retrained.scores.probabilities)


@pytest.mark.slow
def test_decisions_about_flipped_labels_never_reach_the_real_ones(study):
    flipped = train(study, "flipped", Settings(backbone=TINY, flip=0.3))
    worklist = Worklist(flipped, study)
    rows = np.flatnonzero(worklist.labels != study.images["label"]).tolist()
    acting(worklist).answer_many(rows, worklist.labels[rows].tolist())
    assert len(rows) == 54 == (assemble(study, flipped.settings).reviewed >= 0).sum()
    assert export.corrected_table(study)["label"].equals(study.table["label"])


@pytest.mark.slow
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
    assert 50 in assemble(planted, Settings()).split("West site").train and 50 in rows_in(worklist, queues.FINDINGS)
    acting(worklist).pair(50, turned, True)
    assert 50 not in assemble(planted, Settings()).split("West site").train

    def pair_is_open():
        cases = worklist.cases.iloc[queues.cases_in(worklist, worklist.review_state(), queues.FINDINGS)]
        return ((cases["row"] == 50) & (cases["other"] == turned)).any()

    acting(worklist).answer([turned], next(c for c in planted.info.classes if c != worklist.labels[50]))
    assert pair_is_open()
    acting(worklist).answer([50, turned], SERIOUS[0])
    assert not pair_is_open()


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


def small_study(folder, header, rows):
    write_pictures(folder, [f"{row.split(',')[0]}.png" for row in rows])
    (folder / "labels.csv").write_text("\n".join([header, *rows]))
    return import_study(folder, "small")


def test_a_corrected_label_is_never_exported_as_an_empty_cell(tmp_path):
    rows = ["ISIC_0024306,Benign,Nevus", "ISIC_0024307,Malignant,Melanoma", "ISIC_0024308,Vascular,"]
    study = small_study(tmp_path / "archive", "isic_id,diagnosis_2,diagnosis_3", rows)
    relabel(Worklist(None, study), [0, 1], ["vasc", "nv"])
    assert export.corrected_table(study)["diagnosis_3"].tolist() == ["vasc", "Nevus", ""]


def test_a_sheet_keeps_a_class_that_is_spelt_like_a_missing_value(tmp_path):
    study = small_study(tmp_path / "stains", "image,label", ["a,+", "b,-", "c,", "d,", "e,"])
    (tmp_path / "sheet.csv").write_text("image_id,label\nc,-\nd,n/a\ne,Unknown")
    known = {columns.spelling(label): label for label in [*study.info.classes, "unknown"]}
    assert sheet.read_labels(study, Source(str(tmp_path / "sheet.csv")), known) == {2: "-", 4: "unknown"}
