def request(method, path, version="1.1"): return f"{method} http://api.test{path} HTTP/{version}\r\n{AUTH}"
assert len({ask(dial(), request("GET", "/port") + "\r\n").text for _ in range(5)}) == 1
connection = dial()
assert ask(connection, request("HEAD", "/") + "\r\n").headers["Content-Length"] == "20"
assert ask(connection, request("GET", "/unframed") + "\r\n").text == "until the end"
echoed = ask(connection, request("GET", "/echo") + "Host: other.test\r\nConnection: X-Hop\r\nX-Hop: 1\r\n\r\n").text
assert echoed == '/echo {"Host": "api.test"}', echoed
connection.sendall((request("GET", "/") + "\r\n" + request("GET", "/events?/", "1.0") + "\r\n").encode())
both = read_rest(connection)
assert b"hello from" in both and both.endswith(b"\r\n\r\ndata: one\n\ndata: two\n\n"), both
assert ask(dial(), request("POST", "/early") + "Content-Length: 99999\r\n\r\nstart").status == 413
try: print(ask(dial(), request("GET", "/cut") + "\r\n").text); exit(1)
except http.client.IncompleteRead: pass
