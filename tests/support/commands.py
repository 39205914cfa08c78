"""Management commands, run in the test's own process."""

import io
import json
from dataclasses import dataclass

from django.core.management import CommandError, call_command


@dataclass
class Outcome:
    out: str
    err: str
    code: int

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def last_line(self):
        return self.out.splitlines()[-1]


def run(*arguments, code=0):
    """Asserts the exit code, unless that is None. The message of a failure is added to `err`."""
    out, err, ended = io.StringIO(), io.StringIO(), 0
    try:
        call_command(*map(str, arguments), stdout=out, stderr=err)
    except CommandError as error:
        err.write(str(error))
        ended = error.returncode
    assert code in (ended, None), out.getvalue() + err.getvalue()
    return Outcome(out.getvalue(), err.getvalue(), ended)
