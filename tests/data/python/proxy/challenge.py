connection = dial()
for login in "", "Proxy-Authorization: Bearer " + "0" * 64 + "\r\n":
    response = ask(connection, f"CONNECT api.test:25 HTTP/1.1\r\n{login}\r\n")
    assert response.status == 407 and response.headers["Proxy-Authenticate"].startswith("Basic")
connection.sendall(f"CONNECT api.test:7 HTTP/1.0\r\n{AUTH}\r\nearly".encode())
assert " 200 " in read_head(connection)
connection.shutdown(socket.SHUT_WR)
assert read_rest(connection) == b"earlybye"
assert ask(dial(), "GET http://api.test/unproved HTTP/1.1\r\n\r\n").status == 407
