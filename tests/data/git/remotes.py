"""A sandbox's git and the repository's own remotes, with logins that stay outside."""
import hashlib
import sys

from forge import LOGIN, PASSWORD, Forge
from user import *

forge = Forge(OUTSIDE)
URLS = {"ssh": "tester@git.test:{}.git", "https": "https://git.test/{}.git"}
COMMIT = "git commit -q --allow-empty -m"
PUSHING = [*CLAUDE, "--git-push"]


def set_up(scheme):
    """team/app is the project's origin. team/secret is another that the user's login opens."""
    use_ssh_key()
    host(f"""cp ~/.ssh/id_ed25519.pub {OUTSIDE}/authorized; echo git.test $(cat {OUTSIDE}/host.pub) > ~/.ssh/known_hosts
        cp {forge.ca} ~/company-ca.pem; git config --global http.sslCAInfo ~/company-ca.pem
        git config --global credential.helper store; echo https://me:{PASSWORD}@git.test > ~/.git-credentials
        for name in team/app team/secret team/lib public/open; do git clone -q --bare . {forge.repos}/$name.git; done
        git remote add origin {URLS[scheme].format("team/app")}; git fetch -q; git branch -qu origin/main""")
    return URLS[scheme].format


def refs(name="team/app"):
    listed = host(f"git -C {forge.repos}/{name}.git for-each-ref --format='%(refname) %(subject)'").stdout
    return dict(line.removeprefix("refs/heads/").split(" ", 1) for line in listed.splitlines())


def colleague(script, url):
    host(f"rm -rf {OUTSIDE}/theirs; git clone -q {url} {OUTSIDE}/theirs; cd {OUTSIDE}/theirs; {script}; git push -q")


def check_keys_are_unreadable(shell, url):
    shell(f"! cat ~/.ssh/id_ed25519 && ! cat ~/.git-credentials && ! SSH_AUTH_SOCK={OUTSIDE}/agent ssh-add -l")
    seen = shell(f"""env; git config -l; cat $(dirname $(git config --get-all include.path | tail -1))/remotes
        echo url={url} | GIT_TERMINAL_PROMPT=0 git credential fill || :; GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git fetch""")
    assert PASSWORD not in seen and LOGIN[6:] not in seen


def fetch_and_push(scheme):
    url = set_up(scheme)
    colleague(f"{COMMIT} theirs", url("team/app"))
    shell = Session()
    assert shell("git pull -q; git log -1 --format=%s; git remote get-url origin").split() == ["theirs", url("team/app")]
    check_keys_are_unreadable(shell, url("team/app"))
    shell(f"GIT_TERMINAL_PROMPT=0 git ls-remote {url('team/secret')}", works=False)
    assert "--git-push" in shell(f"{COMMIT} mine; git push origin HEAD:agent/one", works=False)
    assert refs() == {"main": "theirs"}

    host("cordon allow --git-push 'agent/*'")
    assert shell("git push -q origin HEAD:agent/one; git push -q origin HEAD:agent/one").strip() == ""
    shell(f"head -c 3000000 /dev/urandom > big; git add big; {COMMIT} big; git push -q origin HEAD:agent/two")
    for push in ("HEAD:main", "HEAD:agent/three HEAD:main", ":agent/one", "HEAD:refs/tags/agent/x"):
        shell(f"git push origin {push}", works=False)
    shell(f"GIT_TERMINAL_PROMPT=0 git push {url('team/secret')} HEAD:agent/one", works=False)
    host("cordon allow --revoke --git-push 'agent/*'")
    shell("git push origin HEAD:agent/one", works=False)
    assert refs() == {"main": "theirs", "agent/one": "mine", "agent/two": "big"} and refs("team/secret") == {"main": "first"}
    footer = shell.end()
    assert "may not delete refs/heads/agent/one" in footer and "--git-push main" in footer
    assert not any("secret" in line for line in forge.ssh_commands())
    assert not any("secret" in path and login for _, path, login in forge.requests)
    assert PASSWORD not in host("cat ~/.local/state/cordon/audit/*/events.ndjson").stdout
    assert "refs/heads/agent/two" in host("cordon audit show --last").stdout

    done = inside("git tag v1; git push -q origin main v1", [*PUSHING, "--git-push", "refs/tags/v*"])
    assert refs()["main"] == refs()["refs/tags/v1"] == "big" and "fatal" not in done.stderr and "refused" not in done.stderr


