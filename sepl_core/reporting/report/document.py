"""A document as a list of blocks, and the two kinds of file that it becomes."""

import base64
import io
import re
from typing import Any, NamedTuple

import pandas as pd

from sepl_core.reporting.pages import TEMPLATES

NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
TEXT_WIDTH_MM = 170
"""Of an A4 page, between its margins."""
TEAL = (0x0F, 0x6B, 0x78)
LONGEST_UNBROKEN = 15
"""Rows. A shorter table is kept on one page."""
CELL_PADDING = 6
WRAPPING = 0.8
LONGEST_WORD = 20
"""A longer one may break, so that it cannot squeeze the other columns."""


class Heading(NamedTuple):
    text: str
    level: int = 1


class Paragraph(NamedTuple):
    text: str
    lead: str = ""
    """In bold, before the text."""
    for_author: bool = False
    """Marks what only the author can write."""


class Table(NamedTuple):
    caption: str
    cells: pd.DataFrame


class Picture(NamedTuple):
    caption: str
    png: bytes


Block = Heading | Paragraph | Table | Picture


def numbered(blocks: list[Block]) -> list[Block]:
    counts = {Table: 0, Picture: 0}
    done: list[Block] = []
    for block in blocks:
        if isinstance(block, Table | Picture):
            counts[type(block)] += 1
            word = "Table" if isinstance(block, Table) else "Figure"
            block = block._replace(caption=f"{word} {counts[type(block)]}. {block.caption}")
        done.append(block)
    return done


def to_html(title: str, blocks: list[Block]) -> bytes:
    kinds = [(type(block).__name__, block) for block in blocks]
    page = TEMPLATES.get_template("report.html").render(title=title, blocks=kinds, encode=base64.b64encode)
    return page.encode(errors="replace")


def to_word(title: str, blocks: list[Block]) -> bytes:
    from docx.enum.text import WD_COLOR_INDEX
    from docx.shared import Mm

    document = _blank(title)
    for block in blocks:
        match block:
            case Heading(text, level):
                document.add_heading(_clean(text), level)
            case Paragraph(text, lead, for_author):
                paragraph = document.add_paragraph()
                paragraph.add_run(_clean(f"{lead} " if lead else "")).bold = True
                paragraph.add_run(_clean(text)).font.highlight_color = WD_COLOR_INDEX.YELLOW if for_author else None
            case Table(caption, cells):
                document.add_paragraph(_clean(caption), "Caption").paragraph_format.keep_with_next = True
                _add_table(document, cells)
            case Picture(caption, png):
                document.add_picture(io.BytesIO(png), width=Mm(TEXT_WIDTH_MM))
                document.paragraphs[-1].paragraph_format.keep_with_next = True
                document.add_paragraph(_clean(caption), "Caption")
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _blank(title: str) -> Any:
    import docx
    from docx.shared import Mm, Pt, RGBColor

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    page = document.sections[0]
    page.page_width = Mm(210)
    page.page_height = Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(20)
    styles: Any = document.styles
    styles["Normal"].font.name = "Calibri"
    styles["Normal"].font.size = Pt(10.5)
    styles["Normal"].paragraph_format.space_after = Pt(6)
    styles["Title"].font.size = Pt(20)
    styles["Caption"].font.bold = False
    for name in ("Title", "Heading 1", "Heading 2", "Caption"):
        styles[name].font.color.rgb = RGBColor(*TEAL)
    document.add_heading(_clean(title), 0)
    return document


def _add_table(document: Any, cells: pd.DataFrame) -> None:
    """Each column is as wide as its text needs, and a short table stays on one page."""
    from docx.oxml import OxmlElement
    from docx.shared import Mm, Pt

    rows = [list(map(str, row)) for row in [cells.columns, *cells.to_numpy()]]
    needs = [_width_needed(column) for column in zip(*rows, strict=True)]
    table = document.add_table(0, len(needs), "Light List Accent 5")
    table.autofit = False
    is_short = len(cells) < LONGEST_UNBROKEN
    for column, need in zip(table.columns, needs, strict=True):
        column.width = Mm(TEXT_WIDTH_MM * need / sum(needs))
    for number, texts in enumerate(rows):
        row = table.add_row()
        row._tr.get_or_add_trPr().append(OxmlElement("w:cantSplit" if number else "w:tblHeader"))
        for cell, text in zip(row.cells, texts, strict=True):
            paragraph = cell.paragraphs[0]
            paragraph.paragraph_format.space_after = Pt(1)
            paragraph.paragraph_format.keep_with_next = is_short and number < len(rows) - 1
            written = paragraph.add_run(_clean(text))
            written.font.size = Pt(8.5)
            written.bold = not number
    document.add_paragraph()


def _width_needed(texts: tuple[str, ...]) -> float:
    """In characters. Long text wraps, so it needs less than its length, but a word cannot."""
    longest_text = max(map(len, texts))
    longest_word = max((len(word) for text in texts for word in text.split()), default=0)
    return CELL_PADDING + max(longest_text**WRAPPING, min(longest_word, LONGEST_WORD))


def _clean(text: str) -> str:
    return NOT_IN_XML.sub(" ", text)
