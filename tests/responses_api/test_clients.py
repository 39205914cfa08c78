"""The Agents SDK, the manual's examples, and a real model at TEST_CHAT_URL."""

import asyncio
import os
import re
from pathlib import Path

import openai
import pytest

from tests.responses_api.helpers import POLICY, RESULTS, check_events, kinds, tool_for
from tests.support.chat import call, cite, prompt_of, search_then_answer

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "responses.md"
QUESTION = "How long do refunds take?"


@pytest.fixture
def real_model(api, configure):
    if not (url := os.environ.get("TEST_CHAT_URL")):
        pytest.skip("TEST_CHAT_URL is not set")
    configure("model", base_url=url)
    return api.models.list().data[0].id


@pytest.fixture
def run_agent(api, store):
    agents = pytest.importorskip("agents")
    agents.set_tracing_disabled(True)

    async def run(model, question, streamed):
        async with openai.AsyncOpenAI(base_url=api.base_url, api_key=api.api_key) as client:
            agent = agents.Agent(
                name="Support",
                model=agents.OpenAIResponsesModel(model, client),
                # One sentence: a tiny model may repeat itself up to its token limit.
                model_settings=agents.ModelSettings(extra_body={"stop": ["."]}),
                tools=[agents.FileSearchTool([store.id], include_search_results=True)],
            )
            if not streamed:
                return await agents.Runner.run(agent, question)
            result = agents.Runner.run_streamed(agent, question)
            async for _ in result.stream_events():
                pass
            return result

    return lambda *arguments: asyncio.run(run(*arguments))


@pytest.mark.parametrize("streamed", [False, True])
def test_an_agent_holds_a_conversation(run_agent, chat, policy, streamed):
    first = run_agent("scripted", QUESTION, streamed)
    assert first.final_output == "Here is the answer."
    chat.script = [cite("Yes.")]
    follow_up = [*first.to_input_list(), {"role": "user", "content": "Sure?"}]
    second = run_agent("scripted", follow_up, streamed)
    assert second.new_items[-1].raw_item.content[0].annotations[0].file_id == policy.id


def test_the_manuals_examples_run(api, worker, chat, monkeypatch, capsys):
    def model(body):
        if prompt_of(body).endswith("order 1042?"):
            return call("order_status", {"order": "1042"})
        return search_then_answer(body)

    chat.default = model
    monkeypatch.setenv("OPENAI_BASE_URL", str(api.base_url))
    monkeypatch.setenv("OPENAI_API_KEY", api.api_key)
    scope = {}
    for example in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL):
        if "from agents" in example:
            pytest.importorskip("agents")
        exec(example, scope)
    printed = capsys.readouterr().out
    assert printed.count("Here is the answer.") == 5 and "policy.txt" in printed
    assert any("shipped" in prompt_of(body) for body in chat.requests)


@pytest.mark.parametrize(("tool_calling", "limit"), [(True, None), (True, 1), (False, None)])
def test_a_real_model_answers(api, real_model, configure, store, policy, tool_calling, limit):
    configure("model", tool_calling=tool_calling)
    request = {"model": real_model, "tools": [tool_for(store)], "max_output_tokens": 150}
    events = check_events(
        api.responses.create(
            input=QUESTION, include=RESULTS, max_tool_calls=limit, stream=True, **request
        )
    )
    response = events[-1].response
    assert (kinds(response)[0], kinds(response)[-1]) == ("file_search_call", "message")
    assert response.output[0].results[0].text == POLICY
    assert re.search("(?i)nine|9", response.output_text) and "【" not in response.output_text
    later = api.responses.create(input="Are you sure?", previous_response_id=response.id, **request)
    assert later.usage.output_tokens > 0


def test_a_real_model_answers_an_agent(run_agent, real_model, policy):
    result = run_agent(real_model, QUESTION, True)
    assert result.new_items[0].raw_item.results[0].file_id == policy.id
    assert re.search("(?i)nine|9", result.final_output)
