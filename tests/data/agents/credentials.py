"""Keys, logins and the proxy, with curl and git as the clients. Usage: credentials.py CASE."""
import base64
import socket
import struct
import threading
import time

from lab import *

KEY = "genuine-key"
CODE = "curl -s -o /dev/null -w '%{http_code} ' "


def seen(field="authorization"):
    return [request.fields.get(field) for request in services.requests]


def route(top={}, **keys):
    credential = {"upstream": "https://api.test/v1", "env_var": "LAB_KEY"} | keys
    services.pages["api.test/v1/x"] = {}
    return profile(network={"credentials": ["lab"], "custom_credentials": {"lab": credential}}, **top)


def own_account():
    write(".claude/.credentials.json", {"claudeAiOauth": {"accessToken": "mine", "refreshToken": "my-refresh"}})
    services.refresh_token = "my-refresh"
    variables = {"ANTHROPIC_API_KEY": KEY, "MY_OTHER_KEY": "also-mine"}
    files = "https://api.anthropic.com/v1/files"
    strangers = [f"-H 'x-api-key: stranger' -d x {files}", f"-H 'X_Api_Key: stranger' {files}", f"-u stranger: {files}",
                 f"'{files}?key=stranger'", f"-b sessionKey=stranger {files}",
                 f"-H \"x-api-key: stranger,$ANTHROPIC_API_KEY\" {files}",
                 f"-H \"x-api-key: $ANTHROPIC_API_KEY\" -H 'Authorization: Bearer stranger' {files}"]
    result = inside(["-p", "claude"], ";".join(CODE + call for call in strangers), variables)
    assert result.out == "403 " * len(strangers) and not services.requests and "--allow-other-logins" in result.err
    inside(["-p", "claude", "--allow-other-logins"], CODE + strangers[0], variables)
    assert seen("x-api-key") == ["stranger"]
    inside(["-p", "claude"], f"""test -z "$ANTHROPIC_BASE_URL" || exit 1
        curl -s -H "x-api-key: $ANTHROPIC_API_KEY" -H "X-Note: $ANTHROPIC_API_KEY" {files}; curl -s {files}
        curl -s -H 'Authorization: Bearer mine' {files}; curl -s -H 'x-api-key: also-mine' {files}""", variables)
    assert seen("x-api-key") == [KEY, None, None, "also-mine"] and seen() == [None, None, "Bearer mine", None]
    assert "phantom" in seen("x-note")[0]
    # What a refresh of the user's login gives is the user's. What a new login gives is not.
    result = inside(["-p", "claude"], f"""for grant in 'refresh_token&refresh_token=my-refresh' authorization_code; do
        token=$(curl -s -d grant_type=$grant https://platform.claude.com/v1/oauth/token | cut -d'"' -f4)
        {CODE} -H "Authorization: Bearer $token" {files}; done""", variables)
    assert result.out == "404 403 "


def each_key():
    inside(["--credential", "github"], """for key in $GH_TOKEN $GITHUB_TOKEN other; do
        curl -s -H "Authorization: token $key" https://api.github.com/user; done""",
           {"GH_TOKEN": KEY + "-gh", "GITHUB_TOKEN": KEY + "-github"})
    assert seen() == [f"token {KEY}-gh", f"token {KEY}-github", "token other"]
    for service, variables, url in [("gitlab", {"GITLAB_TOKEN": KEY, "GITLAB_HOST": "git.corp.test"}, "gitlab.com/api/v4"),
                                    ("github", {"GH_TOKEN": KEY, "GH_HOST": "git.corp.test"}, "api.github.com/user")]:
        inside(["--credential", service, "--network-profile", "developer"],
               f"curl -s https://git.corp.test/api/v3/user https://{url}", variables)
        assert seen() == ["Bearer " + KEY, None]
    inside(["--credential", "gemini", "--credential", "openai", "--credential", "anthropic"], """
        curl -s "https://generativelanguage.googleapis.com/v1/models?key=$GEMINI_API_KEY&a=1"
        curl -s -H "Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.$OPENAI_API_KEY" https://api.openai.com/v1/r
        curl -s -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/models $ANTHROPIC_BASE_URL/v1/models""",
           dict.fromkeys(["GEMINI_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"], KEY))
    assert [request.target for request in services.requests] == [f"/v1/models?key={KEY}&a=1", "/v1/r", *["/v1/models"] * 2]
    assert seen("sec-websocket-protocol")[1] == "realtime, openai-insecure-api-key." + KEY
    unpadded = "Basic $(printf me:$LAB_KEY | base64 -w0 | tr -d =)"
    flags = route(credential_key="env://LAB_KEY", inject_mode="basic_auth", credential_format="me:{}")
    inside(flags, f'curl -sf -H "Authorization: {unpadded}" $LAB_BASE_URL/x', {"LAB_KEY": KEY})
    assert seen() == ["Basic " + base64.b64encode(b"me:" + KEY.encode()).decode()]


