for request, more, rule in [
        ("GET /repos/a/issues", "", None), ("GET /repos/a/%69ssues/1/comments?x=/..", "", None),
        ("POST /repos/a/issues/refused", "", "endpoint-not-allowed"), ("GET /refused", "", "endpoint-not-allowed"),
        ("GET /repos/SECRE%54/issues/refused", "", "endpoint-denied"),
        ("GET /repos/a/issues/../../refused", "", "ambiguous-path"), ("GET /repos/a%2Fb/issues/refused", "", "ambiguous-path"),
        ("GET /repos/a/issues/..;/refused", "", "ambiguous-path"), ("GET /repos//issues/refused", "", "ambiguous-path"),
        ("GET /repos/a/issues/refused", "X-HTTP-Method-Override: DELETE\r\n", "method-override")]:
    for connection, prefix in (dial(), " /lab/"), (secure("api.test:443"), " /v1/"):
        response = ask(connection, f"{request.replace(' /', prefix)} HTTP/1.1\r\n{AUTH}{more}\r\n")
        assert response.rule == rule, (request, response.text)
