assert "cordon" in str(secure("api.test:443").getpeercert()["issuer"])
assert "lab ca" in str(secure("other.test:443").getpeercert()["issuer"])
for path, rule in ("/docs/a", None), ("/refused", "path-not-allowed"), ("/docs/private/refused", "host-denied"):
    assert ask(secure("api.test:443"), f"GET {path} HTTP/1.1\r\nHost: api.test\r\n\r\n").rule == rule
