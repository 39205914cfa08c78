import json
import math

import pytest
from django.core.management import CommandError, call_command


@pytest.fixture
def run(capsys):
    def run(*arguments):
        call_command(*map(str, arguments))
        return capsys.readouterr()

    return run


@pytest.fixture
def handbook(embedder, store, ingest):
    ingest(store, "Refunds, refunds, refunds.", "loud.txt", attributes={"team": "a"})
    ingest(store, "Refunds take nine\ndays.", "policies/right.txt", attributes={"team": "b"})
    return store


@pytest.fixture
def questions(tmp_path):
    def write(*lines, encoding="utf-8"):
        path = tmp_path / "questions.jsonl"
        path.write_text("\r\n\r\n".join(map(json.dumps, lines)), encoding)
        return path

    return write


@pytest.mark.parametrize(
    ("expected", "ndcg", "recall", "mrr"),
    [
        ({"filenames": ["loud.txt"]}, 1, 1, 1),
        ({"filename": "right.txt"}, 1 / math.log2(3), 1, 0.5),
        ({"answer": "Nine days"}, 1 / math.log2(3), 1, 0.5),
        ({"answer": "ten days"}, 0, 0, 0),
        ({"filenames": {"loud.txt": 1, "gone.txt": 3}}, 1 / (3 + 1 / math.log2(3)), 0.5, 1),
    ],
)
def test_evaluate_figures(handbook, run, questions, expected, ndcg, recall, mrr):
    printed = run("evaluate", "Handbook", questions({"question": "refunds", **expected}), "--json")
    modes = json.loads(printed.out)["modes"]
    assert list(modes) == ["keyword", "semantic", "hybrid"]
    figures = [modes["keyword"][f"{name}_at_10"] for name in ("ndcg", "recall", "mrr")]
    assert figures == pytest.approx([ndcg, recall, mrr])
    assert ("gone.txt" in printed.err) == ("gone.txt" in str(expected))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_evaluate_lists_the_worst_questions(handbook, run, questions, reranker, encoding):
    good, bad = {"query": "nine", "answer": "Refunds"}, {"query": "zebras", "answer": "stripes"}
    table, worst = run("evaluate", handbook.id, questions(good, bad, encoding=encoding)).out.split(
        "Worst questions (reranked)"
    )
    assert "nDCG@10" in table and "Answer@5" in table
    assert "zebras" in worst and "nine" not in worst


@pytest.mark.parametrize("line", [{"question": "a"}, {"answer": "a"}, [], {"query": " "}])
def test_evaluate_names_a_bad_line(store, run, questions, line):
    with pytest.raises(CommandError, match="line 3"):
        run("evaluate", store.id, questions({"question": "a", "answer": "b"}, line))


def test_search_prints_what_the_api_gives(handbook, run, find):
    page = json.loads(run("search", "Handbook", "refunds", "--json").out)
    assert page["data"] == [hit.to_dict() for hit in find(handbook, "refunds")]
    only_b = json.dumps({"type": "eq", "key": "team", "value": "b"})
    shown = run("search", "Handbook", "refunds", "--filter", only_b).out
    assert "Refunds take nine days." in shown and "loud" not in shown


def test_search_shows_the_matching_part_without_control_characters(store, ingest, run):
    ingest(store, "The committee met. " * 60 + "Zebras \x1b[2J graze. " + "It rained. " * 60)
    shown = run("search", store.id, "zebra").out
    assert "Zebras" in shown and "\x1b" not in shown and len(shown) < 500


def test_search_names_what_is_wrong(store, run):
    with pytest.raises(CommandError, match="No store"):
        run("search", "Nothing", "a")
    with pytest.raises(CommandError, match="no embeddings"):
        run("search", store.id, "a", "--mode", "semantic")
