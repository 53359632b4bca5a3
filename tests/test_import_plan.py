"""A layout gives the right study, or a question whose right answer does."""

import shlex
import shutil
from io import BytesIO

import numpy as np
import openpyxl
import pandas as pd
import pydicom
import pytest
from streamlit.testing.v1 import AppTest

from sepl_core import SeplError, import_study, spreadsheet
from sepl_core.cli import main
from sepl_core.importing import locating
from sepl_core.importing.choices import Choices
from sepl_core.importing.study import Request, plan_for
from sepl_core.review import export
from sepl_core.workspace import studies
from tests.conftest import picture, rows_of, write_pictures

ABC = "a.png b.png c.png"


def lay_out(folder, images, tables):
    write_pictures(folder, images.split())
    for name, text in tables.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.replace(" / ", "\n").encode())
    return folder


def brief(study):
    """id=label, with @domain and #group where there is one."""
    return " ".join(f"{i}={label}{f'@{d}' * bool(d)}{f'#{g}' * bool(g)}" for i, label, d, g in rows_of(study))


def accounted_for(study, folder):
    listed = {*study.left_out["image"], *(study.images["path"]), *study.info.tables}
    names = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return all(name in listed or str(path) in listed for name, path in names.items())


CLEAR = {
    "a reader's number": (ABC, {"t.csv": "image,label,rater / a,0,1 / b,1,1 / c,1,0"}, "a=0 b=1 c=1"),
    "row numbers": ("1.png 2.png", {"t.csv": "id,scan,label / 1,2.png,x / 2,1.png,y"}, "1=y 2=x"),
    "flags beside a grade": (ABC, {"t.csv": "image,Grade,pain,itch / a,I,1,0 / b,II,0,1 / c,I,0,1"}, "a=I b=II c=I"),
    "a labelling tool's paths": (
        "a.png b.png",
        {"t.csv": "choice,image / x,/data/upload/7/0badf00d-a.png / y,/data/local-files/?d=old%20disk/b.png"},
        "a=x b=y",
    ),
    "a patient's header": ("a.png b.png", {"t.csv": "file,dx,Patient no. / a,x,7 / b,y,7"}, "a=x#7 b=y#7"),
    "a namesake at another clinic": (
        "N/1.png N/2.png S/1.png",
        {"t.csv": "image,label,clinic / 2.png,y,S / 1.png,x,N / 1.png,y,S"},
        "2= N/1.png=x@N S/1.png=y@S",
    ),
    "another format": ("a.jpg b.jpg c.png", {"t.csv": "image,label / a.jpg,x / b.jpg,y / c.jpg,y"}, "a=x b=y c="),
    "a converted set": ("a.png b.png", {"t.csv": "image,label / a.dcm,x / b.dcm,y"}, "a=x b=y"),
    "masks by folder": ("im/1.png gt/1.png gt/2.png", {"t.csv": "image,label / 1,x / 2,y"}, "1=x"),
    "masks by name": ("x/1.png x/1_mask.png x/1_mask_2.png y/2.png", {"notes.pdf": "?"}, "1=x 2=y"),
    "few of many": ("n701.png", {"t.csv": "key,label / " + " / ".join(f"n{n},{n % 2}" for n in range(900))}, "n701=1"),
    "placeholders": (
        ABC,
        {"train.csv": "id,label / a,1 / b,2", "sample_submission.csv": "id,label / c,0"},
        "a=1 b=2 c=",
    ),
    "other headers": (
        "a.png b.png",
        {"1.csv": "image,label,clinic,pid / a,x,N,p", "2.csv": "file,diagnosis,hospital,patient / b,y,S,q"},
        "a=x@N#p b=y@S#q",
    ),
    "a table a clinic": (
        "N/i/1.png N/i/2.png S/i/1.png",
        {"N/t.csv": "image,label / 1,x / 2,x", "S/t.csv": "image,label / 1,y / 2,y"},
        "2=x@N N/i/1.png=x@N S/i/1.png=y@S",
    ),
    "a table of ages": ("x/a.png y/b.png", {"t.csv": "image,age / a,50 / b,60"}, "a=x b=y"),
    "a table of lesions": (
        "a.png b.png",
        {"1.csv": "image,lesion_id / a,L1 / b,L2", "2.csv": "lesion_id,dx / L2,y / L1,x"},
        "a=x#L1 b=y#L2",
    ),
    "patients in both classes": (
        "x/case1/a.png x/case2/b.png y/case1/c.png y/case2/d.png",
        {},
        "a=x#case1 b=x#case2 c=y#case1 d=y#case2",
    ),
    "two depths": ("N/x/a.png N/y/b.png S/2019/x/c.png S/2019/y/d.png", {}, "a=x@N b=y@N c=x@S d=y@S"),
    "a folder for no label": ("x/a.png y/b.png Unlabelled/c.png", {}, "a=x b=y c="),
    "numbers": (ABC + " d.png", {"t.csv": "image;label / a;2,5 / b;2.50 / c;+3 / d;03"}, "a=2,5 b=2,5 c=+3 d=+3"),
    "signs": (ABC, {"t.csv": "image,label / a,+ / b,- / c,"}, "a=+ b=- c="),
    "lesions counted for each patient": (
        ABC,
        {"t.csv": "image,label,patient,lesion / a,x,P,1 / b,x,P,2 / c,y,Q,1"},
        "a=x#P b=x#P c=y#Q",
    ),
    "a title of two cells": ("a.png b.png", {"t.csv": "Clinic:,North / Bild,Diagnose / a,x / b,y"}, "a=x b=y"),
    "a body site": ("a.png b.png", {"t.csv": "image,label,site / a,x,back / b,y,left foot"}, "a=x b=y"),
    "a code beside its name": ("mel/a.png Melanoma/b.png nv/c.png", {}, "a=mel b=mel c=nv"),
    "a counted name at the wrong clinic": (
        "N/1.png N/3.png S/2.png",
        {"t.csv": "image,label,clinic / 1,x,N / 2,y,S / 3,y,S"},
        "1=x@N 2=y@S 3=",
    ),
    "one file for two clinics' rows": ("1.png 2.png", {"t.csv": "image,label,clinic / 1,y,S / 1,x,N / 2,x,N"}, "2=x@N"),
    "clinics numbered like the class folders": (
        "1/1.png 1/2.png 2/3.png 2/4.png",
        {"t.csv": "image,label,Clinic ID / 1,1,1 / 2,1,2 / 3,2,1 / 4,2,2"},
        "1=1@1 2=1@2 3=2@1 4=2@2",
    ),
    "patients' folders with leading zeros": (
        "001/a.png 002/a.png 003/b.png",
        {"t.csv": "age,patient,image,label / 2,1,a,x / 1,2,a,y / 3,4,b,y"},
        "001/a.png=x#1 002/a.png=y#2 b=",
    ),
    "a row for each patient's folder": (
        "p1/a.png p1/b.png p2/c.png",
        {"t.csv": "patient,dx / p1,x / p2,y / p3,y"},
        "a=x#p1 b=x#p1 c=y#p2",
    ),
    "a table named after its folder": (
        "train/1.png test/1.png test/2.png",
        {"train.csv": "id,label / 1,x / 2,y"},
        "2= test/1.png= train/1.png=x",
    ),
    "splits by other names": ("train_set/x/a.png fold_1/y/b.png", {}, "a=x b=y"),
    "a data set that is a split": ("a.png b.png", {"t.csv": "image,label,dataset / a,x,train / b,y,test"}, "a=x b=y"),
    "a camera's folders": ("100APPLE/a.png 101APPLE/b.png", {}, "a= b="),
    "numbered classes": ("001_acne/a.png 002_scar/b.png", {}, "a=001_acne b=002_scar"),
    "patients' numbers": ("x/P001/a.png x/P002/b.png y/P003/c.png", {}, "a=x#P001 b=x#P002 c=y#P003"),
    "masks in other places": ("x/1.png x/mask_1.png y/2.png train_masks/2.png labels/1.png", {}, "1=x 2=y"),
}
DOUBTFUL = {
    "two columns of images": (
        ABC + " d.png",
        {"t.csv": "dx,clinic,derm / x,a.png,b.png / y,c.png,d.png"},
        "--image-column derm",
        "b=x d=y",
    ),
    "thumbnails": (
        "big/a.png big/b.png small/a.png small/b.png",
        {"t.csv": "image,label / a,x / b,y"},
        "--image-folder big",
        "a=x b=y",
    ),
    "no tick": (ABC, {"t.csv": "image,x,y / a,1,0 / b,0,1 / c,0,0"}, "--unticked NAME", "a=x b=y c=NAME"),
    "columns of findings": (
        ABC,
        {"t.csv": "path,Mass,Edema / a,1,1 / b,1, / c,0,-1"},
        "--finding Edema",
        "a=Edema b=No Edema c=",
    ),
    "lists of findings": (
        ABC,
        {"t.csv": "image,findings / a,Mass|Edema / b,Mass / c,No Finding"},
        "--finding Edema",
        "a=Edema b=No Edema c=No Edema",
    ),
    "an unknown header": (ABC, {"t.csv": "image,Befund / a,x / b,y / c,x"}, "--label-column Befund", "a=x b=y c=x"),
    "two headers for a label": (
        ABC,
        {"t.csv": "image,diagnosis,target / a,x,0 / b,y,0 / c,z,1"},
        "--label-column target",
        "a=0 b=0 c=1",
    ),
    "two tables": ("a.png", {"1.csv": "image,label / a,x", "2.csv": "image,label / a,y"}, "--labels 2.csv", "a=y"),
    "no header": ("a.png b.png", {"t.txt": "1 a.png x / 2 b.png y"}, '--labels ""', "a= b="),
    "a table of other images": ("a.png", {"t.csv": "image,label / q.png,x"}, '--labels ""', "a="),
    "numbered patients": (
        "benign/1/a.png benign/2/b.png malignant/1/c.png malignant/2/d.png",
        {},
        "--folders class/patient",
        "a=benign#1 b=benign#2 c=malignant#1 d=malignant#2",
    ),
    "ids that repeat": (
        ABC + " d.png",
        {"t.csv": "image,label,clinic,patient / a,x,N,1 / b,x,N,2 / c,y,S,1 / d,y,S,2"},
        "--ids-within clinic",
        "a=x@N#N / 1 b=x@N#N / 2 c=y@S#S / 1 d=y@S#S / 2",
    ),
    "years": ("x/2019/a.png x/2020/b.png y/2019/c.png y/2020/d.png", {}, "--folders class/_", "a=x b=x c=y d=y"),
    "clinics alone": ("clinic_A/a.png clinic_B/b.png", {}, "--folders domain", "a=@clinic_A b=@clinic_B"),
    "flags beside diagnoses": (
        "mel/a.png nv/b.png",
        {"t.csv": "image,smoker,itch / a,1,0 / b,0,1"},
        "--folders class",
        "a=mel b=nv",
    ),
    "a category beside a diagnosis": (
        ABC,
        {"t.csv": "image,category,Final diagnosis / a,photo,x / b,photo,y / c,scan,y"},
        "--label-column 'Final diagnosis'",
        "a=x b=y c=y",
    ),
    "two tables' clinics": (
        "a.png",
        {"1.csv": "image,label,clinic / a,x,N", "2.csv": "image,clinic / a,S"},
        "--domain 'clinic in 2.csv'",
        "a=x@S",
    ),
    "labels that fit nothing": ("Ann/a.png Bo/b.png", {"t.csv": "mrn,dx / 1,x / 2,y"}, '--labels ""', "a=Ann b=Bo"),
    "rounded ids": ("a.png b.png", {"t.csv": "image,label,mrn / a,x,4.1E+12 / b,y,4.1E+12"}, '--group ""', "a=x b=y"),
}


