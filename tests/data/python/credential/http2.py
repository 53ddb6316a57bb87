assert secure("other.test:8443", protocols=["h2"]).recv(99).endswith(b"h2")
assert secure("api.test:443", protocols=["h2", "http/1.1"]).selected_alpn_protocol() == "http/1.1"
try: secure("api.test:8443", protocols=["h2"]); exit(1)
except ssl.SSLError as error: assert "no application protocol" in str(error), error
assert ask(secure("api.test:8443"), "GET /v1/ HTTP/1.1\r\n\r\n").rule == "http2-unsupported"
