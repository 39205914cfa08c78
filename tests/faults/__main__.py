"""python -m tests.faults --seed 1 --faults 200

The seed fixes the faults and each client's choices; how they interleave is up to the machine.
"""

import argparse
import functools
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.faults.run import run

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__.split("\n")[2])
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--backend", help="file_search.vector_backend; default: pgvector")
parser.add_argument("--keep-logs", action="store_true", help="also when all went well")
options = parser.parse_args()

signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its servers are stopped
folder = Path(tempfile.mkdtemp(prefix="agentic-faults-"))
say = functools.partial(print, flush=True)
say(f"The logs are in {folder}, and are kept if something goes wrong.")
outcome = run(
    folder,
    seed=options.seed,
    faults=options.faults,
    report=say,
    file_search_vector_backend=options.backend,
)
for name, counts in vars(outcome).items():
    if name != "violations":
        say(f"{name}: {', '.join(f'{kind} {count:,}' for kind, count in counts.most_common())}")
say(*outcome.violations, f"{len(outcome.violations)} violations", sep="\n")
if outcome.violations:
    sys.exit(1)
if not options.keep_logs:
    shutil.rmtree(folder)
