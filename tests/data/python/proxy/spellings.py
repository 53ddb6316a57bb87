for target in "API.Test.:7", "b\u00fccher.test:7", "six.test:7", "[2001:db8::10]:7", "half.test:7", "0xc000020a:7":
    connection = tunnel(target)
    connection.sendall(b"hi")
    assert connection.recv(2) == b"hi"
for target, rule in [("SUB.api.test.", "host-denied"), ("0300.0.2.11", "host-denied"), ("other.test", "host-denied"),
                     ("[::ffff:c000:20b]", "host-denied"), ("loop.test", "host-loopback"), ("127.1", "host-loopback"),
                     ("0.0.0.0", "host-loopback"), ("api.test@other.test", "bad-host"), ("none.test", "resolve-failed")]:
    response = ask(dial(), f"CONNECT {target}:25 HTTP/1.1\r\n{AUTH}\r\n")
    assert response.rule == rule, (target, response.text)
assert ask(dial(), f"CONNECT api.test:9 HTTP/1.1\r\n{AUTH}\r\n").rule == "connect-failed"
