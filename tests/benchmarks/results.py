"""Figures, and the file that they are saved to as they come."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path


@dataclass
class Figure:
    work: str  # what was done, with its sizes
    value: float | None  # None: not measured, and the note says why
    unit: str = ""
    note: str = ""
    # Its target, if it has one.
    times: float | None = None  # this many times better than OGX's best backend
    times_on_postgresql: float | None = None  # likewise, with both on pgvector
    within: float | None = None  # at most this many times `baseline`
    at_most: float | None = None
    at_least: float | None = None
    baseline: float | None = None
    # Set when it is saved.
    command: str = ""
    scenario: str = ""
    server: str = ""

    @property
    def more_is_better(self):
        return self.unit.endswith("/s") or self.at_least is not None

    def lead_over(self, other):
        """How many times better this is."""
        return self.value / other.value if self.more_is_better else other.value / self.value


def _machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, Python {platform.python_version()}, {date.today()}"
    )


class Results:
    """A run adds to the file: it replaces only the scenarios that it repeats, server by server."""

    def __init__(self, path):
        self.path = Path(path)
        saved = json.loads(self.path.read_text()) if self.path.exists() else {}
        self.machine = saved.get("machine", "")
        self.figures = [Figure(**figure) for figure in saved.get("figures", [])]

    def forget(self, command, scenario, server):
        gone = (command, scenario, server)
        self.figures = [f for f in self.figures if (f.command, f.scenario, f.server) != gone]

    def add(self, figure):
        self.figures.append(figure)
        self.machine = _machine()
        figures = [{k: v for k, v in asdict(f).items() if v or k == "value"} for f in self.figures]
        draft = self.path.with_suffix(".partial")
        draft.write_text(json.dumps({"machine": self.machine, "figures": figures}, indent=1) + "\n")
        draft.replace(self.path)