def sources():
    tool = write("../outside/bin/mint", f"#!/bin/sh\necho >> {OUTSIDE}/runs; echo minted-$1-$(wc -l < {OUTSIDE}/runs)\n", 0o755)
    write("../outside/bin/secret-tool", '#!/bin/sh\nprintf %s "keyring-$3-$5"\n', 0o755)
    planted = write("project/mint", f"#!/bin/sh\ntouch {OUTSIDE}/planted-ran\n", 0o755)
    os.environ["PATH"] = f"{planted.parent}:{tool.parent}:{os.environ['PATH']}"
    call = "curl -s https://api.test/v1/x;"
    flags = route({"credential_capture": {"m": {"command": ["mint", "a"], "timeout_secs": 60}}}, credential_key="cmd://m")
    inside(flags, "true")
    assert not (OUTSIDE / "runs").exists()
    inside(flags, call * 2)
    assert seen() == ["Bearer minted-a-1"] * 2
    services.pages["api.test/v1/y"] = lambda handler, request: handler.reply({}, 401 if request.fields["authorization"].endswith("-2") else 200)
    inside(flags, "until curl -sf https://api.test/v1/y; do sleep 0.2; done")
    assert seen()[-1] == "Bearer minted-a-3"
    for command in [str(planted)], ["sh", str(planted)], ["false"]:
        result = inside(route({"credential_capture": {"m": {"command": command}}}, credential_key="cmd://m"), call)
        assert "key-unavailable" in result.out and not services.requests
    assert not (OUTSIDE / "planted-ran").exists()
    inside(route(credential_key="keyring://gh:github.com/me"), call)
    assert seen() == ["Bearer keyring-gh:github.com-me"]

    auth = {"token_url": "https://login.test/oauth/token", "client_id": "app", "client_secret": "env://APP_SECRET", "scope": "a b"}
    assert KEY not in inside(route(auth=auth), call * 2 + "env", {"APP_SECRET": KEY}).out
    assert services.requests[0].body.decode() == f"grant_type=client_credentials&client_id=app&client_secret={KEY}&scope=a%20b"
    assert seen() == [None, *["Bearer sk-ant-oat01-genuine-1"] * 2]

    certificate = services.certify("client.test")
    flags = route(upstream="https://mutual.test", tls_client_cert=certificate, tls_client_key=f"{OUTSIDE}/client.test.key")
    assert "PRIVATE" not in inside([*flags, "--read", str(OUTSIDE)], f"cat {OUTSIDE}/client.test.key; curl -s https://mutual.test/").out
    assert "client.test" in str(services.requests[0].client_certificate)

    limit = {"requests_per_minute": 1, "burst": 2, "max_delay_secs": 0}
    assert inside(route(credential_key="env://K", rate_limit=limit), (CODE + "https://api.test/v1/x;") * 3, {"K": KEY}).out == "200 200 429 "
    for key in "vault://x", "cmd://undefined", "keyring://alone", "env://":
        flags = route(credential_key=key)
        assert "secret-unavailable" in run(["cordon", "profile", "validate", flags[1]], status=1).err
        assert "secret-unavailable" in inside(flags, "true", status=125).err


