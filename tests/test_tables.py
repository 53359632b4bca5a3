"""A table as people save it must give the same study as the clean one."""

import openpyxl
import pytest

from sepl_core import SeplError, import_study
from sepl_core.data.sources import Source
from sepl_core.data.tables import read_tables
from sepl_core.importing.choices import Choices
from tests.conftest import rows_of, write_pictures

HEADER = ["image", "label", "domain", "group", "age"]
ROWS = [
    [f"img/{n:03}.png", ["naevus", "mélanome"][n % 2], ["North", "South"][n // 4], f"p{n // 2}", f"{30 + 5 * n}.5"]
    for n in range(8)
]


def text(rows=ROWS, header=HEADER, separator=","):
    return "".join(separator.join(row) + "\n" for row in [header, *rows])


def column(index, change, only=range(8)):
    return [
        [change(cell) if i == index and n in only else cell for i, cell in enumerate(row)] for n, row in enumerate(ROWS)
    ]


VARIANTS = {
    "semicolons and decimal commas": text(column(4, lambda age: age.replace(".", ",")), separator=";").encode(),
    "tabs": text(separator="\t").encode(),
    "pipes": text(separator="|").encode(),
    "BOM and CRLF": text().replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": text(separator="\t").encode("utf-16"),
    "Windows-1252": text().encode("cp1252"),
    "title": ("Skin audit, spring\n\nExported by the clinic,,,,\n" + text()).encode(),
    "separator hint": ("sep=;\n" + text(separator=";")).encode(),
    "empty rows": text().replace("\n", "\n,,,,\n\n").encode(),
    "spaces": text(separator=" , ").encode(),
    "header case": text(header=[name.upper() for name in HEADER]).encode(),
    "label case": text(column(1, str.upper, [0, 1])).encode(),
    "full stops": text(column(2, lambda domain: domain + ".", [0])).encode(),
    "full-width digits": text(column(4, lambda age: age.replace("5", "\uff15"))).encode(),
    "no extension": text(column(0, lambda path: path[:-4])).encode(),
    "no zeros": text(column(0, lambda path: str(int(path[4:7])))).encode(),
    "Windows paths": text(column(0, lambda path: "C:\\Users\\x\\" + path.upper().replace("/", "\\"))).encode(),
    "repeated header": (text(ROWS[:4]) + text(ROWS[4:])).encode(),
    "one-hot": text(
        [[r[0], *(str(float(r[1] == c)) for c in ("naevus", "mélanome")), *r[2:]] for r in ROWS],
        ["image", "naevus", "mélanome", *HEADER[2:]],
    ).encode(),
}
EXPECTED = sorted((row[0][4:7], *row[1:4]) for row in ROWS)


@pytest.fixture
def table(tmp_path):
    return write_pictures(tmp_path / "data", [row[0] for row in ROWS]) / "labels.csv"


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.slow
def test_variant_gives_the_same_study(table, name):
    table.write_bytes(VARIANTS[name])
    assert rows_of(import_study(table, "by table")) == rows_of(import_study(table.parent, "by folder")) == EXPECTED
    by_age = import_study(table, "by age", choices=Choices(domain="age"), cuts=[45.5])
    assert by_age.images["domain"].str.lower().tolist() == ["age up to 45.5"] * 4 + ["age over 45.5"] * 4


def test_excel_with_a_title_numbers_and_a_sheet_for_each_clinic(table):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for rows in (ROWS[:4], ROWS[4:]):
        sheet = book.create_sheet()
        for row in [["Audit"], [], HEADER, *([int(r[0][4:7]), *r[1:4], float(r[4])] for r in rows)]:
            sheet.append(row)
        sheet.merge_cells("C4:C7")
    book.save(path := table.with_suffix(".xlsx"))
    assert rows_of(import_study(path, "excel")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(ROWS[1:], ROWS[0]), "no header"),
        (text(column(1, lambda label: label + ", atypical", [2])), "Row 4 has more cells"),
        (text(column(1, lambda label: '"' + label, [2])), "Row 4 opens a quotation mark"),
        (text(header=["image", "label", "label", "group", "age"]), 'Two columns are called "label"'),
        (text(column(0, lambda path: "x" + path[4:])), "names an image that was found"),
        ("", "has no rows"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(table, content, cause):
    table.write_text(content, "utf-8")
    with pytest.raises(SeplError, match=cause):
        import_study(table, "x")


def test_missing_values_are_no_class_domain_or_group(table):
    table.write_text(
        text([[ROWS[0][0], "", "n/a", "NA", ""], [ROWS[1][0], "unknown", "#REF!", "NA", ""], *ROWS[2:]]), "utf-8"
    )
    study = import_study(table, "x")
    assert (study.info.classes, study.domains) == (["mélanome", "naevus"], ["North", "South"])
    assert study.images["group"][:2].tolist() == ["", ""]
    assert [note.split(":")[0] for note in study.info.notes] == [
        f"2 images without a {role}" for role in ("label", "domain", "group")
    ]


def test_several_readers_are_merged(table):
    rows = [[row[0], row[1], row[1], "naevus", "Reader A"] for row in ROWS]
    rows[1][1] = ""
    table.write_text(text(rows, ["image", "reader 1", "reader 2", "reader 3", "reviewer"]), "utf-8")
    study = import_study(table, "x")
    assert study.info.readers == ["reader 1", "reader 2", "reader 3"]
    assert study.images["label"].tolist() == [row[1] for row in ROWS]


def test_notes_of_several_lines_are_read_and_an_open_quote_after_them_is_found(tmp_path):
    text = "image,note\n" + "".join(f'{row}.jpg,"one\ntwo"\n' for row in range(2000))
    (path := tmp_path / "notes.csv").write_text(text)
    (table,) = read_tables(Source(str(path)))
    assert table["note"].tolist() == ["one\ntwo"] * 2000
    path.write_text(text + 'x.jpg,"open\ny.jpg,lost\n')
    with pytest.raises(SeplError, match="Row 2002 opens a quotation mark"):
        read_tables(Source(str(path)))
