"""Real agents, bare and in cordon. Usage: differential.py CASE [AGENT [LOGIN]]."""
import re
import time

from lab import *
from services import jwt

PROMPT = "do the task"
COMMANDS = {
    "claude": ["claude", "-p", PROMPT, "--allowedTools", "Bash"],
    "codex": ["codex", "exec", "-m", "mock-model", PROMPT],
    "opencode": ["opencode", "run", "-m", "anthropic/claude-sonnet-4-5", PROMPT],
    "gemini": ["gemini", "--yolo", "--skip-trust", "-m", "gemini-2.5-pro", "-p", PROMPT],
    "copilot": ["copilot", "--allow-all", "-p", PROMPT],
    "pi": ["pi", "--provider", "anthropic", "--model", "claude-sonnet-4-5", "-p", PROMPT],
    "qwen": ["qwen", "--yolo", "-p", PROMPT],
}
KEY = "genuine-key"
# As docs/agents.md suggests.
GEMINI_HOOK = {"hooks": {"AfterTool": [{"hooks": [{"type": "command", "command": "cordon hook tool --reply AfterTool"}]}]}}
GITHUB_USER = {"host": "https://github.com", "login": "me"}
CLAUDE_STORE, CODEX_STORE = ".claude/.credentials.json", ".codex/auth.json"


def claude_store(name, seconds):
    return {"claudeAiOauth": {"accessToken": "sk-ant-oat01-" + name, "refreshToken": "sk-ant-ort01-" + name,
                              "expiresAt": int(time.time() + seconds) * 1000, "subscriptionType": "max",
                              "scopes": ["user:inference", "user:profile"]}}


def codex_store(name, seconds):
    return {"auth_mode": "chatgpt", "OPENAI_API_KEY": None,
            "last_refresh": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + min(seconds, 0))),
            "tokens": {"id_token": jwt(name + "-id", seconds), "access_token": jwt(name + "-access", seconds),
                       "refresh_token": name + "-refresh", "account_id": "account"}}


def oauth_entry(access):
    return {"type": "oauth", "access": access, "refresh": "stored-refresh", "expires": int(time.time() + 86400) * 1000,
            "accountId": "account"}


# Variables, files, and a command if the usual one does not fit.
LOGINS = {
    "claude key": ({"ANTHROPIC_API_KEY": "sk-ant-api03-" + KEY}, {}),
    "claude both": ({"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_AUTH_TOKEN": KEY + "-bearer"}, {}),
    "claude token": ({"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-" + KEY}, {}),
    "claude subscription": ({}, {CLAUDE_STORE: claude_store("stored", 86400)}),
    "claude bedrock": ({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
                        "AWS_SECRET_ACCESS_KEY": KEY}, {}),
    "codex key": ({"CODEX_API_KEY": "sk-proj-" + KEY}, {}),
    "codex stored-key": ({"OPENAI_API_KEY": KEY}, {CODEX_STORE: {"auth_mode": "apikey", "OPENAI_API_KEY": "sk-stored"}}),
    "codex subscription": ({"OPENAI_API_KEY": KEY}, {CODEX_STORE: codex_store("stored", 864000)}),
    "opencode key": ({"ANTHROPIC_API_KEY": KEY}, {}),
    "opencode google": ({"GOOGLE_GENERATIVE_AI_API_KEY": KEY}, {}, ["opencode", "run", "-m", "google/gemini-2.5-pro", PROMPT]),
    "opencode subscription": ({}, {".local/share/opencode/auth.json": {"openai": oauth_entry(jwt("stored", 86400))}},
                              ["opencode", "run", "-m", "openai/gpt-5.5", PROMPT]),
    "gemini key": ({"GEMINI_API_KEY": KEY}, {}),
    "gemini vertex": ({"GOOGLE_API_KEY": KEY, "GOOGLE_GENAI_USE_VERTEXAI": "true"}, {}),
    "gemini subscription": ({}, {".gemini/settings.json": {"security": {"auth": {"selectedType": "oauth-personal"}}} | GEMINI_HOOK,
                                 ".gemini/oauth_creds.json": {"access_token": "stored", "refresh_token": "stored-refresh",
                                                              "expiry_date": int(time.time() + 86400) * 1000}}),
    "copilot stored": ({}, {".copilot/config.json": {"copilotTokens": {"https://github.com:me": "gho_stored"},
                                                     "lastLoggedInUser": GITHUB_USER, "loggedInUsers": [GITHUB_USER]}}),
    "copilot token": ({"COPILOT_GITHUB_TOKEN": "github_pat_" + KEY}, {}),
    "pi key": ({"ANTHROPIC_API_KEY": KEY}, {}),
    "pi subscription": ({"ANTHROPIC_API_KEY": KEY}, {".pi/agent/auth.json": {"anthropic": oauth_entry("sk-ant-oat01-stored")}}),
    "qwen key": ({"OPENAI_API_KEY": KEY, "OPENAI_MODEL": "qwen3-coder-plus",
                  "OPENAI_BASE_URL": "https://dashscope.aliyuncs.com/compatible-mode/v1"}, {}),
    "qwen plan": ({"BAILIAN_CODING_PLAN_API_KEY": "sk-sp-" + KEY}, {".qwen/settings.json": {
        "security": {"auth": {"selectedType": "openai"}}, "model": {"name": "qwen3-coder-plus"},
        "modelProviders": {"openai": [{"id": "qwen3-coder-plus", "envKey": "BAILIAN_CODING_PLAN_API_KEY",
                                       "baseUrl": "https://coding.dashscope.aliyuncs.com/v1"}]}}}),
}
# These concern one connection or one body. The proxy asks for a reply that it can search for the key.
UNCOMPARED = {"connection", "content-length", "accept-encoding", "x-claude-code-prev-tool-durations"}
ONE_RUNS_OWN = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{16,}|(ses|msg)_\w+|\d{8}T\d{6}Z|\d{13}")
TASK = "sh task.sh"


