"""The command line's grammar."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

import sepl_core
from sepl_core.cli import import_options
from sepl_core.settings import AGGREGATORS, CONTEXT, LEARNERS, PRESETS, SEMI_SUPERVISED, STEPS

PROTOCOLS = ("skin", "clinics", "organ", "pacs", "vlcs", "officehome", "human-noise", "small", "onboard")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee: {self.prog} --help\n")


def parser() -> Parser:
    top = Parser(prog="sepl", description=sepl_core.__doc__)
    top.add_argument("--version", action="version", version=sepl_core.__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, subject: str = "", out: str = "", module: str = "commands") -> Parser:
        """The function NAME_command in `module` runs it. Only that module is loaded."""
        one = commands.add_parser(name, help=summary, description=summary)
        one.set_defaults(module=module)
        if subject:
            one.add_argument(subject, metavar=subject.upper())
        if out:
            one.add_argument("--out", type=Path, required=True, metavar=out)
        return one

    command("app", "Open the app. Other options go to Streamlit, such as --server.port 8600.")

    _data_commands(command)
    _train_options(command("train", "Train a run on a study.", "study"))
    command("suspects", "List a run's training images, likeliest wrong label first.", "run", "FILE.csv")
    command("answers", "List the answers that a run's results were scored on.", "run", "FILE.csv")
    command("findings", "List likely wrong labels, duplicates and other findings.", "run", "FILE.csv")
    _predict_options(command("predict", "Diagnose the images in files, folders and zips.", out="FILE.csv"))
    _clinic_commands(command)
    command("report", "Write a run's report for an ethics board or a journal.", "run", "FILE.docx|FILE.html")
    command("export-labels", "Write a study's corrected table, as .csv or .xlsx.", "study", "FILE")
    command("export-log", "Write a study's review log, as .csv or .xlsx.", "study", "FILE")
    command("export-model", "Write a run as one file.", "run", "FILE.sepl")
    command("import-model", "Add a run from an exported file.", "file").add_argument("--name")
    command("card", "Write a run's model card.", "run", "FILE.html")
    _managing_commands(partial(command, module="managing"))
    starter = command("build-starter", "Rebuild the starter model and its card from HAM10000.", "data", "FOLDER")
    starter.add_argument("--milk", type=Path, metavar="FOLDER", help="MILK10k, to learn from too")
    starter.add_argument("--overlap", type=Path, metavar="FILE", help="which of its lesions are found elsewhere")
    starter.add_argument("--test", type=Path, metavar="PATH", help="labelled images from other clinics, for the card")
    _benchmark_options(command("benchmark", "Run a protocol and print it beside the published figures."))
    return top


def _data_commands(command: Callable[..., Parser]) -> None:
    importing = partial(command, module="importing")
    import_options.add_commands(importing)
    setup = importing("setup", "Make the paper's skin or organ study from an imported one.", "study")
    setup.add_argument("setup", choices=["skin", "organ"])
    setup.add_argument("--name")
    importing("demo", "Make the synthetic demo study.").add_argument("--name", default="demo")
    download = command("download", "Download HAM10000 or a MedMNIST set. Without a name, list them.")
    download.add_argument("set", nargs="?")
    download.add_argument("--to", type=Path, metavar="FOLDER")


def _train_options(train: Parser) -> None:
    train.add_argument("--name", required=True, metavar="RUN")
    train.add_argument("--preset", choices=PRESETS)
    train.add_argument("--hold-out", metavar="DOMAIN")
    train.add_argument("--each-domain", action="store_true", help="test on every domain in turn, then train on all")
    train.add_argument(
        "--flip", type=float, metavar="SHARE", help="for experiments: flip this share of training labels"
    )
    train.add_argument("--sensitivity", type=float, metavar="SHARE", help="of serious cases to flag (default: 0.95)")
    train.add_argument("--seed", type=int)
    train.add_argument("--learner", choices=LEARNERS, help="fine-tune the backbone first")
    train.add_argument("--checkpoint", metavar="FILE", help="your own weights, for the architecture in --backbone")
    _method_options(train)


def _predict_options(predict: Parser) -> None:
    predict.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    predict.add_argument("--model", metavar="RUN", help="by default the starter model")
    predict.add_argument("--together", action="store_true", help="the images show one lesion: give one answer")
    predict.add_argument("--age", type=float, help="of the patient whom all the images show")
    for detail in ("sex", "site"):
        predict.add_argument(f"--{detail}", default="")


def _managing_commands(command: Callable[..., Parser]) -> None:
    command("list", "Show the studies and runs, and any that are damaged.")
    rename = command("rename", "Rename a study or a run.")
    delete = command("delete", "Move a run, or a study with its runs and log, to the bin.")
    for one in (rename, delete):
        one.add_argument("kind", choices=["study", "run"])
        one.add_argument("name")
    rename.add_argument("new_name")
    delete.add_argument("--with-decisions", action="store_true", help="not needed: the bin keeps them too")
    recycle_bin = command("bin", "List what was deleted, bring it back, or delete it for good.")
    recycle_bin.add_argument("action", nargs="?", choices=["list", "restore", "empty"], default="list")
    recycle_bin.add_argument("name", nargs="?", help="or id. Without it, empty means the whole bin")
    command("backup", "Write a study with its runs and log as one file.", "study", "FILE")
    command("restore", "Add a study from a backup.").add_argument("file", type=Path, metavar="FILE")
    find = command("find-images", "Find a study's moved images again, by their content.", "study")
    find.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="folders or zips to look in")
    command("repair", "Let a damaged study go on with what can still be read.", "study")


def _clinic_commands(command: Callable[..., Parser]) -> None:
    evaluate = command("evaluate", "Score a model, unchanged, on a labelled study.", "study")
    to_label = command("to-label", "Pick the images to label at a new clinic.", "study", "FILE.csv")
    to_label.add_argument(
        "--count", type=int, required=True, metavar="N", help="half test the model, and half teach it"
    )
    label = command("label", "Save the labels of a filled sheet in a study's review log.", "study")
    label.add_argument("sheet", type=Path, metavar="SHEET", help="with the columns image_id and label")
    label.add_argument("--reviewer", required=True, metavar="NAME")
    label.add_argument("--new-class", nargs="+", default=[], metavar="CLASS", help="harmless ones that the model lacks")
    label.add_argument("--new-serious", nargs="+", default=[], metavar="CLASS", help="serious ones that it lacks")
    adapt = command("adapt", "Adapt a model to a study, from whichever of its images have labels.", "study")
    for one in (evaluate, adapt):
        one.add_argument("--name", required=True, metavar="RUN")
    for one in (evaluate, to_label, label, adapt):
        one.add_argument("--model", metavar="RUN", help="by default the starter model")
        one.add_argument(
            "--map", nargs="+", action="extend", default=[], metavar="OURS=ITS", help="match a class to the model's"
        )


def _method_options(command: Parser) -> None:
    command.add_argument("--backbone", metavar="NAME", help="a timm name")
    command.add_argument("--context", nargs="+", choices=CONTEXT, help="patient details to use, where they help")
    paper = command.add_argument_group("the paper preset")
    paper.add_argument("--gamma", type=float, help="the largest share of a class that a round treats as unlabelled")
    paper.add_argument("--rounds", type=int)
    paper.add_argument("--semi-supervised", choices=SEMI_SUPERVISED, help="how the rounds learn; mixmatch by default")
    paper.add_argument("--voters", type=int, help="use at most the deepest so many")
    paper.add_argument("--learn-prior", action="store_true")
    paper.add_argument("--train-aggregator", choices=AGGREGATORS)
    paper.add_argument("--aggregator", choices=AGGREGATORS)
    tuning = command.add_argument_group("fine-tuning")
    tuning.add_argument("--depth", choices=STEPS, help="the last blocks, or the whole network")
    tuning.add_argument("--blocks", type=int, help="how many last blocks")
    tuning.add_argument("--steps", type=int)
    tuning.add_argument("--learning-rate", type=float)
    tuning.add_argument("--weight-decay", type=float)


def _benchmark_options(command: Parser) -> None:
    command.add_argument("protocol", choices=PROTOCOLS)
    command.add_argument(
        "--data", type=Path, nargs="+", required=True, metavar="PATH", help="several for small and onboard"
    )
    command.add_argument("--json", type=Path, metavar="FILE")
    command.add_argument("--suite", choices=["main", "ablation", "sensitivity", "review"], default="main")
    command.add_argument("--preset", dest="presets", nargs="+", choices=PRESETS)
    command.add_argument("--learner", dest="learners", nargs="+", choices=["none", "all", *LEARNERS], default=["none"])
    command.add_argument("--seeds", type=int, metavar="N", help="how many (default: 3, and 10 draws for small)")
    command.add_argument(
        "--sizes", nargs="+", type=int, metavar="N", help="for small: images in a study; for onboard: labels"
    )
    command.add_argument("--flip", dest="flips", nargs="+", type=float, default=[], metavar="SHARE")
    command.add_argument("--look-alike", action="store_true", help="flip between mel and nv, and bkl and mel")
    command.add_argument("--search", type=int, default=1, metavar="N", help="settings to try for each fine-tune")
    command.add_argument("--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster")
    command.add_argument("--fresh", action="store_true", help="repeat trials that are already on disk")
    _method_options(command)
