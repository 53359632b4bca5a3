"""Adding to a study, importing it again, editing its classes, and taking any of that back."""

import pytest

from sepl_core import SeplError, import_study
from sepl_core.cli import main
from sepl_core.importing import changes, classes, derived
from sepl_core.importing.choices import Choices, NeedsAnswer
from sepl_core.importing.study import Request, drafted, plan_for
from sepl_core.review import export, queues, state
from sepl_core.review.worklist import Worklist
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
