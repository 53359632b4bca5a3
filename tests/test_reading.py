"""The blind reading protocol."""

import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score
from streamlit.testing.v1 import AppTest

from sepl_core import SeplError
from sepl_core.data import demo
from sepl_core.reporting import packet, reading_results
from sepl_core.review import protocol, reasons
from sepl_core.review.protocol import Team
from sepl_core.review.state import EXCLUDE
from sepl_core.review.tally import tally
from sepl_core.scoring.agreement import kappa
from sepl_core.workspace import decisions, files
from tests.conftest import acting, rows_in


def read_truly(worklist, reader):
    study = worklist.study
    task = protocol.task_of(study, reader)
    for key in task.unread:
        task.read(key, study.table["drawn_as"][study.row_of[key]], files.new_id())
    task.hand_in(files.new_id())


def test_each_image_gets_its_reads_from_people_who_have_not_seen_it(worklist):
    acting(worklist, "Bo (bo@clinic.test)").comment(0, "seen")
    reading = protocol.assign(worklist, "x", Team("L", ["A", "BO@clinic.test", "C", "a"], "J", 2), range(180), 30)
    assert sorted(reading.labels) == sorted(worklist.keys[1:31]) and not set(rows_in(worklist)) & set(range(1, 31))
    assert [len(set(one.keys)) for one in reading.assignments] == [20] * 3
    assert set(Counter(key for one in reading.assignments for key in one.keys).values()) == {2}
    assert protocol.task_of(worklist.study, "Bo (bo@clinic.test)") and not protocol.task_of(worklist.study, "J")
    with pytest.raises(SeplError, match="being read blind"):
        acting(worklist, "J").answer([1], worklist.labels[1])
    for team, cause in ((Team("L", ["A", "B"], "a", 1), "is a reader"), (Team("L", ["A", "a"], "J", 2), "two readers")):
        with pytest.raises(SeplError, match=cause):
            protocol.assign(worklist, "x", team, None, 10)


@pytest.mark.slow
def test_an_audit_finds_the_true_rate_and_only_the_adjudicator_changes_a_label(worklist, study):
    wrong = np.flatnonzero(study.table["drawn_as"] != study.table["label"])
    reading = protocol.assign(worklist, "audit", Team("L", ["A", "B"], "J", 2), None, 500)
    read_truly(worklist, "A")
    assert not worklist.review_state().answers and "nothing to undo" in acting(worklist, "A").undo()
    read_truly(worklist, "B")
    assert sorted(rows_in(worklist, "Readers disagree")) == wrong.tolist() and not rows_in(worklist, "Relabelled")
    assert protocol.waiting(study, "j") == [("J", len(wrong), False)] and not protocol.waiting(study, "A")
    assert f"in dispute: {len(wrong)}." in reading_results.audit(worklist, worklist.review_state(), reading).detail

    for who in ("L", "A", "J"):
        assert not rows_in(worklist, "Relabelled")
        for row in wrong.tolist():
            acting(worklist, who).answer([row], study.table["drawn_as"][row], "a reason")
    decided = worklist.review_state()
    assert f"found {len(wrong)} wrong" in reading_results.audit(worklist, decided, reading).detail
    table = reading_results.agreement(worklist, decided, reading).set_index("Between")["Kappa"]
    assert (
        table["A and B"].startswith("1.00 (0.9")
        and table["A and the label"].startswith("0.8")
        and "B and the model" in table
    )


def test_a_dispute_is_told_as_it_is_and_the_model_stays_out_of_an_audit(worklist, study):
    reading = protocol.assign(worklist, "audit", Team("L", ["A", "B"], "J", 2), None, 500)
    doubted = np.flatnonzero(worklist.suggested != "").tolist()

    def told(row):
        return reasons.reason(worklist, worklist.review_state(), worklist.case(row), "Readers disagree")

    assert doubted and not any(worklist.suggestion(worklist.review_state(), row) for row in doubted)
    read_truly(worklist, "A")
    read_truly(worklist, "B")
    first, *others = rows_in(worklist, "Readers disagree")
    assert told(first).startswith("The label is disputed: A said") and not worklist.suggestion(
        worklist.review_state(), first
    )
    acting(worklist, "J").answer([first], study.table["drawn_as"][first], "a reason")
    assert told(first).startswith("Already reviewed")
    decided = worklist.review_state()
    assert {word: len(keys) for word, keys in reading_results.outcome(decided, reading).items()} == {
        "Label confirmed": 179 - len(others),
        "Given a new label": 1,
        "Waiting for the adjudicator": len(others),
    }
    assert tally(worklist, decided).errors == 1 and not tally(worklist, decided).recent


