"""Someone with keys, a git config, and shells inside and outside cordon."""
import atexit
import json
import os
import pathlib
import subprocess
import sys

HOME = pathlib.Path(os.environ["HOME"])
OUTSIDE = HOME.parent / "outside"
CLAUDE = ["-p", "claude"]


def run(argv, status=0):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240)
    print("$", argv, "\n" + done.stdout[-2000:] + done.stderr[-3000:], file=sys.stderr)
    assert done.returncode != 0 if status is None else done.returncode == status, done.returncode
    return done


def host(script, status=0):
    return run(["sh", "-ec", script], status)


def inside(script, flags=CLAUDE, status=0):
    return run(["cordon", "run", *flags, "--", "sh", "-ec", script], status)


def refused(script, flags=CLAUDE):
    return inside(script, flags, None).stderr


class Session:
    """A run that goes on, as an agent's does."""

    def __init__(self, flags=CLAUDE):
        self.process = subprocess.Popen(["cordon", "run", *flags, "--", "sh"], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        atexit.register(self.process.kill)
        self("true")

    def __call__(self, script, works=True):
        self.process.stdin.write(f"(set -e; {script}\n) </dev/null 2>&1; status=$?; echo; echo status $status\n")
        self.process.stdin.flush()
        out = ""
        while not (line := self.process.stdout.readline()).startswith("status "):
            assert line, self.process.stderr.read()
            out += line
        print("inside $", script, "\n" + out[-3000:], file=sys.stderr)
        assert (line == "status 0\n") == works, line
        return out

    def end(self):
        said = self.process.communicate(timeout=60)[1]
        print(said, file=sys.stderr)
        return said


def profile(**keys):
    path = OUTSIDE / "profile.json"
    path.write_text(json.dumps({"extends": "claude"} | keys))
    return ["-p", str(path)]


def events(kind):
    files = sorted((HOME / ".local/state/cordon/audit").glob("*/events.ndjson"))
    lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return [line for line in lines if line.get("type") == kind]


def use_gpg():
    host("""gpg --batch -q --passphrase '' --quick-generate-key 'Test <test@example.test>' ed25519 sign never
        git config --global commit.gpgsign true""")
    atexit.register(subprocess.run, ["gpgconf", "--kill", "all"])


def use_ssh_key():
    """The key is in the agent, and on the disk only under a passphrase."""
    agent = subprocess.Popen(["ssh-agent", "-D", "-a", OUTSIDE / "agent"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    atexit.register(agent.kill)
    agent.stdout.readline()
    os.environ["SSH_AUTH_SOCK"] = str(OUTSIDE / "agent")
    host("""mkdir -pm 700 ~/.ssh; cd ~/.ssh; ssh-keygen -qt ed25519 -N '' -f id_ed25519; ssh-add -q id_ed25519
        ssh-keygen -qp -a 1 -P '' -N 'a long passphrase' -f id_ed25519
        echo "test@example.test $(cat id_ed25519.pub)" > allowed_signers""")


def sign_with_ssh(key="~/.ssh/id_ed25519.pub"):
    host(f"""git config --global gpg.format ssh; git config --global user.signingkey '{key}'
        git config --global gpg.ssh.allowedSignersFile '~/.ssh/allowed_signers'; git config --global commit.gpgsign true""")


def signature(revision="HEAD"):
    return host(f"git log -1 --format=%G? {revision}").stdout.strip()
