import http.server, socket, threading, urllib.request
own = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.serve_forever, daemon=True).start()
assert b"lab-ca.pem" in urllib.request.urlopen(f"http://localhost:{own.server_port}/").read()
for host in "localhost", "127.0.0.1":
    assert b"hello" in urllib.request.urlopen(f"http://{host}:8080/").read()
socket.create_connection(("127.0.0.1", 7))
try: urllib.request.urlopen("http://localhost:80/"); exit(1)
except OSError: pass
