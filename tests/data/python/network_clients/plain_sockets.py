import socket, ssl
for host in "api.test", "six.test", "second.test", "192.0.2.11", "2001:db8::10":
    connection = socket.create_connection((host, 7))
    connection.sendall(b"hi")
    connection.shutdown(socket.SHUT_WR)
    assert connection.makefile("rb").read() == b"hibye", host
only_six = socket.socket(socket.AF_INET6)
only_six.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
only_six.connect(("2001:db8::10", 7))
assert socket.create_connection(("api.test", 25)).recv(99) == b""
for address in ("192.0.2.10", 25), ("192.0.2.11", 25), ("127.0.0.1", 25), ("198.18.9.9", 25):
    try: socket.create_connection(address); exit(f"{address} was reached")
    except OSError: pass
context = ssl.create_default_context()
context.wrap_socket(socket.create_connection(("second.test", 443)), server_hostname="second.test")
try: context.wrap_socket(socket.create_connection(("first.test", 443)), server_hostname="first.test"); exit(1)
except OSError: pass
