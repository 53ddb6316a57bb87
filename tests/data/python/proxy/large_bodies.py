block = os.urandom(1 << 20)
digest = hashlib.sha1(block * 64).hexdigest()
for connection, start in every_path():
    assert ask(connection, start("GET", "/") + "\r\n").status == 200
before = proxy_peak_megabytes()
for connection, start in every_path():
    connection.sendall((start("POST", "/hash") + "Transfer-Encoding: chunked\r\n\r\n").encode())
    for _ in range(64): connection.sendall(b"100000\r\n" + block + b"\r\n")
    assert ask(connection, "0\r\n\r\n").text == digest
    connection.sendall((start("PUT", "/hash") + "Content-Length: 3\r\nExpect: 100-continue\r\n\r\n").encode())
    assert " 100 " in read_head(connection)
    assert ask(connection, "abc").text == hashlib.sha1(b"abc").hexdigest()
    assert ask(connection, start("GET", "/zeros?16") + "\r\n").text == "\0" * (16 << 20)
assert os.popen("curl -s http://other.test/zeros?1024 | wc -c").read() == "1073741824\n"
if "ASAN_OPTIONS" not in os.environ and "TSAN_OPTIONS" not in os.environ:
    assert proxy_peak_megabytes() - before < 8