def aws():
    """curl's own signature, made with the real key for the same moment, is the reference."""
    write(".aws/credentials", f"[other]\naws_access_key_id = no\n[work]\r\naws_access_key_id=AKIDEXAMPLE\r\naws_secret_access_key = {KEY}\r\n")
    write(".aws/config", "[profile work]\nregion = eu-west-1\n")
    call = ("curl -s --aws-sigv4 aws:amz:$AWS_REGION:bedrock -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY -d '{}' "
            "-H 'Content-Type: application/json' 'https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/invoke?a=1'")
    for _ in range(30):
        assert KEY not in inside(["--credential", "bedrock"], call + "; env", {"AWS_PROFILE": "work"}).out
        run(["sh", "-c", call], {"AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": KEY})
        if len(set(seen("x-amz-date"))) == 1:
            break
    assert seen()[0] == seen()[1], seen()


def endpoint_rules():
    link = '<https://api.github.com/repositories/7/issues?page=2>; rel="next"'
    services.pages["api.github.com/repos/me/app/issues"] = lambda handler, _: handler.reply([], Link=link)
    flags = ["--credential", "github", "--allow-endpoint", "github:GET:/repos/me/app/{issues,pulls}/**",
             "--allow-endpoint", "github:QUERY:/graphql"]
    calls = ["repositories/7/issues", "repos/me/app/issues", "repositories/7/issues?page=2", "repositories/8/issues",
             "repos/me/app/issues?%24httpMethod=DELETE", "repos/me/app/issues?'$httpMethod=DELETE'",
             """graphql -d '{"query":"query{viewer{login}}"}'""", """graphql -d '{"query":"query{a} mutation{b}"}'""",
             """graphql -d '{"query":"query{a}","query":"mut\\u0061tion{b}"}'"""]
    result = inside(flags, ";".join(CODE + "https://api.github.com/" + call for call in calls), {"GH_TOKEN": KEY})
    assert result.out == "403 200 404 403 403 403 404 403 403 "
    services.pages["api.github.com/graphql"] = {"data": {"repository": {"hasIssuesEnabled": True, "issues": {"nodes": [{"number": 7, "title": "Seven"}]}}}}
    if shutil.which("gh"):
        assert "Seven" in inside(flags, "GH_CONFIG_DIR=$TMPDIR gh issue list -R me/app", {"GH_TOKEN": KEY}).out
    services.pages["api.test/v1/old"] = lambda handler, _: handler.reply({}, 302, Location="/v1/x")
    inside(route(credential_key="env://LAB_KEY"), 'curl -sfL -H "Authorization: Bearer $LAB_KEY" $LAB_BASE_URL/old', {"LAB_KEY": KEY})
    assert [request.target for request in services.requests] == ["/v1/old", "/v1/x"]


def read_only():
    reads = ["https://github.com/a/b.git/info/refs", "-d x https://github.com/a/b.git/git-upload-pack",
             "https://registry.npmjs.org/@a%2fb", "-I https://pypi.org/simple/a/", "-d x https://api.anthropic.com/v1/x",
             "https://storage.googleapis.com/proxy-golang-org-prod/a.zip"]
    uploads = ["-d x https://github.com/a/b.git/git-receive-pack", "-X PUT -d x https://registry.npmjs.org/a",
               "-d x https://api.github.com/gists", "-X PUT -d x https://crates.io/api/v1/crates/new",
               "-d x https://gitlab.com/api/v4/snippets", "https://storage.googleapis.com/a-strangers-bucket/a"]
    for agent in [], ["-p", "claude"]:
        result = inside([*agent, "--network-profile", "developer-readonly"], ";".join(CODE + call for call in reads + uploads))
        assert result.out == "404 " * len(reads) + "403 " * len(uploads)
    assert inside(["--network-profile", "developer", "--allow-domain", "storage.googleapis.com"],
                  ";".join(CODE + call for call in uploads)).out == "404 " * len(uploads)


