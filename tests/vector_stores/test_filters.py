import json
import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vector_stores.search.filters import AttributeTable, parse

texts = st.sampled_from(["", "1", "a", "B", "é", "🙂", "\uffff", "a "])
scalars = texts | st.sampled_from([0, 1, 1.0, -2.5, 7, True, False])
keys = st.sampled_from("abc")
attributes = st.dictionaries(keys, scalars | st.lists(texts, max_size=3))
ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def comparisons(types, values):
    return st.fixed_dictionaries({"type": st.sampled_from(types), "key": keys, "value": values})


trees = st.recursive(
    comparisons(["eq", "ne", *ORDERINGS], scalars) | comparisons(["in", "nin"], st.lists(scalars)),
    lambda inner: st.fixed_dictionaries(
        {"type": st.sampled_from(["and", "or"]), "filters": st.lists(inner, min_size=1, max_size=3)}
    ),
    max_leaves=5,
)


def kind(value):
    return float if type(value) is int else type(value)


def expected(tree, row):
    """The contract, one file at a time."""
    if "filters" in tree:
        return {"and": all, "or": any}[tree["type"]](expected(f, row) for f in tree["filters"])
    if tree["key"] not in row:
        return False
    have, want = row[tree["key"]], tree["value"]
    if tree["type"] in ORDERINGS:
        return kind(have) is kind(want) is not bool and ORDERINGS[tree["type"]](have, want)
    pairs = [(a, b) for a in as_list(have) for b in as_list(want)]
    return any(kind(a) == kind(b) and a == b for a, b in pairs) == (tree["type"] in ("eq", "in"))


def as_list(value):
    return value if isinstance(value, list) else [value]


@given(st.lists(st.tuples(st.integers(0, 9), attributes, trees), min_size=1, max_size=12))
def test_table_follows_the_contract_through_changes(steps):
    table, rows = AttributeTable(), []
    for slot, row, tree in steps:
        slot = min(slot, len(rows))
        rows[slot : slot + 1] = [row]
        table.put(slot, json.dumps(row))
        assert table.matches(parse(tree)).tolist() == [expected(tree, row) for row in rows]


@pytest.mark.parametrize(
    ("type", "value", "matches"),
    [
        ("eq", 1, [1, 1.0]),
        ("eq", True, [True]),
        ("eq", "1", ["1", ["1", "2"]]),
        ("ne", 1, [True, "1", ["1", "2"]]),
        ("gte", 1, [1, 1.0]),
        ("nin", ["2", True], [1, 1.0, "1"]),
    ],
)
def test_filters_are_typed_over_http(store, ingest, find, type, value, matches):
    for attribute in (1, 1.0, True, "1", ["1", "2"]):
        ingest(store, "refunds", attributes={"a": attribute})
    ingest(store, "refunds")
    hits = find(store, "refunds", filters={"type": type, "key": "a", "value": value})
    assert len(hits) == len(matches)
    assert all(any(hit.attributes["a"] == match for match in matches) for hit in hits)


@pytest.mark.parametrize(("type", "matches"), [("gt", [2]), ("gte", [1, 2]), ("lt", [0])])
def test_long_integers_are_ordered_exactly(type, matches):
    moment = 1_700_000_000_000_000_000
    table = AttributeTable([json.dumps({"a": moment + n}) for n in range(3)])
    found = table.matches(parse({"type": type, "key": "a", "value": moment + 1}))
    assert found.nonzero()[0].tolist() == matches


def test_huge_number_comes_back(api, store, ingest, find, chat):
    attributes = {"a": 1e30, "b": -1e308}
    assert ingest(store, "refunds", attributes=attributes).attributes == attributes
    assert [file.attributes for file in api.vector_stores.files.list(store.id)] == [attributes]
    filters = {"type": "eq", "key": "a", "value": 1e30}
    assert find(store, "refunds", filters=filters)[0].attributes == attributes
    tool = {"type": "file_search", "vector_store_ids": [store.id], "filters": filters}
    response = api.responses.create(model="scripted", input="?", tools=[tool])
    assert api.responses.retrieve(response.id).tools[0].filters.value == 1e30
