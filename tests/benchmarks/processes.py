"""Programs that the benchmarks start, and what they take of the machine (Linux)."""

import os
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.benchmarks.corpus import CHECKOUT
from tests.benchmarks.wire import WrongReply


def _stat(folder):
    """The fields of /proc/PID/stat that follow the program's name."""
    return (folder / "stat").read_text().rpartition(")")[2].split()


class Process:
    """A program in a session of its own, so that its children are counted and stopped with it."""

    def __init__(self, command, env=None, patience=0):
        self.patience = patience  # how long it may take to stop cleanly
        self.log = tempfile.NamedTemporaryFile(prefix="benchmark-", suffix=".log")  # noqa: SIM115
        self.started_at = time.perf_counter()
        self.child = subprocess.Popen(
            [str(word) for word in command],
            env=env,
            cwd=CHECKOUT,
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self.log.closed:
            return
        self.child.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(self.patience)
        for folder in self._members():
            with suppress(ProcessLookupError):
                os.kill(int(folder.name), signal.SIGKILL)
        self.child.wait()
        self.log.close()

    def output(self):
        return Path(self.log.name).read_text(errors="replace")

    def wait_for(self, probe, timeout=300):
        """Seconds from the launch until `probe()` is true, rather than false or refused."""
        while self.child.poll() is None and time.perf_counter() - self.started_at < timeout:
            with suppress(OSError, WrongReply):
                if probe():
                    return time.perf_counter() - self.started_at
            time.sleep(0.01)
        raise WrongReply(f"{' '.join(self.child.args)} did not come up:\n{self.output()[-2000:]}")

    def _members(self):
        """The /proc folders of its session and of its descendants."""
        members = {}
        for pid in sorted(int(path.name) for path in Path("/proc").glob("[0-9]*")):
            with suppress(OSError):
                folder = Path("/proc", str(pid))
                _, parent, _, session, *_ = _stat(folder)
                if int(session) == self.child.pid or int(parent) in members:
                    members[pid] = folder
        return members.values()

    def memory(self):
        """MiB over all its processes, by the names of smaps_rollup: Rss, Pss, Anonymous."""
        total = Counter()
        for folder in self._members():
            with suppress(OSError):
                for line in (folder / "smaps_rollup").read_text().splitlines()[1:]:
                    name, kibibytes, _ = line.split()
                    total[name.rstrip(":")] += int(kibibytes) / 1024
        return total

    def open_files(self):
        count = 0
        for folder in self._members():
            with suppress(OSError):
                count += len(list((folder / "fd").iterdir()))
        return count

    def _cpu_seconds(self):
        ticks = 0
        for folder in self._members():
            with suppress(OSError):
                ticks += sum(map(int, _stat(folder)[11:13]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def cores_in_use(self, seconds):
        """Watches it for this long."""
        before = self._cpu_seconds()
        time.sleep(seconds)
        return (self._cpu_seconds() - before) / seconds
