"""The grammar of the commands that make or change a study."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from sepl_core.importing.choices import FLAGS


def add_commands(command: Callable[..., ArgumentParser]) -> None:
    importing = command("import", "Make a study from folders, zips, a table or .npz files, or add to one.")
    importing.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    importing.add_argument("--name", required=True, metavar="STUDY")
    importing.add_argument("--add", action="store_true", help="add images, labels or columns to an existing study")
    importing.add_argument("--replace", action="store_true", help="remove its images that are not in these files")
    importing.add_argument("--preview", action="store_true", help="say what would happen, and change nothing")
    importing.add_argument(
        "--cuts", nargs="+", type=float, default=[], metavar="N", help="cut a numeric domain column here"
    )
    importing.add_argument("--confirmed", metavar="COLUMN", help='how each label was confirmed; "" for none')
    importing.add_argument("--trusted", nargs="*", metavar="VALUE", help="its values that prove a label")
    _add_choices(importing)

    classes = command("classes", "List a study's classes, or merge, rename, name or order them.", "study")
    for flag, form, purpose in (
        ("--rename", "OLD=NEW", "change a label; a NEW that exists takes in the other"),
        ("--show-as", "LABEL=NAME", "what screens call a class"),
    ):
        classes.add_argument(flag, nargs="+", action="extend", default=[], metavar=form, help=purpose)
    for one in (importing, classes):
        one.add_argument("--serious", nargs="*", metavar="CLASS", help="classes that need attention")
        one.add_argument("--order", metavar="CLASS,CLASS,...", help="the classes are grades, from the lowest up")
    command("undo", "Undo the last import, addition or edit of a study.", "study")


def _add_choices(importing: ArgumentParser) -> None:
    group = importing.add_argument_group("how to read the files, where SEPL cannot tell or you know better")
    for name, form, purpose in (
        ("table", "TABLE", 'its path, or its name among the files; "" for none'),
        ("image", "COLUMN", "names each image"),
        ("label", "COLUMN", '"" for none'),
        ("domain", "COLUMN", '"" for none'),
        ("group", "COLUMN", '"" for none'),
        ("finding", "NAME", "of several findings, the one to study against its absence"),
        ("unticked", "CLASS", 'the label of a row that ticks no class; "" for none'),
        ("ids_within", "COLUMN", 'each of these numbers its own patients; "" if an id is one patient everywhere'),
        ("image_folder", "NAME", "use only the images in folders of this name"),
        ("folders", "PATTERN", "what each level is, such as domain/class or class/patient; _ and ... skip levels"),
    ):
        group.add_argument(FLAGS[name], dest=name, metavar=form, help=purpose)
    group.add_argument(FLAGS["readers"], nargs="+", metavar="COLUMN", help="merge these columns of labels")
    group.add_argument(
        FLAGS["one_hot"], dest="one_hot", nargs="+", default=[], metavar="COLUMN", help="one for each class, ticked"
    )
    group.add_argument(FLAGS["header_row"], type=int, metavar="N", help="the row that names the columns")