def test_a_further_audit_adds_to_the_sample_unless_labels_were_reviewed_between(worklist):
    def audited():
        reading = protocol.assign(worklist, "audit", Team("L", ["A"], "J", 1), None, 20)
        read_truly(worklist, "A")
        return " ".join(reading_results.audit(worklist, worklist.review_state(), reading)[1:])

    assert re.search("of the 180 labels.* sample of 20,.* more would halve", audited())
    assert re.search("of the 180 labels.* sample of 40 .earlier audits included", audited())
    acting(worklist).answer(rows_in(worklist)[:1], EXCLUDE)
    assert re.search("of the 139 labels.* sample of 20,", audited())


def test_a_packet_holds_no_names_and_merges_once(worklist, study):
    protocol.assign(worklist, "x", Team("Lead Name", ["Reader Name"], "Judge Name", 1), range(180), 4)
    task = protocol.task_of(study, "reader name")
    page = packet.make(task).decode()
    assert not any(word in page for word in ("Name", "synthetic_", " site", *task.assignment.keys))

    def send(*answers):
        return packet.merge(
            study, json.dumps({"format": 2, "packet": task.assignment.token, "answers": answers}).encode()
        )

    assert send(0, None, 4, None).endswith("2 to go.") and send(0, None, 4, None).startswith("Saved 0")
    for bad in ((0, 1), (0, 5, 0, 0), (0, -1, 0, 0), ("x", 0, 0, 0)):
        with pytest.raises(SeplError, match="not a file of answers"):
            send(*bad)
    assert "an earlier answer differs" in send(1, 1, 4, 2) and "already handed in" in send(1, 1, 4, 2)
    log = decisions.read(study)
    assert log["action"].tolist() == ["read"] * 4 + ["finish"] and log["to_label"][0] == study.info.classes[0]


def test_closing_a_reading_frees_its_images(worklist, study):
    reading = protocol.assign(worklist, "x", Team("L", ["A"], "J", 1), range(180), 5)
    protocol.close(study, reading, "L")
    assert len(rows_in(worklist)) == 180 and not protocol.task_of(study, "A")


@pytest.mark.parametrize(("count", "shares"), [(20, [0.5, 0.3, 0.2]), (150, [0.8, 0.15, 0.05])])
def test_kappa_matches_scikit_learn_and_its_interval_holds(count, shares):
    rng = np.random.default_rng(0)
    held = []
    for _ in range(200):
        first, other = rng.choice(3, (2, count), p=shares)
        second = np.where(rng.random(count) < 0.7, first, other)
        figure = kappa(first, second, np.arange(count))
        held.append(figure.low <= 0.7 <= figure.high)
    assert figure.value == pytest.approx(cohen_kappa_score(first, second)) and np.mean(held) >= 0.92


def test_halving_an_audits_range_takes_about_three_times_as_many_again():
    assert 260 <= reading_results.cases_to_halve(0.2, 100) <= 320


def test_an_audit_whose_images_have_left_the_study_has_no_result(worklist):
    reading = protocol.assign(worklist, "audit", Team("L", ["A"], "J", 1), None, 1)
    reading = replace(reading, labels={"a key that is gone": "x"})
    assert "no result yet" in reading_results.audit(worklist, worklist.review_state(), reading).headline


def test_diagnose_shows_a_blind_reader_no_labelled_cases_until_they_hand_in(worklist, run):
    protocol.assign(worklist, "audit", Team("L", ["A"], "J", 1), None, 2)
    page = AppTest.from_file(files.packaged("pages", "diagnose.py"), default_timeout=600)
    page.session_state["model"] = run.id
    page.run().main.file_uploader[0].upload("new.jpg", demo.new_picture(1))

    def sees_similar_cases(name):
        page.session_state["name"] = name
        headings = [heading.value for heading in page.run().subheader]
        assert not page.exception and "Plausible diagnoses" in headings
        return "The most similar labelled cases" in headings

    assert sees_similar_cases("J")
    assert not sees_similar_cases("A")
    read_truly(worklist, "A")
    assert sees_similar_cases("A")
