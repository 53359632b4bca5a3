"""The grammar of `sepl import`."""

from argparse import ArgumentParser
from pathlib import Path


def add_to(importing: ArgumentParser) -> None:
    importing.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    importing.add_argument("--name", required=True, metavar="STUDY")
    importing.add_argument("--labels", type=Path, metavar="TABLE")
    for role in ("image", "label"):
        importing.add_argument(f"--{role}-column", metavar="COLUMN")
    for role in ("domain", "group"):
        importing.add_argument(f"--{role}", metavar="COLUMN", help='"" for none')
    importing.add_argument(
        "--cuts", nargs="+", type=float, default=[], metavar="N", help="cut a numeric domain column here"
    )
    importing.add_argument("--readers", nargs="+", metavar="COLUMN", help="merge these columns of labels")
    importing.add_argument("--serious", nargs="+", metavar="CLASS", help="classes that need attention")
    importing.add_argument("--order", metavar="CLASS,CLASS,...", help="the classes are grades, from the lowest up")
    importing.add_argument("--confirmed", metavar="COLUMN", help='how each label was confirmed; "" for none')
    importing.add_argument("--trusted", nargs="*", metavar="VALUE", help="its values that prove a label")
    importing.add_argument("--add", action="store_true", help="add the images to an existing study")
