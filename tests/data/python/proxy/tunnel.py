assert tunnel("api.test:25").recv(99) == b"220 ready\r\n"
assert ask(secure("api.test:443"), "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n").status == 200
def hello(name):
    outgoing = ssl.MemoryBIO()
    try: ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError: body = outgoing.read()[5:]
    return b"".join(b"\x16\3\1\0" + bytes([len(body[i:i + 9])]) + body[i:i + 9] for i in range(0, len(body), 9))
for name, passes in ("api.test", True), ("other.test", False):
    connection = tunnel("api.test:7")
    connection.sendall(hello(name))
    assert bool(connection.recv(1)) == passes
