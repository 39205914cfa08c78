import subprocess
import sys
import threading

from vector_stores.lanes import Lanes

HANGS = """
import threading
from vector_stores.lanes import Lanes

begun = threading.Event()

def hang(_):
    begun.set()
    threading.Event().wait()

threading.Thread(target=Lanes(1, "test").map, args=[hang, [1]], daemon=True).start()
begun.wait()
"""


def test_a_job_that_hangs_does_not_keep_the_process():
    subprocess.run([sys.executable, "-c", HANGS], check=True, timeout=60)


def test_jobs_use_every_lane_and_no_more():
    together, threads = threading.Barrier(3, timeout=30), set()

    def work(number):
        threads.add(threading.get_ident())
        together.wait()
        return -number

    assert Lanes(3, "test").map(work, range(9)) == [-number for number in range(9)]
    assert len(threads) == 3
