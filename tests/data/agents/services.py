"""A parent proxy that ends TLS for any name and plays that service itself. It dials nothing."""
import base64
import http.server
import json
import ssl
import struct
import subprocess
import threading
import time
import types
import urllib.parse
import zlib

import models

DIALECTS = {"/messages": models.messages, "/responses": models.responses, "/chat/completions": models.chat,
            ":streamGenerateContent": models.gemini, "/invoke-with-response-stream": models.messages}
COPILOT_MODEL = {"id": "gpt-5-mini", "name": "GPT-5 mini", "vendor": "OpenAI", "version": "1", "is_chat_default": True,
                 "object": "model", "model_picker_enabled": True,
                 "policy": {"state": "enabled"}, "supported_endpoints": ["/chat/completions"],
                 "capabilities": {"family": "gpt-5-mini", "type": "chat", "supports": {"streaming": True, "tool_calls": True},
                                  "limits": {"max_context_window_tokens": 128000, "max_prompt_tokens": 128000}}}
PAGES = {"api.github.com/copilot_internal/user": {"login": "me", "chat_enabled": True, "copilot_plan": "individual",
                                                  "endpoints": {"api": "https://api.individual.githubcopilot.com"}},
         "api.github.com/user": {"login": "me", "id": 1},
         "api.individual.githubcopilot.com/models": {"data": [COPILOT_MODEL]},
         "chatgpt.com/backend-api/wham/accounts/check": {"accounts": [
             {"id": "account", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}]},
         "chatgpt.com/backend-api/wham/config/bundle": {},
         "oauth2.googleapis.com/tokeninfo": {"expires_in": 86400, "scope": "openid"},
         "www.googleapis.com/oauth2/v2/userinfo": {"email": "me@example.test"},
         "cloudcode-pa.googleapis.com/v1internal:loadCodeAssist": {"currentTier": {"id": "standard-tier"},
                                                                   "cloudaicompanionProject": "project"}}


def jwt(name, seconds):
    claims = {"exp": int(time.time()) + seconds, "email": "me@example.test",
              "https://api.openai.com/auth": {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}}
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"alg": "RS256"}, claims)]
    return ".".join([*parts, name])


def aws_event(event):
    fields = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
    head = b"".join(struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode()) for k, v in fields.items())
    body = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", len(head) + len(body) + 16, len(head))
    frame += struct.pack(">I", zlib.crc32(frame)) + head + body
    return frame + struct.pack(">I", zlib.crc32(frame))


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        # Some proxies frame this reply, although it has no body.
        self.wfile.write(b"HTTP/1.1 200 OK\r\n" + self.server.connect_fields + b"\r\n")
        self.close_connection = True
        with self.server.tls_for(self.path.rsplit(":", 1)[0]).wrap_socket(self.connection, server_side=True) as secured:
            Handler(secured, self.client_address, self.server)

    def reply(self, body, status=200, kind="application/json", **fields):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **fields}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def read_body(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        while self.headers["Transfer-Encoding"]:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                break
        encoding = self.headers["Content-Encoding"]
        if encoding == "zstd":
            return subprocess.run(["zstd", "-dc"], input=body, capture_output=True, check=True).stdout
        return zlib.decompress(body, 47) if encoding == "gzip" else body

    def serve(self):
        path = self.path.split("?")[0]
        request = types.SimpleNamespace(method=self.command, host=self.headers["Host"], target=self.path, results=None,
                                        fields={name.lower(): value for name, value in self.headers.items()},
                                        body=self.read_body(), client_certificate=self.connection.getpeercert())
        self.server.requests.append(request)
        page = self.server.pages.get(request.host + path)
        dialect = next((DIALECTS[end] for end in DIALECTS if path.endswith(end)), None)
        if page is not None:
            return page(self, request) if callable(page) else self.reply(page)
        if self.headers["Upgrade"]:
            return self.reply({}, 426)
        if path.endswith("/oauth/token"):
            return self.issue_tokens(request)
        if not dialect or self.command != "POST":
            return self.reply({}, 404)
        if "expired" in request.fields.get("authorization", ""):
            return self.reply({"error": {"type": "authentication_error", "message": "expired"}}, 401)
        request.results, events = dialect(json.loads(request.body), self.server.command)
        if path.endswith("-stream"):
            return self.reply(b"".join(map(aws_event, events)), kind="application/vnd.amazon.eventstream")
        text = "".join((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events)
        self.reply((text + ("data: [DONE]\n\n" if dialect is models.chat else "")).encode(), kind="text/event-stream")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def issue_tokens(self, request):
        """A refresh token works once, as the real ones do."""
        text = request.body.decode()
        asked = json.loads(text) if text.startswith("{") else dict(urllib.parse.parse_qsl(text))
        with self.server.lock:
            if asked["grant_type"] == "refresh_token" and asked["refresh_token"] != self.server.refresh_token:
                self.server.stale_refreshes += 1
                return self.reply({"error": "invalid_grant", "got": asked["refresh_token"]}, 400)
            self.server.issued += 1
            name = f"genuine-{self.server.issued}"
            if "openai" in request.host:
                tokens = {"access_token": jwt(name + "-access", 864000), "id_token": jwt(name + "-id", 864000),
                          "refresh_token": name + "-refresh"}
            else:
                tokens = {"access_token": "sk-ant-oat01-" + name, "refresh_token": "sk-ant-ort01-" + name,
                          "scope": "user:inference user:profile"}
            self.server.refresh_token = tokens["refresh_token"]
        self.reply(tokens | {"token_type": "Bearer", "expires_in": 864000})


class Services(http.server.ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), Handler)
        self.directory, self.contexts, self.lock = directory, {}, threading.Lock()
        self.requests, self.pages, self.command, self.connect_fields = [], dict(PAGES), "true", b""
        self.refresh_token, self.issued, self.stale_refreshes = None, 0, 0
        self.ca = self.certify("ca", "-addext", "keyUsage=keyCertSign")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        pass

    def certify(self, name, *options):
        issuer = [] if name == "ca" else ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE",
                                          "-addext", "subjectAltName=DNS:" + name]
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                        "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *issuer, *options],
                       check=True, capture_output=True, cwd=self.directory)
        return f"{self.directory}/{name}.pem"

    def tls_for(self, name):
        with self.lock:
            if name not in self.contexts:
                context = self.contexts[name] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.certify(name), f"{self.directory}/{name}.key")
                if name.startswith("mutual."):
                    context.verify_mode = ssl.CERT_REQUIRED
                    context.load_verify_locations(self.ca)
            return self.contexts[name]
