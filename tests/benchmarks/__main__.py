"""Benchmarks, for an idle Linux machine: python -m tests.benchmarks COMMAND --help"""

import argparse
import dataclasses
import signal
import sys
from pathlib import Path

from tests.benchmarks import chart, compare, report, runner, scale
from tests.benchmarks.corpus import SHARED
from tests.benchmarks.instant import CHAT_MODEL
from tests.benchmarks.results import Results
from tests.benchmarks.servers import OGX, OURS
from tests.benchmarks.sizes import TINY, Sizes
from tests.benchmarks.wire import WrongReply

SCENARIOS = {"compare": compare.SCENARIOS, "scale": scale.SCENARIOS}


def setting(text):
    name, value = text.split("=", 1)
    return name, value


def size(text):
    name, value = setting(text)
    kinds = {field.name: field.type for field in dataclasses.fields(Sizes)}
    if name not in kinds or not kinds[name](value) > 0:
        raise argparse.ArgumentTypeError(f"give a number above 0 for one of: {', '.join(kinds)}")
    return name, kinds[name](value)


def _measuring(commands, name, summary, servers, default):
    listed = [f"  {s.__name__:10}{s.__doc__.splitlines()[0]}" for s in SCENARIOS[name]]
    sizes = [f"  {key}={value}" for key, value in dataclasses.asdict(Sizes()).items()]
    parser = commands.add_parser(
        name,
        help=summary,
        epilog="\n".join(["scenarios:", *listed, "", "sizes:", *sizes]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(url=None, home=None, model_port=None)
    add, names = parser.add_argument, [scenario.__name__ for scenario in SCENARIOS[name]]
    add("--only", nargs="+", choices=names, default=names, metavar="SCENARIO")
    add("--skip", nargs="+", choices=names, default=[], metavar="SCENARIO")
    add("--servers", nargs="+", choices=servers, default=default, metavar="SERVER",
        help=f"of {', '.join(servers)} (default: {' '.join(default)})")  # fmt: skip
    add("--results", type=Path, default="benchmark-results.json", help="a file to add figures to")
    add("--tiny", action="store_true", help="sizes that only show that the scenarios work")
    add("--size", type=size, action="append", default=[], metavar="NAME=VALUE")
    add("--setting", type=setting, action="append", default=[], metavar="AGENTIC_NAME=VALUE")
    add("--serve-arg", action="append", default=[], help="as in --serve-arg=--workers=1")
    add("--seed", default="0", help="another seed gives other queries")
    return add


def _parser():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    commands = parser.add_subparsers(dest="command", required=True)
    add = _measuring(commands, "compare", "beside OGX", [*OURS, *OGX], ["agentic", *OGX])
    add("--url", help="measure this running server instead (with /v1); what is uploaded stays")
    add("--key", default="", help="its API key")
    add("--name", default="server", help="its name in the results")
    add("--chat-model", default=CHAT_MODEL, help="the name that it knows its chat model by")
    add("--model-port", type=int, help="serve the instant models here, for it to use")
    add = _measuring(commands, "scale", "large stores against small", list(OURS), ["agentic"])
    add("--home", type=Path, help="keep the large stores in this folder, for the next run")
    add = commands.add_parser("report", help="Markdown tables and a chart").add_argument
    add("results", type=Path)
    add("--chart", type=Path, metavar="FILE.svg")
    return parser


def _report(options):
    if not options.results.exists():
        sys.exit(f"There is no {options.results}.")
    results = Results(options.results)
    print(report.markdown(results))
    if options.chart:
        if not (picture := chart.svg(results)):
            sys.exit("A chart needs figures of both agentic and OGX.")
        options.chart.write_text(picture)


def _measure(options):
    if not SHARED.is_dir():
        sys.exit(f"The benchmarks need their text and peers in {SHARED}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stops the servers, like Ctrl-C
    sys.setswitchinterval(0.0005)  # a client with a reply must not wait for a busy one
    sizes = dataclasses.replace(TINY if options.tiny else Sizes(), **dict(options.size))
    wanted = set(options.only) - set(options.skip)
    scenarios = [s for s in SCENARIOS[options.command] if s.__name__ in wanted]
    results = Results(options.results)
    try:
        succeeded = runner.run(options, scenarios, sizes, results)
    except WrongReply as error:
        sys.exit(str(error))
    print(report.markdown(results))
    sys.exit(0 if succeeded else "Some scenarios failed.")


if __name__ == "__main__":
    arguments = _parser().parse_args()
    (_report if arguments.command == "report" else _measure)(arguments)