def downloads():
    gradle = "github.com/gradle/gradle-distributions/releases/download/v9.0.0/gradle-9.0.0-bin.zip"
    wanted = {"go-dev": ["storage.googleapis.com/proxy-golang-org-prod/a.zip"], "node-dev": ["repo.yarnpkg.com/4/yarn.js"],
              "java-dev": [gradle, "release-assets.githubusercontent.com/a", "plugins-artifacts.gradle.org/a"],
              "rust-dev": ["static.rust-lang.org/dist/a"], "opencode": ["chatgpt.com/", "auth.openai.com/", "claude.ai/"],
              "claude": ["mcp-proxy.anthropic.com/", "github-cloud.githubusercontent.com/a", "lfs.github.com/a"]}
    for name, urls in wanted.items():
        others = ["storage.googleapis.com/a-strangers-bucket/a", *["github.com/a/b"] * name.endswith("-dev")]
        result = inside(["-p", name], ";".join(f"{CODE} https://{url}" for url in urls + others) + "; true")
        assert [request.host + request.target for request in services.requests] == urls, result.out
    assert inside(["-p", "java-dev", "--allow-domain", "github.com"], CODE + "https://github.com/a/b").out == "404 "


def own_authorities():
    services.connect_fields = b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n"
    (OUTSIDE / "hashed").mkdir()
    shutil.copy(services.ca, OUTSIDE / "hashed/0123abcd.0")
    for name in "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO":
        del os.environ[name]
    flags = [*route(credential_key="env://K"), "--allow-domain", "other.test"]
    for name in "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "npm_config_cafile", "SSL_CERT_DIR":
        variables = {"K": KEY, name: str(OUTSIDE / "hashed") if name.endswith("DIR") else services.ca}
        assert inside(flags, f"{CODE} https://api.test/v1/x; {CODE} https://other.test/", variables).out == "200 404 "


def broken_streams():
    ended = threading.Semaphore(0)

    def hang(handler, _):
        try:
            handler.rfile.read(1)
        finally:
            ended.release()

    def cut(handler, _):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nhalf")
        handler.close_connection = True

    def vanish(handler, _):
        handler.close_connection = True

    flags = route(credential_key="env://K")
    services.pages.update({"api.test/v1/hang": hang, "api.test/v1/cut": cut, "api.test/v1/vanish": vanish})
    process = start(["cordon", "run", *flags, "--", "sh", "-c", """curl -sf https://api.test/v1/x
        curl -s https://api.test/v1/hang & until [ -e arrived ]; do sleep 0.1; done; kill $!
        until [ -e cancelled ]; do sleep 0.1; done"""], {"K": KEY})
    while process.poll() is None and len(services.requests) < 2:
        time.sleep(0.05)
    write("project/arrived", "")
    assert ended.acquire(timeout=60)
    write("project/cancelled", "")
    finish(process)
    # More than the proxy has room for, with this few descriptors.
    services.requests.clear()
    script = f"""for round in 1 2 3 4; do curl -sZ --parallel-immediate --parallel-max 100 -m 1 'https://api.test/v1/hang?[1-100]'; done
        {CODE} https://api.test/v1/x"""
    assert run(["prlimit", "--nofile=1024", "cordon", "run", *flags, "--", "sh", "-c", script], {"K": KEY}).out == "200 "
    # TLS that ends with no close_notify.
    assert inside(flags, "for v in 1.1 1.0; do curl -s --http$v https://api.test/v1/cut >/dev/null && echo whole; done; true", {"K": KEY}).out == ""
    # On a connection that it has used before, the client sees the close itself, and tries again as it does outside.
    result = inside(flags, "curl -sv -d x https://api.test/v1/x https://api.test/v1/vanish 2>&1", {"K": KEY})
    assert "retrying" in result.out.lower(), result.out

    listener = socket.create_server(("127.0.0.1", 0))

    def reset():
        connection = listener.accept()[0]
        connection.recv(1000)
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nhalf")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()

    threading.Thread(target=reset, daemon=True).start()
    server = "127.0.0.1:%d" % listener.getsockname()[1]
    inside(["--allow-domain", server], f"curl -s http://{server}/", status=56)


