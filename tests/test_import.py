import shutil
import zipfile

import numpy as np
import pytest

from sepl_core import SeplError, import_study
from sepl_core.data import limits
from sepl_core.data.decode import decode
from sepl_core.importing import derived, reading
from sepl_core.importing.choices import Choices, NeedsAnswer
from sepl_core.workspace import jobs, studies
from tests.conftest import picture, rows_of, write_pictures

CODES = ["mel", "nv", "bkl", "akiec", "vasc", "nv"]
IDS = [f"ISIC_00243{10 + n}" for n in range(6)]
LESIONS = ["HAM_1", "HAM_2", "HAM_3", "HAM_4", "HAM_5", "HAM_2"]


def lines(header, *columns, separator=","):
    return "\n".join([header.replace(",", separator), *(separator.join(row) for row in zip(*columns, strict=True))])


@pytest.mark.parametrize("layout", ["zips", "tab", "no extension", "kaggle", "paper's copy", "isic 2018", "isic-cli"])
def test_every_ham10000_layout_gives_the_same_study(tmp_path, layout):
    root = tmp_path / "ham"
    names = [f"{name}.jpg" for name in IDS]
    folders = {
        "kaggle": ["HAM10000_images_part_1", "ham10000_images_part_1"],
        "paper's copy": ["Skin Cancer/Skin Cancer"],
        "isic 2018": ["ISIC2018_Task3_Training_Input"],
    }
    for folder in folders.get(layout, ["."]):
        write_pictures(root / folder, names)
    (root / "LICENSE.txt").write_text('Some terms, with "quotes\nand, more, commas, than, before\n')
    if layout == "zips":
        for part in (0, 1):
            with zipfile.ZipFile(root / f"HAM10000_images_part_{part + 1}.zip", "w") as archive:
                for name in names[part::2]:
                    archive.write(root / name, name)
                    (root / name).unlink()
    if layout == "isic 2018":
        classes = sorted(set(CODES))
        ticks = [[str(float(code == c)) for code in [*CODES, "nv"]] for c in classes]
        (root / "GroundTruth.csv").write_text(
            lines("image," + ",".join(classes).upper(), [*IDS, "ISIC_0035068"], *ticks)
        )
        (root / "LesionGroupings.csv").write_text(lines("image,lesion_id", IDS[::-1], LESIONS[::-1]))
    elif layout == "isic-cli":
        third = [
            '"Melanoma, NOS"',
            "Nevus",
            "Pigmented benign keratosis",
            '"Squamous cell carcinoma, NOS"',
            "",
            "Nevus",
        ]
        second = ["x"] * 4 + ["Benign soft tissue proliferations - Vascular", "x"]
        (root / "metadata.csv").write_text(
            lines("isic_id,diagnosis_2,diagnosis_3,lesion_id", IDS, second, third, LESIONS)
        )
    else:
        name = "HAM10000_metadata" + {"tab": ".tab", "no extension": ""}.get(layout, ".csv")
        (root / name).write_text(
            lines("lesion_id,image_id,dx", LESIONS, IDS, CODES, separator="\t" if layout == "tab" else ",")
        )
        (root / "hmnist_8_8_L.csv").write_text("pixel0000,pixel0001,label\n" + "1,2,3\n" * 30_000)
    study = import_study(root, "ham")
    assert rows_of(study, "image_id", "label", "group") == list(zip(IDS, CODES, LESIONS, strict=True))
    assert len(study.not_imported) == (layout == "isic 2018")
    assert (study.class_name("mel"), study.info.serious) == ("Melanoma", ["akiec", "mel"])


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "pattern",
    ["{c}/{n}", "{d}/{c}/{n}", "all/{s}/{c}/{n}", "{s}/{d}/{c}/{n}", "all/all/{d}/{s}/{c}/{n}", "{c}/case {n}/{n}"],
)
def test_folders(tmp_path, pattern, zipped):
    rows = [{"n": n, "c": "ab"[n % 2], "d": "xy"[n // 4], "s": ["train", "Test"][n % 3 == 0]} for n in range(8)]
    root = write_pictures(
        tmp_path / "in", [pattern.format(**row) + ".png" for row in rows] + [".hidden/9.png", "__MACOSX/a/._1.png"]
    )
    (root / "Thumbs.db").write_bytes(b"x")
    study = import_study(shutil.make_archive(str(root), "zip", root) if zipped else root, "x")
    assert rows_of(study) == [
        (str(r["n"]), r["c"], r["d"] * ("{d}" in pattern), f"case {r['n']}" * ("case" in pattern)) for r in rows
    ]


def test_bad_rows_are_listed_and_the_rest_imports(tmp_path):
    root = write_pictures(tmp_path / "in", ["a/1.png", "b/1.png", "a/2.png", "a/unlisted.png"])
    (root / "a/3.png").write_bytes(b"broken")
    (root / "t.csv").write_text("image,label\na/1.png,x\nb/1.png,y\na/2.png,x\na/3.png,x\nb/2.png,y\na/2.png,y\n1,x\n")
    study = import_study(root, "x")
    assert rows_of(study, "image_id", "label") == [("2", "x"), ("a/1.png", "x"), ("b/1.png", "y"), ("unlisted", "")]
    reasons = dict(study.left_out[["row", "reason"]].to_numpy())
    assert [reasons[row].split()[:3] for row in "5678"] == [
        ["Not", "a", "JPEG,"],
        ["No", "image", "file"],
        ["The", "same", "image"],
        ["2", "different", "files"],
    ]


def test_a_cancelled_or_failed_import_leaves_nothing(tmp_path, home):
    def cancel(stage, done, total):
        if stage == "Saving":
            raise jobs.Cancelled

    with pytest.raises(jobs.Cancelled):
        import_study(write_pictures(tmp_path / "in", ["a/1.png", "b/2.png"]), "x", progress=cancel)
    (tmp_path / "in/a/1.png").write_bytes(b"")
    with pytest.raises(SeplError, match="No image could be imported"):
        import_study(tmp_path / "in/a", "x")
    assert [path.name for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"] == []


def test_changed_and_moved_files_are_reported(tmp_path):
    root = write_pictures(tmp_path / "in", ["a/1.png", "a/2.png", "b/3.png"])
    study = import_study(root, "x")
    picture(9).save(root / "a/1.png")
    (root / "a/2.png").unlink()
    (root / "b/3.png").touch()
    first, second = study.source_problems()
    assert "image 1 has changed" in first and "image 2 has moved" in second


def test_adding_decodes_only_new_images_and_a_name_is_not_overwritten(tmp_path, monkeypatch):
    root = write_pictures(tmp_path / "in", ["a/1.png", "b/2.png"])
    import_study(root, "x")
    write_pictures(root, ["B/1.png"], 5)
    decoded = []
    monkeypatch.setattr(reading.decode, "decode", lambda data, side: decoded.append(data) or decode(data, side))
    assert rows_of(import_study(root, "x", add=True), "image_id", "label") == [("1", "a"), ("2", "b"), ("B/1.png", "b")]
    assert len(decoded) == 1
    with pytest.raises(SeplError, match="holds other images"):
        import_study(write_pictures(tmp_path / "other", ["c/1.png", "d/2.png"], 20), "x")


def test_zip_entries_write_nowhere_and_roots_confine(tmp_path):
    root = write_pictures(tmp_path / "in", ["ok.png"])
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        archive.write(root / "ok.png", "../../escaped.png")
    assert import_study(tmp_path / "z.zip", "zip").info.count == 1
    assert not list(tmp_path.parent.rglob("escaped.png"))

    outside = write_pictures(tmp_path / "outside", ["secret.png"], 3)
    (root / "link.png").symlink_to(outside / "secret.png")
    (root / "t.csv").write_text(f"image,label\nok.png,a\n{outside}/secret.png,b\n../outside/secret.png,b\nlink.png,b\n")
    assert rows_of(import_study(root / "t.csv", "confined", roots=[root]), "image_id") == [("ok",)]
    with pytest.raises(SeplError, match="outside the folders"):
        import_study(root / ".." / "outside", "x", roots=[root])


@pytest.mark.parametrize(
    ("limit", "what"),
    [("ROWS", "files|images"), ("CLASSES", "classes"), ("UNPACKED_BYTES", "unpacked"), ("FILE_BYTES", "bytes in one")],
)
def test_limits(tmp_path, monkeypatch, limit, what):
    root = write_pictures(tmp_path / "in", ["a/1.png", "b/2.png", "c/3.png"])
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(SeplError, match=f"Too many ({what})"):
        import_study(shutil.make_archive(str(root), "zip", root), "x")


def test_medmnist_files_become_domains_with_class_names(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {view: rng.integers(256, size=(420, 8, 8), dtype=np.uint8) for view in "acs"}
    for view, images in arrays.items():
        np.savez_compressed(
            tmp_path / f"organ{view}mnist_64.npz", train_images=images, train_labels=np.arange(420)[:, None] % 2 * 6
        )
    study = import_study(sorted(tmp_path.glob("*.npz")), "organ")
    assert (study.info.classes, study.domains) == (["bladder", "liver"], ["organamnist", "organcmnist", "organsmnist"])
    assert np.array_equal(np.asarray(decode(study.read(421)))[..., 0], arrays["c"][1])
    setup = derived.paper_setup(study, "organ")
    shutil.rmtree(study.folder)
    assert set(setup.images.groupby(["domain", "label"]).size()) == {200} and not setup.source_problems()


def test_a_path_that_starts_like_a_home_folder_gets_a_plain_error():
    with pytest.raises(SeplError, match="no file or folder"):
        import_study("~Desktop/images", "x")


def test_3d_sets_are_refused(tmp_path):
    np.savez(tmp_path / "x.npz", train_images=np.zeros((4, 8, 8, 8), np.uint8), train_labels=np.zeros((4, 1), int))
    with pytest.raises(SeplError, match="3D"):
        import_study(tmp_path / "x.npz", "x")
    assert not studies.all_studies()


def test_medmnist_findings_and_grades(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(5, 8, 8), dtype=np.uint8)
    np.savez(tmp_path / "chestmnist.npz", train_images=images, train_labels=np.triu(np.ones((5, 14), int)))
    with pytest.raises(NeedsAnswer, match="--finding effusion"):
        import_study(tmp_path / "chestmnist.npz", "chest")
    chest = import_study(tmp_path / "chestmnist.npz", "chest", choices=Choices(finding="Effusion"))
    assert chest.images["label"].tolist() == ["effusion"] * 3 + ["No effusion"] * 2
    np.savez(tmp_path / "retinamnist.npz", train_images=images, train_labels=np.arange(5)[::-1, None])
    retina = import_study(tmp_path / "retinamnist.npz", "retina")
    assert retina.info.ordered and retina.info.classes == list("01234") and not chest.info.ordered


@pytest.mark.slow
def test_real_ham10000_and_the_papers_skin_set_up(real):
    study = import_study(real / "ham10000", "ham")
    assert (study.info.count, study.images["group"].nunique(), len(study.domains)) == (10_015, 7_470, 4)
    skin = derived.paper_setup(study, "skin")
    assert (skin.info.count, skin.info.classes) == (5_698, ["bkl", "mel", "nv", "other"])
    assert (
        derived.split_by(study, "age").domains
        == skin.domains
        == ["age up to 40", "age 40 to 50", "age 50 to 65", "age over 65"]
    )


@pytest.mark.parametrize("missing", ["gone/1.png", "kept/01.png", "kept/1.jpg"])
def test_a_missing_file_never_borrows_a_namesake(tmp_path, missing):
    root = write_pictures(tmp_path / "in", ["kept/1.png", "kept/2.png"])
    (root / "t.csv").write_text(f"image,label\n{missing},wrong\nkept/1.png,a\nkept/2.png,b\n")
    study = import_study(root / "t.csv", "x")
    assert rows_of(study, "image_id", "label") == [("1", "a"), ("2", "b")]
    assert study.left_out["image"].tolist() == [missing]
