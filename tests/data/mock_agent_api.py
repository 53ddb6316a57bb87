"""A model that has an agent run one shell command, by the Responses API or the Messages API.

Usage: mock_agent_api.py COMMAND LOG [STEPS]. Prints its port; appends each request's key and tool results to LOG.
STEPS is a JSON list of further [tool, input] calls, for the Messages API.
"""
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agents.models import ANSWER, message_events, tool_results

COMMAND, LOG = sys.argv[1:3]
MORE_STEPS = json.loads(sys.argv[3]) if len(sys.argv) > 3 else []


def responses(request):
    results = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
    if results:
        item = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": ANSWER}]}
    else:
        item = {"type": "function_call", "call_id": "c", "name": "exec_command", "arguments": json.dumps({"cmd": COMMAND})}
    return results, [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]


def messages(request):
    results = tool_results(request)
    names = {tool["name"].lower(): tool["name"] for tool in request.get("tools", [])}
    left = [("bash", {"command": COMMAND, "description": "task"}), *MORE_STEPS][len(results):]
    return results, message_events((names[left[0][0]], left[0][1]) if left and names else None, len(results))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        results, events = (responses if "/responses" in self.path else messages)(request)
        with open(LOG, "a") as log:
            print(self.headers["x-api-key"] or self.headers["Authorization"], json.dumps(results), file=log)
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
