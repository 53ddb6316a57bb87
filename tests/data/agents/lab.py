"""A user behind the mock of services.py, in a network namespace that has nothing else."""
import json
import os
import pathlib
import pty
import re
import select
import shutil
import subprocess
import sys
import termios
import time

from services import Services

HOME = pathlib.Path(os.environ["HOME"])
OUTSIDE = HOME.parent / "outside"
services = Services(OUTSIDE)
# What a company's machine has, and nothing more.
os.environ.update(https_proxy=f"http://127.0.0.1:{services.server_port}", SSL_CERT_FILE=services.ca,
                  NODE_EXTRA_CA_CERTS=services.ca, GIT_SSL_CAINFO=services.ca)


def write(name, content, mode=0o600):
    path = HOME / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    path.chmod(mode)
    return path


def clear_home():
    for path in HOME.iterdir():
        if path != pathlib.Path.cwd() and path.name != ".gitconfig":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def start(argv, variables={}):
    return subprocess.Popen(argv, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.PIPE, text=True)


def finish(process, status=0):
    try:
        process.out, process.err = process.communicate(timeout=240)
    finally:
        process.kill()
    print(process.args, process.out[-3000:], process.err[-3000:], sep="\n", file=sys.stderr)
    assert process.returncode == status, process.returncode
    return process


def run(argv, variables={}, status=0):
    return finish(start(argv, variables), status)


class Terminal:
    """A person at a program's terminal."""

    def __init__(self, argv, variables={}):
        self.screen = ""
        self.pid, self.fd = pty.fork()
        if not self.pid:
            termios.tcsetwinsize(0, (50, 200))
            os.execvpe(argv[0], argv, os.environ | {"TERM": "xterm-256color"} | variables)

    def read(self, seconds):
        try:
            while select.select([self.fd], [], [], seconds)[0]:
                self.screen += os.read(self.fd, 65536).decode(errors="replace")
                seconds = 0
        except OSError:
            return False
        return True

    def text(self):
        return re.sub(r"\x1b(\[[0-9;?<>=]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))", " ", self.screen)

    def wait_for(self, words):
        deadline = time.time() + 120
        alive = True
        while words.replace(" ", "") not in self.text().replace(" ", ""):
            assert alive and time.time() < deadline, self.text()[-3000:]
            alive = self.read(0.2)

    def enter(self, line):
        self.screen = ""
        os.write(self.fd, line.encode())
        self.wait_for(line)
        time.sleep(0.5)  # or Enter counts as part of a paste
        os.write(self.fd, b"\r")

    def finish(self):
        self.wait_for("cordon: recorded")
        os.waitpid(self.pid, 0)
        return self.text()


def inside(flags, script, variables={}, status=0):
    services.requests.clear()
    return run(["cordon", "run", *flags, "--", "sh", "-c", script], variables, status)


def profile(**keys):
    path = OUTSIDE / "lab.json"
    path.write_text(json.dumps({"extends": "default"} | keys))
    return ["--profile", str(path)]


def main(cases):
    try:
        cases[sys.argv[1]](*sys.argv[2:])
    except BaseException:
        for request in services.requests[-40:]:
            print(request.method, request.host, request.target, request.fields.get("authorization", "")[-50:],
                  request.results or "", file=sys.stderr)
        raise
