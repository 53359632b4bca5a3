import io
import re
from dataclasses import replace

import docx
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from sepl_core import SeplError, Settings, import_study, train
from sepl_core.clinic.adapt import adapt
from sepl_core.clinic.evaluate import evaluate
from sepl_core.reporting import tables
from sepl_core.reporting.report import checklist
from sepl_core.reporting.report.build import report
from sepl_core.reporting.report.methods import methods
from sepl_core.reporting.report.subject import Subject
from sepl_core.review.reviewer import Reviewer
from sepl_core.review.state import EXCLUDE
from sepl_core.review.worklist import Worklist
from sepl_core.scoring.diagnostic import Calls, net_benefit
from sepl_core.workspace import runs
from tests.conftest import TINY, clinic_from, edited
from tests.test_cli import sepl


def word_tables(data):
    found = [
        [[cell.text for cell in row.cells] for row in table.rows] for table in docx.Document(io.BytesIO(data)).tables
    ]
    return {rows[0][0]: pd.DataFrame(rows[1:], columns=rows[0]).set_index(rows[0][0]) for rows in found}


def test_the_statistics_agree_with_scikit_learn_and_statsmodels():
    rng = np.random.default_rng(0)
    present = rng.random(300) < 0.3
    chance = (rng.random(300) + 0.4 * present).round(1) / 1.5
    called = chance > 0.5
    found = Calls(present, called, chance, np.arange(300)).figures()
    precision, recall, _, _ = metrics.precision_recall_fscore_support(present, called, average=None)
    assert [one.value for one in found[:4]] == pytest.approx([recall[1], recall[0], precision[1], precision[0]])
    assert found.auroc.value == pytest.approx(metrics.roc_auc_score(present, chance))
    for one in found[:4]:
        assert (one.low, one.high) == pytest.approx(proportion_confint(one.hits, one.total, method="wilson"), abs=1e-6)
    (_, false), (_, true) = metrics.confusion_matrix(present, called)
    assert net_benefit(present, called, 0.2) == pytest.approx((true - false / 4) / 300)


@pytest.mark.slow
@pytest.mark.usefixtures("few_copies")
def test_the_report_holds_the_scored_answers_and_every_image(study, demo_table, tmp_path):
    def change(table):
        table.loc[:4, "label"] = ""
        table.loc[5, "image"] = "SECRET.jpg"
        return table.replace({"domain": {"East site": "<b>East</b> $x^$"}})[:150]

    study = edited(demo_table, tmp_path, change)
    first = train(study, "first", Settings(backbone=TINY))
    Reviewer(Worklist(first, study), "Dr Hidden", "a").answer([20], EXCLUDE)
    Reviewer(Worklist(first, study), "Dr Hidden", "b").answer(
        [30], next(c for c in study.info.classes if c != study.images["label"][30]), "a reason"
    )
    run = train(study, "second", Settings(backbone=TINY, each_domain=True))
    assert (
        sepl("report", "second", "--out", tmp_path / "r.docx")
        == sepl("report", "second", "--out", tmp_path / "r.html")
        == 0
    )
    found = word_tables((tmp_path / "r.docx").read_bytes())

    flow = found["Step"]["Images"].astype(int)
    assert flow["Rows and files offered"] == 150 == flow[flow.index.str.startswith("–")].sum()
    assert flow["– Not used: no label"] == 5 and flow["– Excluded from training in review, and still tested"] == 1
    assert found["From"]["Images"].tolist() == ["1"]
    answers = tables.scored_answers(run).query("tested_as == 'held_out'")
    flagged = answers[answers["needs_attention"]]
    row = found["Diagnosis"].loc["Any serious class (the flag)"]
    assert f"({flagged['label'].isin(run.record.serious).sum()} of {len(flagged)};" in row["PPV"]

    page = (tmp_path / "r.html").read_text()
    assert row["PPV"] in page and page.count("<img") == 2 and "&lt;b&gt;East" in page
    assert "cannot know what a reviewer saw elsewhere" in page
    assert not re.search("SECRET|Hidden|synthetic_0|<b>|https?://", page)


@pytest.mark.slow
def test_evaluations_and_adaptations_have_reports_that_say_what_they_are(run, clinic_table, tmp_path):
    clinic = clinic_from(clinic_table, tmp_path)
    assert b"applied, unchanged" in report(evaluate(clinic, run, "tested"), ".html")
    assert list(word_tables(report(adapt(clinic, run, "adapted"), ".DOCX"))["Model"].index) == ["Before", "After"]
    with pytest.raises(SeplError, match=r"\.docx or \.html"):
        report(run, ".pdf")


@pytest.mark.parametrize(
    ("changes", "said", "unsaid"),
    [
        ({"preset": "paper", "rounds": 0}, "no semi-supervised round", "MixMatch"),
        ({"preset": "paper", "semi_supervised": "softmatch"}, "3 rounds of SoftMatch", "MixMatch"),
        ({"learner": "erm"}, "its last block had been fine-tuned", "the first"),
        ({}, "pretrained and frozen", "Kappa"),
    ],
)
def test_the_methods_name_only_the_steps_that_the_run_took(run, changes, said, unsaid):
    subject = Subject(run)
    subject.record = replace(run.record, settings=replace(run.settings, **changes))
    text = " ".join(paragraph.text for paragraph in methods(subject))
    assert said in text and unsaid not in text
    assert ("SoftMatch" in subject.record.method) == ("SoftMatch" in text)


def test_the_appendix_names_every_item_of_both_checklists():
    def numbers(column):
        text = " ".join(topic[column] for topic in checklist.TOPICS)
        ranges = (range(int(a), int(b) + 1) for a, b in re.findall(r"(\d+) to (\d+)", text))
        return {*map(int, re.findall(r"\d+", text))}.union(*ranges)

    assert numbers(1) == set(range(1, 28)) and numbers(2) == set(range(1, 45))


def test_a_report_names_no_file_that_was_left_out_as_a_copy(study, demo_table, tmp_path):
    first = study.images.iloc[0]
    (folder := tmp_path / "later").mkdir()
    (folder / "copy.jpg").write_bytes(study.read(0))
    other = next(label for label in study.info.classes if label != first["label"])
    (folder / "labels.csv").write_text(f"image,label\ncopy.jpg,{other}")
    study = import_study(folder, "demo", add=True)
    assert first["image_id"] in study.not_imported["reason"].iloc[0]
    page = report(runs.find("run"), ".html").decode()
    assert "a copy of another" in page and first["image_id"] not in page
