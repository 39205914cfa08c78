"""Runs scenarios on one server after another, saving each figure as it comes."""

import functools
import sys
import time
import traceback
from contextlib import nullcontext

from tests.benchmarks.bench import Bench
from tests.benchmarks.report import amount, target
from tests.benchmarks.results import Figure
from tests.benchmarks.servers import Server, instant_models, running
from tests.benchmarks.wire import WrongReply
from tests.support.servers import free_port


def say(line):
    print(line, file=sys.stderr, flush=True)


def _figures(scenario, bench):
    """The scenario's figures, then its failure if it fails: the other scenarios still run."""
    try:
        yield from scenario(bench)
    except Exception as error:
        traceback.print_exc(limit=-3)
        if bench.server.process and not hasattr(error, "__notes__"):
            say(bench.server.process.output()[-1500:])
        yield Figure(scenario.__name__, None, note=f"{type(error).__name__}: {error}")


def _measure(command, scenario, bench, results):
    """Whether it ran to its end."""
    name, server, began = scenario.__name__, bench.server.name, time.monotonic()
    say(f"{server}: {name}")
    results.forget(command, name, server)
    succeeded = True
    for figure in _figures(scenario, bench):
        figure.command, figure.scenario, figure.server = command, name, server
        results.add(figure)
        succeeded = figure.value is not None
        baseline = f"baseline {amount(figure.baseline, figure.unit)}" if figure.baseline else ""
        details = "; ".join(filter(None, [baseline, target(figure), figure.note]))
        say(f"  {figure.work}: {amount(figure.value, figure.unit)}  {details}")
    say(f"  ({time.monotonic() - began:.0f} s)")
    return succeeded


def _model_port(options):
    """A kept home's stores have recorded their embedder's address, so it must not change."""
    if options.model_port or not options.home:
        return options.model_port
    options.home.mkdir(parents=True, exist_ok=True)
    if not (path := options.home / "instant-models.port").exists():
        path.write_text(str(free_port()))
    return int(path.read_text())


def _on_server(name, models, options, scenarios, sizes, results):
    if options.url:
        url, launch = options.url.rstrip("/"), None
        started = nullcontext(Server(name, url, options.key, options.chat_model))
    else:
        tuning = {"settings": dict(options.setting), "serve_args": options.serve_arg}
        launch = functools.partial(running, name, models, **tuning)
        started = launch(home=options.home and options.home.absolute() / name)
    try:
        with started as server:
            bench = Bench(server, models, sizes, launch, options.seed)
            return [_measure(options.command, scenario, bench, results) for scenario in scenarios]
    except WrongReply as error:  # it did not start, which need not stop the other servers
        say(f"{name}: {error}")
        return [False]


def run(options, scenarios, sizes, results):
    """Whether every scenario ran to its end."""
    outcomes = []
    with instant_models(_model_port(options)) as models:
        for name in [options.name] if options.url else options.servers:
            outcomes += _on_server(name, models, options, scenarios, sizes, results)
    return all(outcomes)
