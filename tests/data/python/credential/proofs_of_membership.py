phantom = f"Authorization: Bearer {os.environ['LAB_KEY']}\r\n"
assert ask(dial(), f"GET /lab/by-phantom HTTP/1.1\r\n{phantom}\r\n").status == 200
assert ask(dial(), f"GET {os.environ['LAB_BASE_URL']}/by-token HTTP/1.1\r\n{AUTH}\r\n").status == 200
assert ask(secure("api.test:443"), "GET /v1/intercepted HTTP/1.1\r\nHost: api.test\r\n\r\n").status == 200
assert ask(dial(), f"GET http://other.test/elsewhere HTTP/1.1\r\n{AUTH}{phantom}\r\n").status == 200
for connection, request, rule in [
        (dial(), "GET /lab/refused HTTP/1.1\r\n" + phantom.replace("phantom-", "phantom-0"), "no-phantom-key"),
        (dial(), f"CONNECT other.test:443 HTTP/1.1\r\nProxy-{phantom}", "no-token"),
        (dial(), f"GET /lab/%2e%2e/refused HTTP/1.1\r\n{phantom}", "ambiguous-path"),
        (dial(), f"TRACE /lab/refused HTTP/1.1\r\n{phantom}", "method-refused"),
        (dial(), f"GET /none/refused HTTP/1.1\r\n{AUTH}", "unknown-route"),
        (dial(), f"GET http://api.test:443/v1/refused HTTP/1.1\r\n{AUTH}", "path-not-allowed"),
        (secure("api.test:443"), "GET /v2/refused HTTP/1.1\r\n", "path-not-allowed"),
        (secure("api.test:443"), "GET /v1/refused HTTP/1.1\r\nHost: other.test\r\n", "host-mismatch")]:
    response = ask(connection, request + "\r\n")
    assert response.rule == rule, (request, response.text)
