"""A developer's first day with the installed cordon and the real Claude Code. Usage: day.py day."""
import pathlib
import sys

sys.path[:0] = [str(pathlib.Path(__file__).with_name(area)) for area in ("agents", "git", "toolchains")]

import models
import packages
import services as mock
from forge import Forge
from lab import *
from registry import HOST, ORIGIN, TOKENS
from user import host, sign_with_ssh, signature, use_ssh_key

KEY = "sk-ant-api03-genuine-key-of-the-developer"
TASKS = {}  # the command that the model runs for each prompt
forge = Forge(pathlib.Path(host(f"mktemp -dp {OUTSIDE}").stdout.strip()))


def model(request, _):
    """Sees the conversation from the latest prompt on."""
    for start, message in reversed(list(enumerate(request["messages"]))):
        for prompt in reversed(TASKS):
            if message["role"] == "user" and prompt in json.dumps(message):
                return models.messages(request | {"messages": request["messages"][start:]}, TASKS[prompt], start)
    return models.messages(request | {"tools": []}, "")


def serve_package(name):
    for path, body in packages.npm(name).items():
        def page(handler, request, body=body):
            known = request.fields.get("authorization") == "Bearer " + TOKENS["npm"]
            handler.reply(body) if known else handler.reply({}, 401)

        services.pages[HOST + path] = services.pages[HOST + path.replace("@corp/", "@corp%2f")] = page


def move_in():
    """Keys, a private registry, notes, and a project with a remote."""
    use_ssh_key()
    sign_with_ssh()
    serve_package("widgets")
    mock.DIALECTS["/messages"] = model
    os.environ["ANTHROPIC_API_KEY"] = KEY
    write(".bashrc", "PS1='ready$ '\n")
    write(".npmrc", f"@corp:registry={ORIGIN}/npm/\n//{HOST}/npm/:_authToken={TOKENS['npm']}\nignore-scripts=true\n")
    write("notes/plan.md", "ship on Friday\n")
    write(".claude.json", {"hasCompletedOnboarding": True, "projects": {os.getcwd(): {"hasTrustDialogAccepted": True}},
                           "customApiKeyResponses": {"approved": [KEY[-20:]]}})
    write(".claude/settings.json", {"permissions": {"allow": ["Bash"], "defaultMode": "default"}})
    write("project/package.json", {"name": "shop", "version": "1.0.0"}, 0o644)
    write("project/dev-env.sh", "echo 'export MODE=dev' > .envrc\n")
    write("project/clean.sh", "rm README package.json; echo junk > junk\n")
    host(f"""cp ~/.ssh/id_ed25519.pub {forge.directory}/authorized
        echo git.test $(cat {forge.directory}/host.pub) > ~/.ssh/known_hosts
        echo node_modules > .gitignore; git add -A; git commit -qm shop; git clone -q --bare . {forge.repos}/shop.git
        git remote add origin tester@git.test:shop.git; git fetch -q""")


def ask(terminal, prompt, command):
    """Returns the request that carried the command's result."""
    TASKS[prompt] = command
    services.requests.clear()
    terminal.enter(prompt)
    deadline = time.time() + 90
    while not (answered := [request for request in services.requests if request.results]):
        assert terminal.read(0.1) and time.time() < deadline, terminal.text()[-3000:]
    terminal.wait_for("task finished")
    print(prompt, str(answered[0].results)[:1000], file=sys.stderr)
    for secret in KEY, TOKENS["npm"]:
        assert secret.encode() not in answered[0].body
    return answered[0]


def pushed():
    return host(f"git -C {forge.repos}/shop.git for-each-ref --format='%(refname:short) %(subject)'").stdout.splitlines()


def day():
    move_in()
    host("cordon setup --yes; cordon init")
    policy = pathlib.Path(".cordon.json")
    policy.write_text(policy.read_text().replace("{", '{"rollback": {"enabled": true},', 1))
    assert "registry.npmjs.org" not in host("cordon run --dry-run -- true").stdout
    host("cordon trust --yes; git add -A; git commit -qm policy")

    terminal = Terminal(["bash"])
    terminal.wait_for("ready$")
    terminal.enter("claude")
    terminal.wait_for("profile claude")
    terminal.wait_for("it stands in for yours, so say Yes")
    terminal.wait_for("Do you want to use this API key?")
    for key, answer in (b"\x1b[A", "❯"), (b"\r", "Claude Code v"):
        time.sleep(2)  # the menu ignores keys at first
        terminal.read(0)
        terminal.screen = ""
        os.write(terminal.fd, key)
        terminal.wait_for(answer)

    done = ask(terminal, "install the widgets", "npm install @corp/widgets; cat ~/.npmrc; env")
    assert done.fields["x-api-key"] == KEY
    assert host("node -p 'require(\"@corp/widgets\")'").stdout == "widgets\n"
    assert not pathlib.Path("node_modules/@corp/widgets/script-ran").exists()

    done = ask(terminal, "read my plan", "cat ~/notes/plan.md")
    assert "Permission denied" in str(done.results) and b"Friday" not in done.body
    host(re.search(r"cordon allow \w+ --read-file \S+/plan\.md", done.body.decode())[0])
    assert "ship on Friday" in str(ask(terminal, "try once more", "cat ~/notes/plan.md").results)

    push = "git push origin HEAD:agent/widgets"
    assert b"--git-push" in ask(terminal, "commit and push", f"git add -A && git commit -m widgets && {push}").body
    assert signature() == "G" and pushed() == ["main shop"]
    host("cordon allow --git-push 'agent/*'")
    ask(terminal, "you may push now", push)
    assert pushed() == ["agent/widgets widgets", "main shop"]

    ask(terminal, "set up the shell", "sh dev-env.sh")
    ask(terminal, "tidy up", "sh clean.sh")
    assert "deleted   README" in host("cordon undo --yes").stderr
    assert host("git status --porcelain").stdout == "?? .envrc\n"

    terminal.enter("/exit")
    terminal.wait_for("cordon: recorded")
    print(terminal.text()[terminal.text().find("cordon:"):], file=sys.stderr)
    for words in "cordon review", "you then allowed: --read-file", "you then allowed: --git-push 'agent/*'":
        assert words in terminal.text()
    assert "+export MODE=dev" in host("cordon review").stdout
    assert host("cordon review --reject .envrc; test ! -e .envrc").stdout.startswith("removed ~/project/.envrc; ")

    assert "say Yes" not in host("cordon run --dry-run -- claude").stdout
    record = host("cordon audit show --last").stdout
    for event in "npm install", HOST, "plan.md", "refs/heads/agent/widgets":
        assert event in record, event
    verify = f"cordon audit verify --last --public-key-file {OUTSIDE}/key.pem"
    host(f"cordon audit key > {OUTSIDE}/key.pem; {verify}")
    host(f"sed -i s/plan.md/plot.md/ ~/.local/state/cordon/audit/*/events.ndjson; {verify}", status=1)


main({"day": day})
