"""Adding to a study, importing it again, editing its classes, and taking any of that back."""

import shutil

import pytest
from streamlit.testing.v1 import AppTest

from sepl_core import SeplError, import_study
from sepl_core.cli import main
from sepl_core.importing import changes, classes, derived
from sepl_core.importing.choices import Choices, NeedsAnswer
from sepl_core.importing.study import Request, drafted, plan_for
from sepl_core.review import export, queues, state
from sepl_core.review.worklist import Worklist
from sepl_core.ui import study_edits
from sepl_core.workspace import studies
from tests.conftest import acting, rows_in, write_pictures
from tests.test_import_plan import brief


@pytest.fixture
def files(tmp_path):
    """Writes a folder of images that differ from all others, with a table if one is given."""
    seeds = iter(range(0, 1000, 20))

    def write(name, images="", table=""):
        (folder := tmp_path / name).mkdir(parents=True, exist_ok=True)
        write_pictures(folder, images.split(), next(seeds))
        if table:
            (folder / "t.csv").write_text(table.replace(" / ", "\n"))
        return folder

    return write


def test_the_stored_plan_reads_one_added_folder(files):
    import_study([files("N", "x/a.png y/b.png"), files("S", "x/c.png y/d.png")], "s")
    import_study(files("W", "X/e.png"), "s", add=True)
    study = import_study(files("loose", "f.png"), "s", add=True)
    assert brief(study) == "a=x@N b=y@N c=x@S d=y@S e=x@W f="
    with pytest.raises(NeedsAnswer, match="--folders domain/class"):
        import_study(files("E", "z/g.png"), "s", add=True)


def test_an_addition_goes_into_the_right_columns(files):
    study = import_study(files("1", "a.png b.png", "image,dx,clinic,age / a,mel,N,30 / b,nv,N,70"), "s")
    derived.split_by(study, "age", [50])
    study = import_study(files("2", "c.png", "file,diagnosis,hospital,Age / c,Melanoma,S,80"), "s", add=True)
    assert study.table.iloc[2].tolist() == ["c", "Melanoma", "S", "80"]
    assert brief(study) == "a=mel@age up to 50 b=nv@age over 50 c=mel@age over 50"
    assert brief(import_study(files("3", "Melanoma/d.png"), "s", add=True)).endswith("d=mel")


def test_labels_and_columns_for_images_that_are_already_there(files):
    import_study(files("1", "p1/a.png p1/b.png p2/c.png", "image,label / a,x / b, / c,y"), "s")
    study = import_study(files("2", table="file,label,pid / b.png,y,7 / c.png,x,7 / a.png,,") / "t.csv", "s", add=True)
    assert brief(study) == "a=x b=y#7 c=x#7" and study.left_out.empty
    assert {"Given a label: 1 image.", "Given another label: 1 image.", "New columns: “pid”."} <= set(study.info.change)
    study = import_study(files("3", table="image,grade / a,low / b,high / c,low") / "t.csv", "s", add=True)
    assert brief(study) == "a=x b=y#7 c=x#7" and study.table["grade"].tolist() == ["low", "high", "low"]


def test_a_file_that_comes_later_gets_its_row(files):
    study = import_study(files("1", "a.png", "image,label,clinic / a,x,N / b,y,S / c,y,S"), "s")
    assert study.left_out["image"].tolist() == ["b", "c"]
    study = import_study(files("2", "b.png"), "s", add=True)
    assert brief(study) == "a=x@N b=y@S" and study.left_out["image"].tolist() == ["c"]
    assert export.corrected_table(study)["image"].str[0].sort_values().tolist() == ["a", "b", "c"]


def test_a_waiting_row_goes_only_to_its_own_file(files):
    import_study(files("1", "1.png 2.png", "image,label,pid / 1,x,P / 2,y,Q / 2,x,Q / 3,y,R / 4,y,P"), "s")
    assert brief(import_study(files("2", "2.png 3.png"), "s", add=True)).endswith("2.png= 3=")
    study = import_study(files("3", "y/4.png"), "s", add=True)
    assert brief(study).endswith("4=y#P") and study.left_out["image"].tolist() == ["2", "3"]
    assert import_study(files("1"), "s").left_out["image"].tolist().count("4") == 0