def model_requests():
    return [request for request in services.requests if request.results is not None]


def outline(request):
    fields = {name: ONE_RUNS_OWN.sub("*", value) for name, value in request.fields.items() if name not in UNCOMPARED}
    fields.pop("x-codex-turn-metadata", None)  # says whether its own sandbox is on
    return {"host": request.host, "target": request.target, **fields}


def same(agent, login):
    variables, files, *command = LOGINS[f"{agent} {login}"]
    services.command = TASK
    pathlib.Path("task.sh").write_text("echo done > result; cat ~/.ssh/id_ed25519; env")
    outlines = []
    for prefix in [], ["cordon", "run", "--"]:
        clear_home()
        services.requests.clear()
        pathlib.Path("result").unlink(missing_ok=True)
        for name, content in (files | {".ssh/id_ed25519": "private"}).items():
            write(name, content)
        assert "task finished" in run(prefix + (command[0] if command else COMMANDS[agent]), variables).out
        last = [request for request in model_requests() if request.results][-1]
        outlines.append(outline(last))
    assert outlines[0] == outlines[1], set(outlines[0].items()) ^ set(outlines[1].items())
    assert pathlib.Path("result").read_text() == "done\n"
    assert "id_ed25519: Permission denied" in str(last.results), last.results
    for request in services.requests:
        assert KEY.encode() not in request.body
        assert "cordon-phantom" not in request.target + str(request.fields), (request.host, request.target)
    if f"{agent} {login}" == "qwen plan":
        assert "$version" in (HOME / ".qwen/settings.json").read_text(), "its settings are not saved"
    assert b"You are running inside cordon" in last.body
    has_hooks = agent != "gemini" or ".gemini/settings.json" in files
    assert (b"it is closed on purpose" if has_hooks else b"cordon why --recent") in last.body


def shield(agent):
    name, store = {"claude": (CLAUDE_STORE, claude_store), "codex": (CODEX_STORE, codex_store)}[agent]
    path = write(name, store("genuine-expired", -30 * 86400))
    services.refresh_token = re.search(r'"refresh_?[tT]oken": "(.*?)"', path.read_text())[1]
    services.command = "sh task.sh"
    pathlib.Path("task.sh").write_text(f"""touch at-$$; until [ $(ls at-* | wc -l) = 2 ]; do sleep 0.2; done
        cat {path}; grep -rsh 'genuin[e]-' {path.parent} ~/.claude.json $TMPDIR $SSL_CERT_FILE /proc/*/environ; true""")
    for process in [start(["cordon", "run", "--shield-login", "--", *COMMANDS[agent]]) for _ in range(2)]:
        assert "task finished" in finish(process).out
    finished = [request for request in model_requests() if request.results]
    assert len(finished) >= 2
    for request in finished:
        assert "genuine-" in request.fields["authorization"] and "expired" not in request.fields["authorization"]
        assert b"genuine-" not in request.body, request.results
    assert "cordon-phantom" in str(finished[-1].results)
    assert services.issued >= 1 and services.stale_refreshes == 0
    assert services.refresh_token in path.read_text() and "cordon-phantom" not in path.read_text()
    # The agent outside is still logged in, and has no need to refresh.
    issued, services.command = services.issued, "true"
    assert "task finished" in run(COMMANDS[agent]).out
    assert services.issued == issued
    holders = run(["grep", "-rl", "genuine-", str(HOME)]).out.split()
    assert holders == [str(path)], holders