@pytest.mark.parametrize("name", CLEAR)
@pytest.mark.slow
def test_a_clear_layout_needs_no_option(tmp_path, name):
    images, tables, expected = CLEAR[name]
    study = import_study(lay_out(tmp_path / "in", images, tables), "x")
    assert brief(study) == expected
    assert accounted_for(study, tmp_path / "in")


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_doubtful_layout_names_the_option_that_settles_it(tmp_path, capsys, name):
    images, tables, option, expected = DOUBTFUL[name]
    command = ["import", str(lay_out(tmp_path / "in", images, tables)), "--name", "x"]
    assert main(command) == 1 and not studies.all_studies()
    printed = capsys.readouterr()
    assert f"  {option}: " in printed.err and printed.out.startswith("Plan:")
    assert main([*command, *shlex.split(option)]) == 0
    assert brief(studies.find("x")) == expected
    assert accounted_for(studies.find("x"), tmp_path / "in")


@pytest.mark.parametrize(("word", "encoding"), [("невус", "cp1251"), ("łagodne zmiany ciała", "cp1250")])
def test_a_foreign_encoding_is_named_as_the_cause(tmp_path, word, encoding):
    with pytest.raises(SeplError, match="encoding"):
        import_study(lay_out(tmp_path, "a.png", {"t.csv": f"image;label\na.png;{word}".encode(encoding)}), "x")


