for number, (connection, start) in enumerate(every_path()):
    flag = os.path.abspath(f"saw{number}")
    connection.sendall((start("GET", "/events?" + flag) + "\r\n").encode())
    response = http.client.HTTPResponse(connection)
    response.begin()
    assert response.read1() == b"data: one\n\n"
    open(flag, "w").close()
    assert response.read() == b"data: two\n\n"
    connection.sendall((start("GET", "/socket") + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n").encode())
    assert " 101 " in read_head(connection)
    frames = connection.makefile("rb")
    for text in b"ping", b"ends like the key: re":
        connection.sendall(bytes([0x81, 128 + len(text), 0, 0, 0, 0]) + text)
        assert frames.read(2 + len(text))[2:] == text
connection.sendall(b"\x81\x84\0\0\0\0key?")
assert frames.read(28)[2:] == b"Bearer " + b"*" * 19
