idle = [dial() for _ in range(300)]
for connection in idle: connection.sendall(b"GET http://api")
for fields, status in [("Content-Length: 3\r\nTransfer-Encoding: chunked", 400), ("Content-Length: +3", 400),
                       ("Transfer-Encoding: chunked\r\nContent-Length: 3", 400), ("Content-Length: 3, 3", 400),
                       ("Content-Length: 3\r\nContent-Length: 4", 400), ("Transfer-Encoding: gzip", 400),
                       ("Transfer-Encoding : chunked", 400), ("X: a\nContent-Length: 3", 400), ("X: a\0b", 400),
                       ("Host: a\r\nHost: b", 400), ("X: " + "x" * 40000, 431), ("X: 1\r\n" * 300 + "Y: 1", 431)]:
    response = ask(dial(), f"POST http://api.test/smuggled HTTP/1.1\r\n{AUTH}{fields}\r\n\r\n0\r\n\r\n")
    assert response.status == status, (fields[:60], response.text)
assert ask(dial(), "\x16\x03\x01garbage").status == 400
assert ask(dial(), "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").status == 505
assert ask(dial(), f"POST http://api.test/hash HTTP/1.1\r\n{AUTH}Transfer-Encoding: chunked\r\n\r\nzz\r\n").status == 400
assert ask(dial(), f"GET http://api.test/ HTTP/1.1\r\n{AUTH}\r\n").status == 200
