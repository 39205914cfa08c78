import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from responses_api.citations import MarkerFilter, Sources
from vector_stores.search.results import Hit


def hit(file_id, text, **fields):
    return Hit("vs", file_id, f"{file_id}.pdf", 0.5, text, {}, **fields)


SOURCES = Sources(
    [
        hit("file-a", "one", chunk_id="c1", page_start=1, page_end=2),
        hit("file-a", "two", chunk_id="c2", page_start=7, page_end=7),
        hit("file-b", "three", chunk_id="c3", page_start=4, page_end=4),
        hit("doc 9#x", "from a remote store"),
    ]
)


def run(deltas):
    markers = MarkerFilter(SOURCES)
    pieces = [piece for delta in deltas for piece in markers.feed(delta)] + list(markers.flush())
    text = "".join(piece for piece in pieces if isinstance(piece, str))
    return text, [piece for piece in pieces if isinstance(piece, dict)]


def cut(text, places):
    return [text[start:end] for start, end in itertools.pairwise([0, *sorted(places), len(text)])]


@pytest.mark.parametrize(
    ("written", "text", "cited"),
    [
        ("😀 a【file-a】 b<|file-b|>.", "😀 a b.", [("file-a", 3), ("file-b", 5)]),
        ("a【file-a#2】【file-b】", "a", [("file-a", 1), ("file-b", 1)]),
        ("a【 file-a#1, file-b 】", "a", [("file-a", 1), ("file-b", 1)]),
        ("a【file-a:0†source】", "a", [("file-a", 1)]),
        ("a【file-b, page 4】", "a", [("file-b", 1)]),
        ("a【doc 9#x#1】b【doc 9#x】", "ab", [("doc 9#x", 1), ("doc 9#x", 2)]),
        ("a【file-invented】b<|file-zzz#1|>", "ab", []),
        ("【【file-a】】 <<|file-b|>", "【】 <", [("file-a", 1), ("file-b", 4)]),
        ("【重要】 a <| b |> c < d 【】 【file-based storage】", None, []),
        ("a[file-a#2] [[file-b#1]]", "a []", [("file-a", 1), ("file-b", 3)]),
        ("[file-a](x) [1] [file-z#1] []", None, []),
        ("open 【file-a", None, []),
        ("open <|file-a|", None, []),
        ("【file-a\nb】", None, []),
    ],
)
def test_every_split_in_three_gives_the_same_text_and_citations(written, text, cited):
    for places in itertools.combinations_with_replacement(range(len(written)), 2):
        cleaned, citations = run(cut(written, places))
        assert cleaned == (written if text is None else text)
        assert [(citation["file_id"], citation["index"]) for citation in citations] == cited


FRAGMENTS = ["【", "】", "<", "|", ">", "<|", "|>", "file-", "file-a", "doc 9#x", "#2", " ", "\n"]
FRAGMENTS += ["[", "]"]


@given(st.lists(st.sampled_from([*FRAGMENTS, "😀", "†", ",", "x" * 199]), max_size=14), st.data())
def test_how_the_stream_is_cut_changes_nothing(fragments, data):
    written = "".join(fragments)
    places = data.draw(st.lists(st.integers(0, len(written))))
    assert run(cut(written, places)) == run(written) == run([written])


@given(st.lists(st.tuples(st.text("a 😀\n|>】"), st.sampled_from(["【file-a#1】", "<|file-b|>"]))))
def test_each_index_is_where_its_marker_stood(pairs):
    text, citations = run("".join(words + marker for words, marker in pairs))
    assert text == "".join(words for words, _ in pairs)
    ends = itertools.accumulate(len(words) for words, _ in pairs)
    assert [citation["index"] for citation in citations] == list(ends)


@pytest.mark.parametrize(
    ("marker", "place"),
    [
        ("【file-a#2】", ("c2", 7, 7)),
        ("【file-b】", ("c3", 4, 4)),
        ("【file-a】", (None, None, None)),
        ("【file-a#9】", (None, None, None)),
    ],
)
def test_pages_are_given_only_where_the_marker_identifies_a_passage(marker, place):
    [citation] = run([marker])[1]
    assert tuple(map(citation.get, ("chunk_id", "page_start", "page_end"))) == place


def test_ordinary_brackets_are_not_held_back():
    assert "".join(MarkerFilter(SOURCES).feed("【重要 and a <| b")) == "【重要 and a <| b"