def test_names_that_fit_every_folder_are_refused_before_they_are_paired(tmp_path, monkeypatch):
    monkeypatch.setattr(locating, "MOST_PAIRS", 3)
    with pytest.raises(SeplError, match="each fit many files"):
        import_study(lay_out(tmp_path / "in", "p/1.png q/1.png", {"t.csv": "image,label / 1,x / 1,y"}), "x")


def test_a_row_for_each_reading_gives_readers(tmp_path):
    table = "image,annotator,choice / a,1,x / b,1,y / a,2,y / b,2,y"
    study = import_study(lay_out(tmp_path / "in", "a.png b.png", {"t.csv": table}), "x")
    assert study.table[study.info.readers].to_numpy().tolist() == [["x", "y"], ["y", "y"]]
    assert study.left_out.empty


def test_cells_come_back_from_excel_as_they_were(tmp_path):
    cells = ["1.10", "1.1", "2.0", "007", "12", "123456789012", "-0"]
    table = "image,label," + ",".join("abcdefg") + " / a,x," + ",".join(cells)
    study = import_study(lay_out(tmp_path / "in", "a.png", {"t.csv": table}), "x")
    book = openpyxl.load_workbook(BytesIO(spreadsheet.to_excel({"Labels": export.corrected_table(study)})))
    assert [str(cell.value) for cell in book.active[2][2:9]] == cells