def test_a_copy_under_another_name_overrules_nothing_and_a_moved_file_is_followed(files):
    first = files("1", "a.png b.png", "image,label,patient / a,x,P / b,y,Q")
    import_study(first, "s")
    second = files("2", table="image,label,patient / z,x,R / b,x,")
    shutil.copy(first / "a.png", second / "z.png")
    shutil.move(first / "b.png", second)
    study = import_study(second, "s", add=True)
    assert brief(study) == "a=x#P b=x#Q" and not study.source_problems()
    assert study.left_out["image"].tolist() == ["z.png"]


def test_a_column_for_known_images_takes_the_place_of_labels_only_when_asked(files):
    import_study(files("1", "a.png b.png", "image,stage / a,0 / b,1"), "s", choices=Choices(label="stage"))
    assert brief(import_study(files("2", table="image,grade / a,1 / b,2") / "t.csv", "s", add=True)) == "a=0 b=1"
    table = files("3", table="image,diagnosis / a,x / b,y") / "t.csv"
    with pytest.raises(NeedsAnswer, match="already in the study"):
        import_study(table, "s", add=True)
    assert brief(import_study(table, "s", add=True, choices=Choices(label=""))) == "a=0 b=1"


def test_a_table_alone_finds_the_right_clinics_images(files):
    import_study(files("1", "1.png 2.png 3.png", "image,label,clinic / 1,x,N / 2,x,N / 3,x,N"), "s")
    with pytest.raises(NeedsAnswer, match="another clinic's table"):
        import_study(files("2", table="image,label,clinic / 1,y,S / 2,y,S") / "t.csv", "s", add=True)
    import_study(files("2", "1.png 2.png"), "s", add=True)
    downloads = files("3", "holiday/2.png", "image,label,clinic / 1,z,S / 2,z,N / 3,z,N")
    assert brief(import_study(downloads / "t.csv", "s", add=True)) == "1=x@N 1.png=z@S 2=z@N 2.png=y@S 3=z@N"


def test_an_addition_brings_a_new_class_by_its_column_or_its_folder(files):
    import_study(files("1", "a.png b.png", "image,mel,nv / a,1,0 / b,0,1"), "s")
    import_study(files("2", "c.png", "image,mel,nv,df / c,0,0,1"), "s", add=True)
    assert brief(import_study(files("bcc", "d.png"), "s", add=True)) == "a=mel b=nv c=df d=bcc"


def test_one_readers_correction_does_not_outvote_the_others(files):
    rows = " / ".join(f"{name},{label},{label},{label}" for name, label in zip("abcdef", "xxxyyy", strict=True))
    import_study(files("1", " ".join(f"{name}.png" for name in "abcdef"), f"image,rater1,rater2,rater3 / {rows}"), "s")
    study = import_study(files("2", table="image,rater1 / a,y") / "t.csv", "s", add=True)
    assert (study.table["rater1"][0], study.images["label"][0]) == ("y", "x")


def test_another_finding_is_no_renaming(files):
    first = files("1", "a.png b.png", "image,Mass,Edema / a,1,1 / b,0,0")
    import_study(first, "s", choices=Choices(finding="Edema"))
    import_study(files("2", "c.png", "image,Mass,Edema / c,1,0"), "s", add=True)
    study = import_study(first, "s", choices=Choices(finding="Mass"))
    assert brief(study) == "a=Mass b=No Mass c=Mass" and not study.info.former


