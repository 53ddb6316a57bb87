"""An OTLP/HTTP collector that answers as the file `mode` says, and keeps what it accepts in `received`."""

import http.server
import pathlib
import ssl
import sys
import time

folder = pathlib.Path(sys.argv[1])


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        mode = (folder / "mode").read_text()
        with (folder / "requests").open("a") as log:
            print(mode, self.path, self.headers["Authorization"], file=log)
        while (folder / "mode").read_text() == "hang":
            time.sleep(0.05)
        if not mode.isdigit():
            return
        if mode == "200":
            with (folder / "received").open("ab") as received:
                received.write(body + b"\n")
        self.send_response(int(mode))
        if mode == "429":
            self.send_header("Retry-After", "3600")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_: object) -> None:
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if (folder / "server.pem").exists():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "client.pem")
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
