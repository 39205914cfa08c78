"""The benchmarks still run, and their verdicts are right. Nothing here is timed."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.benchmarks import chart, recall, report
from tests.benchmarks.corpus import CHECKOUT, SHARED
from tests.benchmarks.results import Figure, Results


def rows(markdown):
    lines = [line.strip("| ").split(" | ") for line in markdown.splitlines()]
    return {cells[0]: cells[1:5] for cells in reversed(lines)}


@pytest.fixture
def results(tmp_path):
    results = Results(tmp_path / "results.json")
    for server, median, rate in [
        ("agentic", 2, 300),
        ("ogx-faiss", 5, 90),
        ("ogx-pgvector", 8, 200),
    ]:
        where = {"command": "compare", "scenario": "search", "server": server}
        results.add(Figure("Median <1>", median, "ms", times=2, **where))
        results.add(Figure("Rate", rate, "/s", times=3, **where))
    where = {"command": "scale", "scenario": "paging", "server": "agentic"}
    results.add(Figure("Last page", 9, "ms", baseline=3, within=2, **where))
    return Results(results.path)


def test_each_figure_is_judged_against_the_best_rival_or_its_baseline(results):
    table = rows(report.markdown(results))

    assert table["Median <1>"] == ["2 ms", "5 ms (faiss)", "2.5x", "2x, met"]
    assert table["Rate"] == ["300/s", "200/s (pgvector)", "1.5x", "3x, **missed**"]
    assert table["Last page"] == ["9 ms", "3 ms", "3x", "within 2x, **missed**"]


def test_the_chart_shows_a_miss_as_well_as_a_win(results):
    bars = ElementTree.fromstring(chart.svg(results)).findall("{*}rect[@x]")

    assert [bar.get("class") for bar in bars] == ["met", "missed"]


def test_recall_counts_a_miss_but_not_a_chunk_that_overlaps_a_nearer_one():
    a, b, c, d, e = (letter * 500 for letter in "abcde")

    assert recall.found([a + b, b + c, d, e], [a + b, e]) == [True, False, True]


@pytest.mark.skipif(not SHARED.is_dir() or sys.platform != "linux", reason="needs ../shared, Linux")
@pytest.mark.parametrize(
    ("command", "scenarios"),
    [
        ("compare", ["files", "ingest", "search", "answer"]),
        ("scale", ["filters", "paging", "admin"]),
    ],
)
def test_scenarios_run_against_the_real_server(tmp_path, command, scenarios):
    path = tmp_path / "results.json"
    options = ["--tiny", "--servers", "agentic", "--results", path, "--only", *scenarios]
    sizes = ["--size", "seconds=0.05", "--size", "million_files=50"]

    run = subprocess.run(
        [sys.executable, "-m", "tests.benchmarks", command, *options, *sizes],
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stderr
    assert {figure.scenario for figure in Results(path).figures if figure.value} == set(scenarios)