def test_dicom_headers_can_be_the_domain_and_no_identifier_is_stored(tmp_path):
    for number, maker in enumerate(["Acme", "Acme", "Zenit"]):
        dataset = pydicom.Dataset()
        dataset.set_pixel_data(np.asarray(picture(number).convert("L")), "MONOCHROME2", 8)
        dataset.update({"Manufacturer": maker, "PatientID": f"SECRET{number}", "PatientName": "SECRET^NAME"})
        dataset.update({"PatientAge": "047Y", "SOPClassUID": pydicom.uid.SecondaryCaptureImageStorage})
        (tmp_path / "in" / "xy"[number % 2]).mkdir(parents=True, exist_ok=True)
        dataset.save_as(tmp_path / "in" / "xy"[number % 2] / f"{number}.dcm", enforce_file_format=True)
    study = import_study(tmp_path / "in", "x", choices=Choices(domain="dicom maker"))
    assert rows_of(study, "image_id", "domain") == [("0", "Acme"), ("1", "Acme"), ("2", "Zenit")]
    assert set(study.table["DICOM age band"]) == {"40 to 49"} and study.images["group"].nunique() == 3
    assert b"SECRET" not in study.file.read_bytes()


def random_study(rng):
    classes = [["benign", "malignant"], ["0", "1", "2"], ["kind A", "kind B", "kind C"], ["mel", "nv"]][rng.integers(4)]
    clinics = ["North", "South", "Ost"][: rng.integers(2, 4)]
    rows = [(label, clinic) for clinic in clinics for label in classes for _ in range(rng.integers(1, 4))]
    truth = pd.DataFrame(rows, columns=["label", "domain"]).sample(frac=1, random_state=rng).reset_index(drop=True)
    numbers = truth.groupby("domain").cumcount() if rng.random() < 0.5 else truth.index.to_series()
    style = ["{}", "{:04}", "IMG_{}"][rng.integers(3)]
    return truth.assign(
        name=[style.format(number + 1) for number in numbers], patient=[f"patient{n + 100}" for n in truth.index]
    )