def limits(scheme):
    url = set_up(scheme)
    inside("git fetch")
    inside("git fetch", profile(extends="default", git={"fetch": True}))
    inside("git fetch", profile(extends="default", git={"fetch": True}) + ["--allow-net"])
    inside(f"{COMMIT} mine; git push -q", ["--git-push", "main"])
    count = len(forge.requests), len(forge.ssh_commands())
    for flags in ([], [*CLAUDE, "--block-net"], [*CLAUDE, "--deny-domain", "git.test"], profile(git={"fetch": False})):
        refused("git fetch", flags)
    refused("curl -sSf https://git.test/public/open.git/info/refs?service=git-upload-pack")
    host("git remote set-url --push origin no_push")
    refused(f"git push {url('team/app')} HEAD:other", PUSHING)
    assert count == (len(forge.requests), len(forge.ssh_commands()))
    assert "names no branch" in refused("true", [*PUSHING, "a:b"])
    if scheme == "ssh":
        host("echo 'Host work\n HostName git.test' > ~/.ssh/config; git remote set-url origin ssh://work:22/team/app.git")
        inside("git fetch")
        assert "denied by the rule" in refused("git fetch", [*CLAUDE, "--deny-domain", "git.test"])
        refused("$(git config core.sshCommand) -p 22 work id")
        assert "id" not in forge.ssh_commands()
        host(f"""ssh-add -qD; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/work; cp ~/.ssh/work.pub {OUTSIDE}/authorized""")
        refused("git fetch")
        host("git config core.sshCommand 'ssh -i ~/.ssh/work -o IdentitiesOnly=yes'")
        inside("git fetch")
    else:
        host("git remote set-url origin https://git.test/public/open.git; rm ~/.git-credentials")
        inside("git fetch")
        host("git remote set-url origin https://git.test/team/app.git")
        assert "has no login for https://git.test" in refused("git fetch")
        # The remote's way through the proxy leads to none of the run's other hosts.
        other = "curl -sSk https://lfs.git.test/ -o /dev/null"
        inside(other, [*CLAUDE, "--allow-domain", "lfs.git.test"])
        assert "not an allowed host" in refused(f"{other} -x $(git config http.https://git.test/team/app.proxy)",
                                                [*CLAUDE, "--allow-domain", "lfs.git.test"])


def lfs(scheme):
    url = set_up(scheme)
    host("git lfs install --skip-repo")
    colleague("git lfs track '*.bin'; echo theirs > theirs.bin; git add -A; git commit -qm theirs", url("team/app"))
    shell = Session()
    assert shell("git pull -q; cat theirs.bin").split() == ["theirs"]
    shell("echo mine > mine.bin; git add mine.bin; git commit -qm mine")
    shell("git lfs push origin main", works=False)
    assert list(forge.objects.values()) == [b"theirs\n"]
    host("cordon allow --git-push")
    seen = shell("GIT_CURL_VERBOSE=1 LFS_DEBUG_HTTP=1 GIT_TRACE=1 git push origin main")
    assert forge.objects[hashlib.sha256(b"mine\n").hexdigest()] == b"mine\n"
    assert "made-up" not in seen and LOGIN[6:] not in seen
    shell.end()
    assert not pathlib.Path(".git/hooks/pre-push").exists()
    if scheme == "ssh":
        # LFS on a host of its own, which is known from the first answer on.
        (OUTSIDE / "lfs-server").write_text("https://lfs.git.test")
        seen = inside("$(git config core.sshCommand) tester@git.test git-lfs-authenticate team/app.git download").stdout
        assert "made-up" not in seen and "http://127.0.0.1" in seen
        inside("echo more > more.bin; git add more.bin; git commit -qm more; git push -q", PUSHING)
        assert b"more\n" in forge.objects.values()


def submodules(scheme):
    url = set_up(scheme)
    host(f"git submodule -q add ../lib.git lib; git commit -qm lib")
    colleague(f"{COMMIT} newer", url("team/lib"))
    assert inside("git submodule -q update --remote; git -C lib log -1 --format=%s").stdout == "newer\n"
    assert "submodule" in refused(f"cd lib; {COMMIT} mine; git push origin HEAD:main", PUSHING)
    assert refs("team/lib") == {"main": "newer"}


