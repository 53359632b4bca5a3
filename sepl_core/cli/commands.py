"""One function for each command. What loads torch is imported inside the commands that need it."""

import sys
from argparse import Namespace
from dataclasses import fields
from pathlib import Path

from sepl_core import wording
from sepl_core.cli.terminal import Bars, check_out, say, write
from sepl_core.data import download
from sepl_core.data.columns import spelling
from sepl_core.data.sources import Source
from sepl_core.errors import SeplError
from sepl_core.reporting import decision, tables, verdict
from sepl_core.reporting.pages import model_card
from sepl_core.review import classes, export, sheet, suspects
from sepl_core.settings import CONTEXT, Settings
from sepl_core.workspace import files, records, runs, studies
from sepl_core.workspace.records import EVALUATION, Record
from sepl_core.workspace.runs import Run
from sepl_core.workspace.studies import Study


def app_command(options: Namespace) -> None:
    from streamlit.web import cli

    sys.argv = ["streamlit", "run", str(files.packaged("app.py")), *options.extra]
    cli.main()


def download_command(options: Namespace) -> None:
    if not options.set:
        say("\n".join(f"{name:22}{offer.size:16}{offer.licence}" for name, offer in download.offers().items()))
        return
    offer = download.find_offer(options.set)
    say(f"{offer.title}: {offer.size}. Licence: {offer.licence}.")
    say("\n".join(map(str, download.download(offer, options.to or files.home("downloads"), Bars()))))


def train_command(options: Namespace) -> None:
    study = studies.find(options.study)
    settings = _settings(options)
    name = runs.free_name(options.name)
    from sepl_core.training.run import train

    _report(train(study, name, settings, Bars()).record)


def suspects_command(options: Namespace) -> None:
    run = runs.find(options.run)
    _warn_if_outdated(run.record)
    write(options.out, suspects.suspects(run))


def answers_command(options: Namespace) -> None:
    write(options.out, tables.scored_answers(runs.find(options.run)))


def findings_command(options: Namespace) -> None:
    run = runs.find(options.run)
    _warn_if_outdated(run.record)
    write(options.out, suspects.findings_table(run))


def predict_command(options: Namespace) -> None:
    check_out(options.out, options.paths)
    from sepl_core.diagnose.diagnoser import predict

    if options.model:
        _warn_if_outdated(runs.find(options.model).record)
    details = {name: getattr(options, name) for name in CONTEXT}
    table = predict(options.paths, options.model, options.together, Bars(), **details)
    say(", ".join(f"{count:,} {status}" for status, count in table["status"].value_counts().items()))
    write(options.out, table)


def evaluate_command(options: Namespace) -> None:
    study, source = _clinic(options)
    from sepl_core.clinic.evaluate import evaluate

    _report(evaluate(study, source, options.name, Bars()).record)


def to_label_command(options: Namespace) -> None:
    check_out(options.out)
    study, source = _clinic(options)
    from sepl_core.clinic.choose import to_label
    from sepl_core.clinic.visit import Visit

    table = to_label(Visit(study, source, Bars()), options.count)
    say(", ".join(f"{count:,} to {purpose}" for purpose, count in table["purpose"].value_counts().items()))
    write(options.out, table)


def label_command(options: Namespace) -> None:
    study, source = _clinic(options)
    model = _record_of(source)
    known = classes.accepted(study, model)
    new = [*options.new_class, *options.new_serious]
    filled = Source(str(options.sheet), name=options.sheet.name)
    labels = sheet.read_labels(study, filled, {spelling(name): " ".join(name.split()) for name in new} | known)
    for name in new:
        sheet.add_class(study, name, name in options.new_serious, known)
    say(sheet.save_labels(study, labels, options.reviewer))


def adapt_command(options: Namespace) -> None:
    study, source = _clinic(options)
    from sepl_core.clinic.adapt import adapt

    record = adapt(study, source, options.name, Bars()).record
    _report(record)
    say(f"{decision.gain(record, record.results[0])} {' '.join(decision.decide(record)[1:])}".strip())


def report_command(options: Namespace) -> None:
    check_out(options.out)
    run = runs.find(options.run)
    from sepl_core.reporting.report.build import report

    write(options.out, report(run, options.out.suffix))


def export_labels_command(options: Namespace) -> None:
    write(options.out, export.corrected_table(studies.find(options.study)))


def export_log_command(options: Namespace) -> None:
    write(options.out, export.log_table(studies.find(options.study)))


def export_model_command(options: Namespace) -> None:
    from sepl_core.diagnose import models

    write(options.out, models.export(runs.find(options.run)))


def import_model_command(options: Namespace) -> None:
    from sepl_core.diagnose import models

    say(f'Imported as "{models.import_model(Path(options.file).read_bytes(), options.name).record.name}".')


def card_command(options: Namespace) -> None:
    write(options.out, model_card(runs.find(options.run).record))


def build_starter_command(options: Namespace) -> None:
    from sepl_core.starter import build

    check_out(options.out / "starter.sepl")
    paths = build.Paths(Path(options.data), options.milk, options.overlap, options.test)
    _report(build.build(paths, options.out, Bars()))


def benchmark_command(options: Namespace) -> None:
    from sepl_core.cli import benchmark

    benchmark.run(options, _settings(options))


def _clinic(options: Namespace) -> tuple[Study, Run | None]:
    """The study and the model's run, with any --map kept for later commands."""
    study = studies.find(options.study)
    source = runs.find(options.model) if options.model else None
    if source and source.record.kind == EVALUATION:
        raise SeplError(f'"{source.record.name}" is a test of "{source.record.source_name}". Name that model.')
    if unclear := [pair for pair in options.map if "=" not in pair]:
        raise SeplError(f'Write --map as OURS=ITS, such as nevus=nv, not "{unclear[0]}".')
    if options.map:
        classes.choose(study, _record_of(source), dict(pair.rsplit("=", 1) for pair in options.map))
    return study, source


def _record_of(source: Run | None) -> Record:
    if source:
        return source.record
    from sepl_core.diagnose import models

    return records.from_json(models.load(None).card)


def _settings(options: Namespace) -> Settings:
    given = {field.name: getattr(options, field.name, None) for field in fields(Settings)}
    return Settings(**{name: value for name, value in given.items() if value is not None})


def _report(record: Record) -> None:
    say(f"{record.name}: made in {record.seconds:.0f} s on {record.device}.")
    if flip := record.settings.flip:
        say(f"An experiment: {flip:.0%} of training labels were flipped.")
    for statement in verdict.verdict(record, next(iter(record.results), None)):
        say(f"{statement.headline} {statement.detail}".strip())
    for result in record.results:
        figures = f"accuracy {wording.rate(result.accuracy.plain)}, balanced {tables.balanced(result.accuracy)}"
        say(f"{tables.title(result)}: {figures}")
    for note in record.notes:
        say(note)


def _warn_if_outdated(record: Record) -> None:
    if record.outdated:
        say(verdict.OUTDATED)