def write_at_random(truth, folder, rng):
    """Gives each row's file, and whether the layout tells the domain and the patient."""

    def one_of(*options):
        return options[rng.integers(len(options))]

    by_table = rng.random() < 0.65
    unique = truth["name"].is_unique
    if by_table:
        shape = one_of("{domain}/{name}", "{domain}/scans/{name}", *(["{name}", "images/{name}"] * unique))
    else:
        shapes = ["{domain}/{label}/{name}", "all/{domain}/train/{label}/{name}", "{domain}/{label}/{patient}/{name}"]
        shape = one_of(*shapes, "{label}/{patient}/{name}", *(["{label}/{name}"] * unique))
    paths = [shape.format(**row) + ".png" for row in truth.to_dict("records")]
    write_pictures(folder, paths)
    if rng.random() < 0.3:
        write_pictures(folder, [path.replace(".png", "_mask.png") for path in paths[:3]], 500)
    (folder / "README.txt").write_text("Collected in spring.\nAsk before sharing.\n")
    if not by_table:
        return paths, "{domain}" in shape, "{patient}" in shape

    table = pd.DataFrame({"id": rng.permutation(len(truth)) + 1} if rng.random() < 0.4 else {}, truth.index)
    table[one_of("image", "File name", "scan")] = one_of(
        truth["name"] + ".png", pd.Series(paths), "D:\\old\\" + pd.Series(paths)
    )
    if rng.random() < 0.25:
        table = table.join(pd.get_dummies("is " + truth["label"], dtype=int).rename(columns=lambda name: name[3:]))
    else:
        table[one_of("label", "Diagnosis", "Grade", "Befund")] = truth["label"]
    table[one_of("clinic", "Hospital")] = truth["domain"]
    table[one_of("patient_id", "Patient no", "pid")] = truth["patient"]
    if rng.random() < 0.4:
        table["smoker"] = rng.choice(["yes", "no"], len(table))
    table = table[rng.permutation(table.columns)]
    parts = [("labels.csv", table)]
    if shape.startswith("{domain}") and rng.random() < 0.4:
        parts = [(f"{clinic}/labels.csv", rows) for clinic, rows in table.groupby(truth["domain"])]
    for name, rows in parts:
        separator = one_of(",", ";", "\t")
        title = one_of("", "Audit\n\n", f"Clinic:{separator}All\n")
        (folder / name).write_text(title + rows.to_csv(sep=separator, index=False), one_of("utf-8", "utf-16"))
    for row in rng.choice(len(paths), rng.integers(2)):
        (folder / paths[row]).unlink()
    return paths, True, True


def settled_plans(request, depth=0):
    """One for each way to answer the questions."""
    plan = plan_for(request)
    if not plan.reasoning.questions:
        return [plan]
    assert depth < 4
    options = plan.reasoning.questions[0].options
    asked = [Request(request.paths, "x", choices=Choices(**vars(request.choices) | one.answers)) for one in options]
    return [plan for again in asked for plan in settled_plans(again, depth + 1)]


@pytest.mark.parametrize("seeds", [range(start, start + 20) for start in (0, 20, 40)], ids=str)
@pytest.mark.slow
def test_a_random_study_in_a_random_layout_comes_back_or_is_asked_about(tmp_path, seeds):
    asked = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        truth = random_study(rng)
        folder = tmp_path / f"study {seed}"
        paths, has_domains, has_patients = write_at_random(truth, folder, rng)
        expected = {
            path: (row.label, row.domain * has_domains, row.patient * has_patients)
            for path, row in zip(paths, truth.itertuples(), strict=True)
            if (folder / path).exists()
        }
        given = shutil.make_archive(str(folder), "zip", folder) if rng.random() < 0.3 else folder
        found = []
        for plan in settled_plans(Request([given], "x")):
            cells = plan.rows[["label", "domain", "group"]].itertuples(index=False, name=None)
            found.append({match[0].name: row for match, row in zip(plan.files, cells, strict=True) if len(match) == 1})
        assert expected in found, seed
        asked += len(found) > 1
    assert asked <= len(seeds) // 2


def show_plan(request):
    from sepl_core.ui import import_plan  # AppTest runs this function's source by itself

    import_plan.show(import_plan.settle(request))


def test_the_plan_on_screen_speaks_of_clinics_and_lesions(demo_table, tmp_path):
    table = pd.read_csv(demo_table).drop(columns="drawn_as").rename(columns={"domain": "hospital"})
    table.to_csv(tmp_path / "labels.csv", index=False)
    request = Request([demo_table.parent], "plan", tmp_path / "labels.csv")
    page = AppTest.from_function(show_plan, args=(request,), default_timeout=600).run()
    assert "4 hospitals" in page.markdown[0].value
    assert {"Clinic or scanner", "Lesion or patient"} <= set(page.table[0].value.reset_index()["What"])
