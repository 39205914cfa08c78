import openai
import pytest


@pytest.fixture
def ids(upload):
    return [upload(str(number)).id for number in range(7)]


@pytest.mark.parametrize(("order", "step"), [("asc", 1), ("desc", -1)])
def test_pages_hold_each_row_once(api, ids, order, step):
    assert [file.id for file in api.files.list(limit=2, order=order)] == ids[::step]


def test_a_client_can_delete_as_it_pages(api, ids):
    assert [api.files.delete(file.id).id for file in api.files.list(limit=2)] == ids[::-1]


def test_before_gives_the_page_just_ahead_and_combines_with_after(api, ids):
    def page(**cursors):
        found = api.files.list(limit=2, order="asc", extra_query=cursors)
        return [file.id for file in found.data], found.has_more

    assert page(before=ids[5]) == (ids[3:5], True)
    assert page(before=ids[2]) == (ids[:2], False)
    assert page(after=ids[0], before=ids[5]) == (ids[1:3], True)
    assert page(after=ids[6]) == ([], False)


@pytest.mark.parametrize(
    ("param", "value"),
    [("limit", 0), ("limit", 10_001), ("limit", "x"), ("order", "up"), ("after", "nonsense")],
)
def test_a_bad_page_parameter_is_named(api, param, value):
    with pytest.raises(openai.BadRequestError) as caught:
        api.files.list(extra_query={param: value})
    assert caught.value.param == param
