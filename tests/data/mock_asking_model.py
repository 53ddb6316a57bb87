"""A model that has an agent make some tool calls in turn, by the Responses API or the Messages API.

Usage: mock_asking_model.py DIRECTORY STEPS. STEPS is a JSON list of [tool, input]. Prints its port.
The request that follows N calls is saved as DIRECTORY/request-N, as the text that the model would read. While
DIRECTORY/hold-N exists, it gets no answer. By the Messages API, a step [tool, input, prompt] waits for that prompt.
"""
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agents.models import ANSWER, message_events, tool_results

DIRECTORY, STEPS = sys.argv[1], json.loads(sys.argv[2])


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def arrive(done, request):
    path = f"{DIRECTORY}/request-{done}"
    with open(path + ".part", "w") as saved:
        saved.write("\n".join(strings({key: value for key, value in request.items() if key != "tools"})) + "\n")
    os.rename(path + ".part", path)
    while os.path.exists(f"{DIRECTORY}/hold-{done}"):
        time.sleep(0.05)


def responses(request):
    done = sum(item.get("type") == "function_call_output" for item in request["input"])
    arrive(done, request)
    item = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": ANSWER}]}
    if done < len(STEPS):
        arguments = json.dumps({"cmd": STEPS[done][1]["command"], "yield_time_ms": 30000})
        item = {"type": "function_call", "call_id": f"c{done}", "name": "exec_command", "arguments": arguments}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]


def messages(request):
    done = len(tool_results(request))
    names = {tool["name"].lower(): tool["name"] for tool in request.get("tools", [])}
    if names:
        arrive(done, request)
    is_due = names and done < len(STEPS) and all(prompt in json.dumps(request["messages"]) for prompt in STEPS[done][2:])
    return message_events((names[STEPS[done][0]], STEPS[done][1]) if is_due else None, done)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events = (responses if "/responses" in self.path else messages)(request)
        body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_address[1], flush=True)
server.serve_forever()
