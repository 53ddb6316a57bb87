"""A model that has an agent run one shell command, in the dialect of each API. Each returns (tool results, events)."""
import json

ANSWER = "task finished"
SHELL_TOOLS = ("bash", "run_shell_command")


def shell_call(tools, command):
    """The name and arguments for the agent's shell tool, given its schemas by name. None if it offers none."""
    for name, schema in tools.items():
        if name.lower() in SHELL_TOOLS:
            fill = {"string": "task", "boolean": False}
            arguments = {key: fill.get(schema["properties"][key].get("type")) for key in schema.get("required", [])}
            return name, arguments | {"command": command}


def tool_results(request):
    blocks = [block for m in request["messages"] if isinstance(m["content"], list) for block in m["content"]]
    return [block["content"] for block in blocks if block["type"] == "tool_result"]


def message_events(call, number):
    """The Messages API's stream for a call of (tool, arguments), or for the answer if there is none."""
    block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER}, "end_turn"
    if call:
        block, stop = {"type": "tool_use", "id": f"t{number}", "name": call[0], "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"m{number}", "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def messages(request, command, earlier=0):
    """`earlier` counts the messages that are left out of the request."""
    results = tool_results(request)
    call = shell_call({tool["name"]: tool.get("input_schema") for tool in request.get("tools", [])}, command)
    return results, message_events(None if results else call, earlier + len(request["messages"]))


def responses(request, command):
    results = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
    call = shell_call({tool.get("name", ""): tool.get("parameters") for tool in request.get("tools", [])}, command)
    name, arguments = call or ("exec_command", {"cmd": command})
    if results or not request.get("tools"):
        item = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": ANSWER}]}
        middle = [{"type": "response.output_text.delta", "item_id": "m", "delta": ANSWER}]
    else:
        item = {"type": "function_call", "id": "f", "call_id": "c", "name": name, "arguments": json.dumps(arguments),
                "status": "completed"}
        middle = []
    response = {"id": "r", "created_at": 1, "model": "mock",
                "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
    return results, [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *middle,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    ]


def chat(request, command):
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    functions = [tool["function"] for tool in request.get("tools", []) if "function" in tool]
    call = shell_call({function["name"]: function.get("parameters") for function in functions}, command)
    if results or not call:
        delta, stop = {"content": ANSWER}, "stop"
    else:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        delta, stop = {"tool_calls": [{"index": 0, "id": "c", "type": "function", "function": function}]}, "tool_calls"
    chunk = {"id": "m", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    return results, [
        chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}],
                 "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}},
    ]


def gemini(request, command):
    if "request" in request:  # Code Assist, for a Google account
        results, events = gemini(request["request"], command)
        return results, [{"response": event} for event in events]
    parts = [part for content in request["contents"] for part in content["parts"]]
    results = [part["functionResponse"] for part in parts if "functionResponse" in part]
    functions = [function for tool in request.get("tools", []) for function in tool.get("functionDeclarations", [])]
    call = shell_call({f["name"]: f.get("parametersJsonSchema") or f.get("parameters") for f in functions}, command)
    part = {"text": ANSWER} if results or not call else {"functionCall": {"name": call[0], "args": call[1]}}
    return results, [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
                      "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}}]