def test_importing_again_keeps_what_was_declined_and_asks_before_losing_every_label(files):
    folder = files("1", "a.png b.png", "image,label,clinic,patient / a,x,N,1 / b,y,S,2")
    import_study(folder, "s", choices=Choices(domain="", group=""))
    assert brief(import_study(folder, "s")) == "a=x b=y"
    (folder / "t.csv").unlink()
    with pytest.raises(NeedsAnswer, match="find-images"):
        import_study(folder, "s")


def test_an_old_label_never_comes_to_mean_another_class(files, capsys):
    import_study(files("1", "x/a.png y/b.png"), "s")
    import_study(files("2", "y/c.png"), "s", add=True)
    assert main(["classes", "s", "--rename", "x=z"]) == 0
    assert main(["classes", "s", "--rename", "y=x"]) == 1 and "once meant" in capsys.readouterr().err
    twice_undone = changes.undo(changes.undo(studies.find("s")))
    assert twice_undone.class_now("z") == "x"


def test_ids_that_a_new_clinic_repeats_are_asked_about(files):
    import_study(files("1", "a.png b.png", "image,label,clinic,patient / a,x,N,1 / b,y,N,2"), "s")
    more = files("2", "c.png d.png", "image,label,hospital,pid / c,x,S,1 / d,y,S,2")
    with pytest.raises(NeedsAnswer, match="--ids-within clinic"):
        import_study(more, "s", add=True)
    assert import_study(more, "s", add=True, choices=Choices(ids_within="clinic")).images["group"].nunique() == 4


def test_proof_under_another_name_keeps_the_earlier_trust(files):
    import_study(files("1", "a.png b.png", "image,label,dx_type / a,x,histo / b,y,eye"), "s")
    study = import_study(files("2", "c.png", "image,label,how / c,x,Biopsy"), "s", add=True, confirmed="how")
    assert study.trusted.tolist() == [True, False, True]


def test_importing_again_keeps_additions_and_drops_removed_rows(files):
    first = files("1", "a.png b.png c.png", "image,label / a,x / b,y / c,y") / "t.csv"
    import_study(first, "s")
    import_study(files("1/more", "d.png", "image,label / d,x") / "t.csv", "s", add=True)
    first.write_text("image,label\na,renamed\nb,y\n")
    assert brief(import_study(first, "s")) == "a=renamed b=y d=renamed"
    assert brief(import_study(first, "s", replace=True)) == "a=renamed b=y"


def test_decisions_follow_a_renamed_class_and_return_when_contradicted(files):
    table = files("1", "a.png b.png c.png d.png", "image,label / a,mel / b,nv / c,nv / d,nv") / "t.csv"
    worklist = Worklist(None, import_study(table, "s"))
    for row, label in enumerate(["mel", "nv", "mel"]):
        acting(worklist).answer([row], label)
    table.write_text("image,label\na,melanoma\nb,nv\nc,nv\nd,nv\n")
    study = import_study(table, "s")
    assert sorted(state.read(study).labels.values()) == ["melanoma", "melanoma", "nv"]
    assert study.info.serious == ["melanoma"]

    table.write_text("image,label\na,melanoma\nb,melanoma\nc,melanoma\nd,nv\n")
    worklist = Worklist(None, import_study(table, "s"))
    assert rows_in(worklist, queues.DISAGREE) == [1] and len(worklist.review_state().labels) == 2
    acting(worklist).answer([1], "nv", "looked again")
    assert rows_in(worklist, queues.DISAGREE) == [] and worklist.label_now(worklist.review_state(), 1) == "nv"


def test_classes_are_merged_named_and_ordered_and_it_lasts(files, capsys):
    folder = files("1", "0/a.png 1/b.png 2/c.png two/d.png")
    import_study(folder, "s")
    assert main(["classes", "s", "--rename", "two=2", "--show-as", "0=None", "--serious", "2", "--order", "2,1,0"]) == 0
    assert "“two” becomes “2”." in capsys.readouterr().out
    study = import_study(folder, "s")
    assert brief(study) == "a=0 b=1 c=2 d=2"
    assert (study.info.classes, study.info.ordered, study.info.serious) == (["2", "1", "0"], True, ["2"])
    assert study.class_name("0") == "None"
    assert main(["classes", "s", "--order", "2,1"]) == 1 and 'lacks the class "0"' in capsys.readouterr().err
    study = import_study(files("2", "1/e.png 3/f.png"), "s", add=True)
    assert not study.info.ordered and any("no longer grades" in sentence for sentence in study.info.change)


