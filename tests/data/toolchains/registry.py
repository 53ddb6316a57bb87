"""A company's package server, which demands a token for each ecosystem, and the DNS server that knows its name."""
import base64
import http.server
import os
import socket
import ssl
import subprocess
import threading
import urllib.parse

HOST = "packages.corp.test"
ORIGIN = f"https://{HOST}"
ADDRESS = "192.0.2.10"
TOKENS = {name: f"real-{name}-T0ken" for name in ("npm", "pypi", "go", "cargo", "maven", "nuget")}


def make_certificates(directory):
    def openssl(*words):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                        "-days", "2", *words], cwd=directory, check=True, capture_output=True)

    openssl("-subj", "/CN=Corp CA", "-keyout", "ca.key", "-out", "ca.pem", "-addext", "keyUsage=keyCertSign")
    openssl("-subj", f"/CN={HOST}", "-keyout", "server.key", "-out", "server.pem", "-CA", "ca.pem", "-CAkey", "ca.key",
            "-addext", f"subjectAltName=DNS:{HOST},DNS:go.corp.test,DNS:other.corp.test", "-addext", "basicConstraints=CA:FALSE")


def serve_dns(server):
    while True:
        query, client = server.recvfrom(512)
        question = query[12:query.index(b"\0", 12) + 5]
        known = b"\x04corp\x04test\0" in question.lower()
        answer = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(ADDRESS)
        answer = answer if known and question[-4:-2] == b"\0\1" else b""
        head = query[:2] + bytes([0x81, 0x80 if known else 0x83, 0, 1, 0, bool(answer), 0, 0, 0, 0])
        server.sendto(head + question + answer, client)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def token(self):
        scheme, _, rest = self.headers.get("Authorization", "").partition(" ")
        return base64.b64decode(rest).decode().partition(":")[2] if scheme == "Basic" else rest or scheme

    def answer(self):
        registry = self.server.registry
        path = urllib.parse.unquote(self.path.partition("?")[0])
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        registry.seen.append((self.command, self.headers["Host"] + path, self.token()))
        body = registry.files.get(path)
        if body is None and path.startswith("/maven/"):  # it mirrors Debian's artifacts
            local = "/usr/share/maven-repo" + path.removeprefix("/maven")
            body = open(local, "rb").read() if os.path.isfile(local) else None
        if self.token() != TOKENS.get(path.split("/")[1]):
            status, body = 401, b"{}"
        elif self.command not in ("GET", "HEAD"):
            status, body = 200, b'{"ok": true}'
        else:
            status, body = (404, b"{}") if body is None else (200, body)
        self.send_response(status)
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="corp"')
        self.send_header("Content-Type", "text/html" if path.endswith("/") else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


class Registry:
    def __init__(self, directory):
        self.files = {}
        self.seen = []  # method, host and path, token
        make_certificates(directory)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{directory}/server.pem", f"{directory}/server.key")
        server = http.server.ThreadingHTTPServer((ADDRESS, 443), Handler)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.registry = self
        server.handle_error = lambda *_: None
        dns = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        dns.bind(("192.0.2.53", 53))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        threading.Thread(target=serve_dns, args=(dns,), daemon=True).start()
