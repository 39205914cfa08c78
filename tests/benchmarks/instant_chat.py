"""A chat model that takes no time: it calls the search tool, then cites what came back."""

import re

import orjson

ANSWER = (
    "The documents answer this directly, and the passage that fits best gives both the finding "
    "and the conditions under which it was made, so it can be checked at the source"
)


def _text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)


def _search(function, question):
    """A call in the shape that this server's tool asks for."""
    schema = function["parameters"]
    name = (schema.get("required") or list(schema["properties"]))[0]
    value = [question] if schema["properties"][name].get("type") == "array" else question
    call = {"name": function["name"], "arguments": orjson.dumps({name: value}).decode()}
    return {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": call}]}


def deltas(request):
    """The reply's deltas, and why it ends."""
    messages = request["messages"]
    results = [_text(message) for message in messages if message["role"] == "tool"]
    if request.get("tools") and not results:
        return [_search(request["tools"][0]["function"], _text(messages[-1]))], "tool_calls"
    source = re.search(r"file-[0-9A-Za-z]{16,}", "".join(results))
    ending = [" <|", source[0], "|>", "."] if source else [", but nothing was found."]
    return [{"content": piece} for piece in re.findall(r" ?\S+", ANSWER) + ending], "stop"


def frames(request):
    """The server-sent events of a streamed reply."""
    pieces, reason = deltas(request)
    base = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1}
    base["model"] = request["model"]
    pieces[0]["role"] = "assistant"
    choices = [{"index": 0, "delta": piece, "finish_reason": None} for piece in pieces]
    choices.append({"index": 0, "delta": {}, "finish_reason": reason})
    events = [base | {"choices": [choice]} for choice in choices]
    usage = {"prompt_tokens": 1, "completion_tokens": len(pieces), "total_tokens": len(pieces) + 1}
    events.append(base | {"choices": [], "usage": usage})
    return [b"data: %s\n\n" % orjson.dumps(event) for event in events] + [b"data: [DONE]\n\n"]