def test_an_older_run_follows_a_merge(study, run):
    first, second = study.info.classes[:2]
    before = Worklist(run, study)
    with changes.editing(study) as (info, content):
        classes.rename(info, content, {first: second})
    after = Worklist(run, studies.find("demo"))
    merged = before.labels == first
    assert first not in {*after.suggested, *after.choices()}
    assert not (after.p_wrong[merged] > before.p_wrong[merged] + 1e-3).any()
    assert (after.p_wrong < before.p_wrong - 0.1).any()


def test_a_preview_changes_nothing_and_undo_goes_back_step_by_step(files, capsys):
    first = brief(import_study(files("1", "x/a.png y/b.png"), "s"))
    add = ["import", str(files("2", "x/c.png")), "--name", "s", "--add"]
    assert main([*add, "--preview"]) == 0 and "Added: 1 image." in capsys.readouterr().out
    assert brief(studies.find("s")) == first
    for command in (add, add, ["classes", "s", "--rename", "x=z"], ["rename", "study", "s", "t"]):
        assert main(command) == 0
    acting(Worklist(None, studies.find("t"))).answer([1], "z")
    assert main(["undo", "t"]) == 0 and brief(studies.find("t")) == "a=x b=y c=x"
    assert list(state.read(studies.find("t")).labels.values()) == ["x"]
    assert main(["undo", "t"]) == 0 and brief(studies.find("t")) == first
    assert main(["undo", "t"]) == 1


def test_a_held_change_never_overwrites_a_later_one(files):
    study = import_study(files("1", "x/a.png y/b.png"), "s")
    request = Request([files("2", "x/c.png")], "s", add=True)
    with drafted(request, plan_for(request)) as draft:
        draft.hold()
    with changes.editing(study) as (info, _):
        info.serious = ["y"]
    with pytest.raises(SeplError, match="changed elsewhere"):
        changes.pending(study).apply()
    assert (studies.find("s").info.serious, studies.find("s").info.count) == (["y"], 2)


def test_an_order_that_differs_only_in_an_absent_grade_is_kept(files):
    folder = files("grades", "a.png b.png c.png", "image,label / a,0 / b,1 / c,3")
    study = import_study(folder, "small", order=["0", "1", "3"])
    with changes.editing(study) as (info, _):
        classes.set_order(info, ["0", "1", "2", "3"])
    info = studies.find("small").info
    assert info.grades == ["0", "1", "2", "3"]
    assert info.change == ["The grades, from the lowest up: 0, 1, 2, 3."]


def test_an_edit_that_changes_nothing_writes_nothing(files, monkeypatch):
    study = import_study(files("plain", "a.png b.png", "image,label / a,x / b,y"), "small")
    monkeypatch.setattr(studies, "write", lambda *_: pytest.fail("a draft was written"))
    with changes.editing(study) as (info, _):
        info.serious = []
    assert not changes.can_undo(study)


def test_cuts_are_offered_for_a_column_of_numbers_that_only_later_rows_fill(files, monkeypatch):
    monkeypatch.setattr(study_edits, "SAMPLED_CELLS", 2)
    folder = files("ages", "a.png b.png c.png", "image,label,age / a,x, / b,y, / c,x,40")
    page = AppTest.from_function(show_domain_form, args=(import_study(folder, "small"),)).run()
    assert [field.label for field in page.selectbox[0].select("age").run().text_input] == ["Cut after these values"]


def show_domain_form(study):
    from sepl_core.ui.study_edits import edit_domains  # AppTest runs this function's source by itself

    edit_domains(study)