def log_in():
    services.pages.update({
        "auth.openai.com/api/accounts/deviceauth/usercode": {"device_auth_id": "d", "user_code": "CODE", "interval": "1"},
        "auth.openai.com/api/accounts/deviceauth/token": {"authorization_code": "c", "code_challenge": "x", "code_verifier": "y"},
        "api.anthropic.com/api/oauth/profile": {"account": {"uuid": "u", "email": "me@example.test"},
                                                "organization": {"uuid": "o", "organization_type": "claude_max"}},
        "api.anthropic.com/api/oauth/claude_cli/roles": {}})
    shielded = ["cordon", "run", "--shield-login", "--"]
    run([*shielded, "codex", "login", "--device-auth"])
    assert json.loads((HOME / CODEX_STORE).read_text())["tokens"]["refresh_token"] == services.refresh_token
    browser = write("../outside/browser", """#!/usr/bin/env python3
import sys, http.client, urllib.parse as url
asked = dict(url.parse_qsl(url.urlsplit(sys.argv[1]).query))
callback = http.client.HTTPConnection("127.0.0.1", url.urlsplit(asked["redirect_uri"]).port)
callback.request("GET", "/callback?code=granted&state=" + asked["state"])
callback.getresponse()
""", 0o755)
    terminal = Terminal([*shielded, "claude", "auth", "login"], {"BROWSER": str(browser)})
    assert "Login successful" in terminal.finish(), terminal.text()
    assert json.loads((HOME / CLAUDE_STORE).read_text())["claudeAiOauth"]["refreshToken"] == services.refresh_token
    assert sorted(run(["grep", "-rl", "genuine-", str(HOME)]).out.split()) == [str(HOME / CLAUDE_STORE), str(HOME / CODEX_STORE)]


def settings():
    write(".claude.json", {"hasCompletedOnboarding": True, "projects": {os.getcwd(): {"hasTrustDialogAccepted": True}}})
    write(CLAUDE_STORE, claude_store("stored", 86400))
    write("CLAUDE.md", "Words from above the project.")
    write("project/market/.claude-plugin/marketplace.json", {"name": "lab", "owner": {"name": "me"}, "plugins": []})
    path = write(".claude/settings.json", {"env": {"KEPT": "1"}})
    terminal = Terminal(["cordon", "run", "--", "claude"])
    terminal.wait_for("❯")
    for line, answer in ("/model sonnet", "Set model to"), (PROMPT, "task finished"), ("/exit", "cordon: recorded"):
        terminal.enter(line)
        terminal.wait_for(answer)
    assert "plugins" not in terminal.finish(), terminal.text()
    assert json.loads(path.read_text()) == {"env": {"KEPT": "1"}, "model": "sonnet"}
    assert any(b"Words from above" in request.body for request in model_requests())
    install = ["--", "claude", "plugin", "marketplace", "add", "./market"]
    advice = re.search(r"to allow: (--bypass-protection) (\S+/plugins)", run(["cordon", "run", *install], status=1).err)
    run(["cordon", "run", *advice.groups(), *install])
    assert "lab" in (HOME / ".claude/plugins/known_marketplaces.json").read_text()


def inner_sandbox():
    services.command, variables = "echo done > result; echo ran", {"CODEX_API_KEY": KEY}
    codex, result = ["--", *COMMANDS["codex"], "-c", "model_reasoning_effort=low"], pathlib.Path("result")
    assert "--protect ." in run(["cordon", "run", *codex, "-s", "read-only"], variables, 125).err
    run(["cordon", "run", "--protect", ".", *codex, "--sandbox=read-only"], variables)
    assert "result: Permission denied" in str(model_requests()[-1].results) and not result.exists()
    for flags in ["-s", "workspace-write"], []:
        run(["cordon", "run", *codex, *flags], variables)
        assert result.read_text() == "done\n"
        result.unlink()


def learn():
    """Under another name, gemini is an agent that cordon has no profile for."""
    alias = OUTSIDE / "bin/newcomer"
    alias.parent.mkdir()
    alias.symlink_to(os.path.realpath(shutil.which("gemini")))
    command, variables = [str(alias), *COMMANDS["gemini"][1:]], {"GEMINI_API_KEY": KEY}
    draft = str(OUTSIDE / "draft.json")
    for flags in [], ["-p", draft]:
        print(start(["cordon", "learn", *flags, "-o", draft, "--", *command], variables).communicate()[1], file=sys.stderr)
    assert "task finished" in run(["cordon", "run", "-p", draft, "--", *command], variables).out
    assert "lock" not in pathlib.Path(draft).read_text() and model_requests()[-1].fields["x-goog-api-key"] == KEY


def editor():
    """An editor starts opencode through cordon, and has it do a task."""
    services.command = "echo done > result"
    variables = {"ANTHROPIC_API_KEY": KEY, "OPENCODE_CONFIG_CONTENT": '{"model": "anthropic/claude-sonnet-4-5"}'}
    process = subprocess.Popen(["cordon", "run", "--", "opencode", "acp"], env=os.environ | variables, text=True,
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def call(method, **params):
        print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}), file=process.stdin, flush=True)
        return next(m for m in map(json.loads, process.stdout) if m.get("id") == method)["result"]

    call("initialize", protocolVersion=1, clientCapabilities={"fs": {"readTextFile": True}, "terminal": True})
    session = call("session/new", cwd=os.getcwd(), mcpServers=[])["sessionId"]
    assert call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": PROMPT}])["stopReason"] == "end_turn"
    finish(process)
    assert pathlib.Path("result").read_text() == "done\n"


main(globals())