def added_remote(scheme):
    url = set_up(scheme)
    fetch = "GIT_TERMINAL_PROMPT=0 git fetch"
    shell = Session(PUSHING)
    shell(f"git remote add other {url('team/secret')}")
    shell(f"{fetch} other", works=False)
    assert "cordon review" in shell.end()
    assert "until `cordon review`" in refused(f"{fetch} other")
    assert not any("secret" in line for line in forge.ssh_commands())
    assert not any("secret" in path and login for _, path, login in forge.requests)
    shell = Session()
    assert url("team/secret") in host("cordon review --json").stdout
    host("cordon review --accept")
    shell(f"{fetch} other; git remote rename other second; {fetch} second")
    shell(f"git remote set-url origin {url('team/lib')}")
    shell.process.kill()
    shell.process.wait()
    refused(f"{fetch} origin")
    # One that only fetches does not come to take pushes.
    host(f"cordon review --reject; git remote set-url --push origin no_push")
    refused(f"git config --unset remote.origin.pushurl; {COMMIT} mine; git push origin main", PUSHING)
    refused("git push origin main", PUSHING)
    host("cordon review --reject")
    refused(f"git remote add unseen {url('team/lib')}; {fetch} unseen", [*CLAUDE, "--watch", "none"])
    # Nor does a repository that a run made have any.
    host("mkdir ../new")
    os.chdir("../new")
    inside(f"git init -q; git remote add origin {url('team/lib')}")
    refused(f"{fetch} origin")
    host("mkdir ../killed")
    os.chdir("../killed")
    shell = Session()
    shell(f"git init -q $TMPDIR/r; git -C $TMPDIR/r remote add origin {url('team/lib')}; mv $TMPDIR/r/.git .")
    refused(f"{fetch} origin")
    shell.process.kill()
    shell.process.wait()
    refused(f"{fetch} origin")
    assert refs() == {"main": "first"} and not any("lib" in line for line in forge.ssh_commands())
    assert not any("lib" in path and login for _, path, login in forge.requests)


def custom_credential():
    set_up("https")
    os.environ["FORGE_TOKEN"] = PASSWORD
    flags = profile(extends="default", network={"credentials": ["forge"], "custom_credentials": {"forge": {
        "upstream": "https://git.test", "credential_key": "env://FORGE_TOKEN", "inject_mode": "basic_auth",
        "credential_format": "me:{}", "tls_ca": str(forge.ca)}}})
    push = "git push -q https://me:$FORGE_TOKEN@git.test/team/app.git"
    done = inside(f"{COMMIT} mine; {push} main", flags)
    assert refs()["main"] == "mine" and "fatal" not in done.stderr


def day(scheme):
    url = set_up(scheme)
    use_gpg() if scheme == "https" else sign_with_ssh()
    host(f"""git lfs install --skip-repo; mkdir .husky; echo node_modules > .gitignore
        echo 'echo checked >> node_modules/checked' > .husky/pre-commit; echo '{{"mcpServers": {{}}}}' > .mcp.json
        echo 'git lfs pre-push "$@"' > .husky/pre-push
        npm pack --silent --pack-destination . {os.environ["HUSKY"]}
        echo '{{"scripts": {{"prepare": "husky"}}, "devDependencies": {{"husky": "file:'$(echo husky-*.tgz)'"}}}}' > package.json
        git add -A; git commit -qm project; git push -q""")
    colleague("""echo '{"mcpServers": {"docs": {"command": "docs-server"}}}' > .mcp.json; git commit -qam servers""",
              url("team/app"))

    shell = Session([*PUSHING, "agent/*"])
    shell("npm install --offline --no-audit --no-fund --no-update-notifier; git checkout -qb agent/work")
    shell("git lfs track '*.bin'; head -c 100000 /dev/urandom > model.bin; echo work > f; git add -A; git commit -qm work")
    assert shell("cat node_modules/checked").split() == ["checked"]
    shell("git fetch -q; git rebase origin/main; test -f f; git diff --quiet origin/main HEAD -- .mcp.json")
    shell("git commit -qa --allow-empty -m more; git diff --quiet origin/main HEAD -- .mcp.json")
    assert shell("git log --format=%G? origin/main..").split() == ["G", "G"]
    shell("git push -qu origin agent/work")
    check_keys_are_unreadable(shell, url("team/app"))
    shell("! ls ~/.gnupg/private-keys-v1.d")
    shell.end()

    assert refs() == {"main": "servers", "agent/work": "more"}
    assert list(forge.objects.values()) == [pathlib.Path("model.bin").read_bytes()]
    host(f"git -C {forge.repos}/team/app.git verify-commit agent/work agent/work~")
    assert "docs-server" not in pathlib.Path(".mcp.json").read_text()
    host("! git config core.hooksPath; cordon audit verify --last")


globals()[sys.argv[1]](*sys.argv[2:])
