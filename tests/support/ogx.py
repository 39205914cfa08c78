"""A real OGX, from ../shared."""

import contextlib
import os
import signal
import subprocess

import openai

from tests.support.contract import SHARED
from tests.support.process import wait_until
from tests.support.servers import free_port


@contextlib.contextmanager
def ogx(backend, model_url, model, dimensions):
    """Yields an SDK client."""
    port = free_port()
    command = [SHARED / "peers" / "ogx", backend, str(port), model_url, model, str(dimensions)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, start_new_session=True, **quiet) as process:
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="-", max_retries=0)

        def answers():
            assert process.poll() is None, "OGX did not start"
            with contextlib.suppress(openai.APIConnectionError):
                return client.get("/health", cast_to=object)

        try:
            wait_until(answers, 240)
            yield client
        finally:
            os.killpg(process.pid, signal.SIGKILL)
