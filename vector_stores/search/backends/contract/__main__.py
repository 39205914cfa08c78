import argparse
import os
import sys
import tempfile
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(
        prog=f"python -m {__package__}",
        description="Test a vector backend, with a scratch database. Other options go to pytest.",
    )
    parser.add_argument("backend", help="a class's dotted path, or a built-in backend's name")
    options, others = parser.parse_known_args()
    try:
        import pytest
    except ImportError:
        parser.error("install pytest first")
    with tempfile.TemporaryDirectory(prefix="agentic-contract-") as home:
        # Of an install's settings, only the backends' own apply: its database is left alone.
        kept = ("AGENTIC_FILE_SEARCH_MILVUS_URI", "AGENTIC_FILE_SEARCH_SQLITE_VEC_EXTENSION_PATH")
        for name in [name for name in os.environ if name.startswith("AGENTIC_")]:
            if name not in kept:
                del os.environ[name]
        os.environ.update(
            AGENTIC_API_HOME=home,
            AGENTIC_FILE_SEARCH_VECTOR_BACKEND=options.backend,
            DJANGO_SETTINGS_MODULE="agentic.settings",
        )
        if problem := _set_up():
            parser.error(problem)
        suite = str(Path(__file__).with_name("suite.py"))
        isolated = ["-c", os.devnull, "--rootdir", home, "-p", "no:django", "--noconftest"]
        return int(pytest.main([suite, *isolated, *others]))


def _set_up() -> str:
    import django

    django.setup()
    from agentic.core import startup
    from vector_stores.search.backends.choice import check_backend

    startup.migrate()
    return " ".join(str(problem.msg) for problem in check_backend())


if __name__ == "__main__":
    sys.exit(main())
