"""Memory of running processes, from Linux's /proc."""

import re
from pathlib import Path

import pytest

needs_proc = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux")


def mebibytes(pid, field="VmRSS"):
    """`VmHWM` is the most that the process has ever held."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