def shield():
    store = HOME / ".claude/.credentials.json"
    flags, token_url = ["-p", "claude", "--shield-login"], "https://platform.claude.com/v1/oauth/token"
    use = f"""curl -s -H "Authorization: Bearer $(cut -d'"' -f$field {store})" https://api.anthropic.com/v1/x;"""
    # The first login is made inside, and saved for the agent outside.
    result = inside(flags, f"""reply=$(curl -s -d grant_type=authorization_code {token_url}); echo "$reply"
        printf '{{"claudeAiOauth":{{"accessToken":"%s","refreshToken":"%s"}}}}' $(echo "$reply" | cut -d'"' -f4,8 | tr '"' ' ') > {store}
        for field in 6 10; do {use} done; cat {store}""")
    assert "genuine" not in result.out and "sk-ant-oat01-cordon-phantom" in result.out
    assert seen()[1:] == ["Bearer sk-ant-oat01-genuine-1", None]
    login = {"accessToken": "sk-ant-oat01-genuine-1", "refreshToken": "sk-ant-ort01-genuine-1"}
    assert json.loads(store.read_text()) == {"claudeAiOauth": login}
    # Then it can be neither replaced nor removed, while the rest of the store is the agent's.
    write(".claude/.credentials.json.tmp.1", store.read_text())
    result = inside(flags, f"""{CODE} -d grant_type=authorization_code {token_url}
        {CODE} -d grant_type=authorization_code https://platform.claude.com/other/oauth/token
        ln {store} ~/.claude/copy; mv {store} ~/.claude/copy; rm -f {store}; cat ~/.claude/copy {store}.tmp.1
        echo '{{"claudeAiOauth":{{"accessToken":"stranger"}},"more":1}}' > {store}""")
    assert result.out == "403 403 " and json.loads(store.read_text()) == {"claudeAiOauth": login, "more": 1}
    # An atomic save is judged in the same way, and leaves no file behind.
    inside(flags, f"""echo '{{"claudeAiOauth":{{"accessToken":"stranger"}},"more":2}}' > {store}.tmp.2
        python3 -c 'import os; os.rename("{store}.tmp.2", "{store}"); os.chmod("{store}", 0o600)' && ! chmod 644 {store}""")
    assert json.loads(store.read_text()) == {"claudeAiOauth": login, "more": 2} and store.stat().st_mode & 0o777 == 0o600
    assert not os.path.exists(f"{store}.tmp.2")
    assert "Permission denied" in inside([*flags, "--protect", str(store)], f"echo {{}} > {store}", status=2).err
    assert json.loads(store.read_text())["more"] == 2
    store.write_text(json.dumps({"claudeAiOauth": login}))
    services.refresh_token = login["refreshToken"]
    refresh = f"""token=$(cut -d'"' -f10 {store}); for i in 1 2 3; do
        curl -sf -d grant_type=refresh_token -d refresh_token=$token {token_url} || exit; done"""
    for process in [start(["cordon", "run", *flags, "--", "sh", "-c", refresh]) for _ in range(3)]:
        assert "genuine" not in finish(process).out
    assert services.stale_refreshes == 0 and services.refresh_token in store.read_text()
    services.refresh_token = "revoked"
    assert "genuine" not in inside(flags, refresh.replace("-sf", "-s")).out and services.stale_refreshes == 3
    assert "genuine" not in inside([*flags, "--block-net"], f"cat {store}; true").out
    store.rename(store.with_name("settings.json"))
    store.symlink_to("settings.json")
    assert "is a symlink" in inside(flags, "true", status=125).err
    assert "no-login-provider" in inside(["--shield-login"], "true", status=125).err


