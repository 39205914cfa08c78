import pytest

from responses_api import window
from tests.responses_api.helpers import RESULTS, refused, tool_for
from tests.support.chat import prompt_of, refusal, search
from vector_stores.tokens import count_tokens


@pytest.fixture
def crowded(ask, chat, store, ingest):
    """Asks a question that finds eight passages of 500 tokens."""
    for number in range(8):
        ingest(store, f"mark{number} " + "refunds " * (number + 1) + "filler " * 480)
    chat.script = [search("refunds")]
    return lambda **options: ask(tools=[tool_for(store)], include=RESULTS, **options)


def assert_only_the_best_were_shown(response, body, tokens):
    shown = [result.text.split()[0] in prompt_of(body) for result in response.output[0].results]
    assert len(shown) == 8 and shown == sorted(shown, reverse=True) and 1 < sum(shown) < 8
    assert count_tokens(prompt_of(body)) < tokens


def test_the_weakest_passages_are_dropped_to_fit_the_setting(crowded, chat, configure):
    configure("model", context_tokens=3000)
    assert_only_the_best_were_shown(crowded(), chat.requests[-1], 3000)


@pytest.mark.parametrize(
    ("card", "pages"),
    [
        ({"max_model_len": 3000}, {}),
        ({"meta": {"n_ctx": 3000, "n_ctx_train": 99_000}}, {}),
        ({"owned_by": "llamacpp"}, {"/props": {"default_generation_settings": {"n_ctx": 3000}}}),
        ({}, {"/api/ps": {"models": [{"name": "scripted:latest", "context_length": 3000}]}}),
    ],
)
def test_the_window_is_what_the_server_reports(crowded, chat, card, pages):
    chat.model_cards, chat.pages = [{"id": "scripted:latest", **card}], pages
    assert_only_the_best_were_shown(crowded(), chat.requests[-1], 3000)


@pytest.mark.parametrize(
    "words", ["This model's maximum context length is 3000 tokens.", "exceeds the context size"]
)
def test_a_prompt_refused_as_too_long_is_sent_again_shorter(crowded, chat, words):
    chat.default = lambda b: refusal(400, words) if count_tokens(prompt_of(b)) >= 3000 else "Nine."
    assert_only_the_best_were_shown(crowded(), chat.requests[-1], 3000)


def test_a_prompt_with_room_to_spare_is_not_tokenized_whole(crowded, chat, configure, monkeypatch):
    counted = []
    monkeypatch.setattr(window, "_count_tokens", lambda t: counted.append(t) or count_tokens(t))
    configure("model", context_tokens=16_000)
    crowded()
    prompt = prompt_of(chat.requests[-1])
    assert prompt.count("<passage ") == 8
    assert 0 < len("".join(counted)) < len(prompt) / 4


def test_if_nothing_fits_the_error_says_so(crowded, configure):
    configure("model", context_tokens=600)
    error = refused(crowded)
    assert (error.status_code, error.code) == (400, "context_length_exceeded")


def test_a_conversation_too_long_by_itself_is_refused_once(say, chat):
    chat.default = refusal(400, "This model's maximum context length is 8 tokens.")
    assert (refused(say).code, len(chat.requests)) == ("context_length_exceeded", 1)


def test_truncation_drops_the_oldest_turns(say, chat, configure):
    configure("model", context_tokens=1000)
    turns = [
        {"role": ("user", "assistant")[n % 2], "content": f"{n} " + "word " * 200} for n in range(9)
    ]
    say(input=[{"role": "system", "content": "Rules"}, *turns], truncation="auto")
    kept = [message["content"].split()[0] for message in chat.requests[0]["messages"]]
    assert kept == ["Rules", "6", "7", "8"]
