"""`sepl benchmark`: from options to a sweep, and from its rows to the terminal and a file."""

import json
from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

from sepl_core.cli.terminal import Bars, check_out, say, write
from sepl_core.errors import SeplError
from sepl_core.experiments import draws, onboard, report, small, sweep
from sepl_core.settings import LEARNERS, Settings
from sepl_core.training.dataset import FEWEST_IMAGES

SEEDS = 3


def run(options: Namespace, settings: Settings) -> None:
    if options.json:
        check_out(options.json)
    protocol, usual_seeds = {"small": (_small, small.DRAWS), "onboard": (_onboard, onboard.DRAWS)}.get(
        options.protocol, (_large, SEEDS)
    )
    seeds = usual_seeds if options.seeds is None else options.seeds
    if seeds < 1 or options.search < 1:
        raise SeplError("--seeds and --search must be at least 1.")
    rows = protocol(options, settings, seeds)
    if options.json:
        write(options.json, json.dumps({"protocol": options.protocol, "seeds": seeds, "rows": rows}, indent=1).encode())


def _large(options: Namespace, settings: Settings, seeds: int) -> list[dict[str, Any]]:
    if len(options.data) > 1 or options.sizes:
        raise SeplError("Only the small and onboard protocols take --sizes, or more than one --data.")
    learners = [None if name == "none" else name for name in options.learners if name != "all"]
    learners += [name for name in LEARNERS if "all" in options.learners and name not in learners]
    plan = sweep.Sweep(
        protocol=options.protocol,
        data=options.data[0],
        base=settings,
        suite=options.suite,
        presets=options.presets or ["paper" if options.suite == "sensitivity" else "standard"],
        learners=learners,
        seeds=range(seeds),
        flips=options.flips,
        look_alike=options.look_alike,
        search=options.search,
    )
    rows = report.with_published(options.protocol, sweep.run(plan, options.scheduler, options.fresh, Bars()))
    say(report.as_text(options.protocol, rows, seeds))
    return [asdict(row) for row in rows]


def _small(options: Namespace, settings: Settings, seeds: int) -> list[dict[str, Any]]:
    _check_plain(options)
    plan = small.Plan(
        paths=options.data,
        base=settings,
        presets=options.presets or ["standard"],
        sizes=options.sizes or draws.SIZES,
        flips=options.flips or small.FLIPS,
        draws=seeds,
    )
    say(small.LEGEND.format(draws=seeds))
    cells = []
    for cell in small.run(plan, options.scheduler, options.fresh, Bars()):
        say(small.as_line(cell))
        cells.append(cell)
    return [asdict(cell) for cell in cells]


def _onboard(options: Namespace, settings: Settings, seeds: int) -> list[dict[str, Any]]:
    _check_plain(options)
    home, *abroad = options.data
    if (home / "ham10000").exists():  # a folder that holds the usual sets stands for them
        abroad += home.glob("other-clinics.zip")
        home /= "ham10000"
    if any(0 < count < FEWEST_IMAGES or count < 0 for count in options.sizes or ()):
        raise SeplError(f"Adapting needs at least {FEWEST_IMAGES} labels.")
    base = replace(settings, preset=(options.presets or ["standard"])[0])
    plan = onboard.Plan(home, abroad, base, options.sizes or onboard.LABELS, options.flips or onboard.FLIPS, seeds)
    say(onboard.LEGEND.format(draws=seeds))
    cells = []
    for cell in onboard.run(plan, Bars()):
        say(onboard.as_line(cell))
        cells.append(cell)
    return [asdict(cell) for cell in cells]


def _check_plain(options: Namespace) -> None:
    if options.suite != "main" or options.learners != ["none"] or options.look_alike:
        raise SeplError(f"The {options.protocol} protocol takes no --suite, --learner or --look-alike.")