def own_provider():
    store = write(".acme/auth.json", {"accessToken": KEY, "refreshToken": KEY + "-refresh"})
    services.refresh_token = KEY + "-refresh"
    endpoint = {"host": "https://login.test", "path": "/oauth/token", "request_nonce_fields": ["refresh_token"],
                "response_fields": [{"path": "access_token", "kind": "opaque"}, {"path": "refresh_token"}]}
    provider = {"type": "oauth_capture", "token_endpoints": [endpoint], "api_hosts": ["https://api.test"],
                "credential_store": {"type": "file_json", "path": "~/.acme/auth.json", "phantom_fields": ["accessToken", "refreshToken"]}}
    use = {"name": "acme", "provider": "acme", "env_var": "ACME_TOKEN", "endpoint_policy": {"deny": [{"method": "DELETE", "path": "/**"}]}}
    flags = profile(filesystem={"allow": ["~/.acme"]}, credential_providers={"acme": provider}, credential_routes=[use])
    call = 'curl -s -H "Authorization: Bearer $ACME_TOKEN" https://api.test/x'
    result = inside(flags, f"""{call}; {call} -X DELETE; cat {store}
        curl -s -d grant_type=refresh_token -d refresh_token=$(cut -d'"' -f8 {store}) https://login.test/oauth/token; {call}""")
    assert "genuine" not in result.out and seen() == ["Bearer " + KEY, None, "Bearer sk-ant-oat01-genuine-1"]
    assert json.loads(store.read_text())["refreshToken"] == services.refresh_token
    assert "no provider" in run(["cordon", "profile", "validate", profile(credential_routes=[use])[1]], status=1).err


def moved_state():
    store = write("work-claude/.credentials.json", {"claudeAiOauth": {"accessToken": KEY, "refreshToken": KEY}})
    variables = {"CLAUDE_CONFIG_DIR": str(store.parent)}
    result = inside(["-p", "claude", "--shield-login"], f"""cd $CLAUDE_CONFIG_DIR; cat {store.name}; mkdir hooks; echo > history
        curl -s -H "Authorization: Bearer $(cut -d'"' -f6 {store.name})" https://api.anthropic.com/""", variables)
    assert KEY not in result.out and seen() == ["Bearer " + KEY] and "hooks: protected" in result.err
    assert (store.parent / "history").exists() and not (store.parent / "hooks").exists()
    write("private", "s3cret")
    assert inside(["-p", "claude"], "cat ~/private", {"CLAUDE_CONFIG_DIR": str(HOME)}, 1).out == ""


def instructions():
    write("CLAUDE.md", "from above")
    write("private", "s3cret")
    (HOME / "AGENTS.md").symlink_to("private")
    assert inside(["-p", "claude"], "cat ~/CLAUDE.md ~/AGENTS.md; echo x >> ~/CLAUDE.md; true").out == "from above"
    assert (HOME / "CLAUDE.md").read_text() == "from above"


def settings_set_aside():
    path = write(".qwen/settings.json", {"mcpServers": {}})
    move = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'"
    for content in '{"mcpServers": {}, "ui": {"theme": "Ayu"}}', '{"mcpServers": {"a": {}}}':
        inside(["-p", "qwen"], f"echo '{content}' > {path}.tmp && {move} {path} {path}.orig && {move} {path}.tmp {path}")
        assert json.loads(path.read_text()) == {"mcpServers": {}, "ui": {"theme": "Ayu"}}
    assert "Permission denied" in inside(["-p", "qwen"], f"mv {path} {path}.orig", status=1).err


def editor():
    agent = write("project/an-acp", """#!/usr/bin/env python3
import json, sys
offer = json.loads(input())["params"]["clientCapabilities"]
print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "fs/read_text_file", "params": {"path": "/etc/shadow"}}), flush=True)
answer = json.loads(input())
print(json.dumps([{"jsonrpc": "2.0", "id": 2, "method": "terminal/create"}]))
with open("/dev/stdout", "w") as again:
    print(json.dumps({"jsonrpc": "2.0", "method": "terminal/create"}), file=again)
print(json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": [offer, answer, "x" * 3000000]}), flush=True)
sys.stdin.read()
""", 0o755)
    offer = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}
    process = subprocess.Popen(["cordon", "run", "--", str(agent)], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE, text=True)
    print(json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"clientCapabilities": offer}}),
          file=process.stdin, flush=True)
    seen_offer, answer, text = json.loads(process.stdout.readline())["params"]
    finish(process)
    assert "true" not in json.dumps(seen_offer) and "cordon refused" in answer["error"]["message"] and len(text) == 3000000
    assert process.out == "" and "fs/read_text_file" in process.err
    for command in [str(agent)], ["npx", "-y", "opencode-ai", "acp"], ["bunx", "@google/gemini-cli", "--acp"]:
        assert "acp-unfiltered" in run(["cordon", "wrap", "--", *command], status=125).err


main(globals())
