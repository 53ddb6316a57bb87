"""A working day under `-p claude`, beside the bare command and bubblewrap."""

import os
import shutil
import statistics
import subprocess
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import Argv, Bench, paired_ratio
from sandbox import bubblewrap, make_sources

MAKEFILE = "all: $(patsubst %.c,%.o,$(wildcard *.c))\n"
C_SOURCE = '#include <stdio.h>\n#include <string.h>\nint f{0}(const char *s) {{ return printf("%zu {0}", strlen(s)); }}\n'
NPM_PACKAGES = ["jest@29.7.0", "eslint@8.57.1", "lodash@4.17.21", "rxjs@7.8.1"]
NPM_FLAGS = ["--cache", ".npm", "--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts", "--silent"]
JEST_TEST = "const _ = require('lodash');\ntest('sum {0}', () => expect(_.sum([{0}, 1])).toBe({0} + 1));\n"
PYTEST_TEST = """import json, pytest
@pytest.mark.parametrize("n", range(10))
def test_{0}(tmp_path, n):
    (tmp_path / "f").write_text(json.dumps([n]))
    assert json.loads((tmp_path / "f").read_text()) == [n]
"""


@dataclass
class Job:
    title: str
    command: Argv
    target: float
    rounds: int
    reset: str = ""  # a shell command, run bare and untimed before each round


def ripgrep(bench: Bench, project: Path) -> list[Job]:
    make_sources(project, 40000)
    return [Job("ripgrep over 40,000 files", ["rg", "-c", "line 777 of", "."], 1.25, 31)]


def make(bench: Bench, project: Path) -> list[Job]:
    (project / "Makefile").write_text(MAKEFILE)
    for number in range(100):
        (project / f"f{number}.c").write_text(C_SOURCE.format(number))
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    return [Job(f"make {jobs} of 100 small C files", ["make", jobs], 1.3, 11, "rm -f *.o")]


def npm(bench: Bench, project: Path) -> list[Job]:
    (project / "package.json").write_text("{}")
    # Only these need the registry, and so the user's own settings. The second caches what `npm ci` asks for.
    steps = ["install", *NPM_PACKAGES], ["ci"]
    if any(subprocess.run(["npm", *step, *NPM_FLAGS], cwd=project, check=False).returncode != 0 for step in steps):
        print("skipped: npm could not fetch " + ", ".join(NPM_PACKAGES))
        return []
    for number in range(20):
        (project / f"f{number}.test.js").write_text(JEST_TEST.format(number))
    files = sum(len(names) for _, _, names in os.walk(project / "node_modules"))
    # The cache is kept by address, and the timed commands do not see the user's settings.
    registry = subprocess.run(["npm", "config", "get", "registry"], check=True, capture_output=True, text=True).stdout
    (project / ".npmrc").write_text(f"registry={registry}")
    jest = ["sh", "-c", "node_modules/.bin/jest --cacheDirectory .jest 2>&1"]
    return [
        Job(f"npm ci of {files:,} files", ["npm", "ci", "--offline", *NPM_FLAGS], 1.15, 7, "rm -rf node_modules"),
        Job("jest, 20 files", jest, 1.1, 7),
    ]


def pytest(bench: Bench, project: Path) -> list[Job]:
    for number in range(50):
        (project / f"test_{number}.py").write_text(PYTEST_TEST.format(number))
    return [Job("pytest, 500 tests that write a file", ["pytest-3", "-q"], 1.1, 11)]


def git(bench: Bench, project: Path) -> list[Job]:
    make_sources(project / "origin", 2000)
    commit = "git init -q && git add -A && git -c user.name=a -c user.email=a@a.test commit -qm a && git gc -q"
    subprocess.run(commit, shell=True, cwd=project / "origin", env=bench.environment(), check=True)
    return [Job("git clone of 2,000 files", ["git", "clone", "-q", "origin", "copy"], 1.8, 21, "rm -rf copy")]


def tar(bench: Bench, project: Path) -> list[Job]:
    make_sources(project / "packed", 4000)
    with tarfile.open(project / "packed.tar", "w") as archive:
        archive.add(project / "packed", "unpacked")
    shutil.rmtree(project / "packed")
    untar = ["sh", "-c", "tar --no-same-owner -xf packed.tar && rm -r unpacked"]
    return [Job("untar and delete 4,000 files", untar, 3.1, 21)]


# By the program that each needs.
WORK: dict[str, Callable[[Bench, Path], list[Job]]] = {
    "rg": ripgrep,
    "make": make,
    "npm": npm,
    "pytest-3": pytest,
    "git": git,
    "tar": tar,
}


def sandboxes(bench: Bench, project: Path) -> dict[str, Argv]:
    claude = bench.run("-p", "claude")
    found: dict[str, Argv] = {"bubblewrap": bubblewrap(project, "--bind", "/tmp", "/tmp"), "-p claude": claude}
    if bench.other_cordon:
        found["the other cordon"] = [bench.other_cordon, *claude[1:]]
    for flags in bench.variants:
        found[f"-p claude {flags}"] = bench.run("-p", "claude", *flags.split())
    return found


def compare(bench: Bench, job: Job, project: Path) -> None:
    prefixes: dict[str, Argv] = {"bare": [], **sandboxes(bench, project)}
    trials = {name: bench.timed([*prefix, *job.command], project, reset=job.reset) for name, prefix in prefixes.items()}
    times = bench.samples(job.rounds, trials)
    bench.report(f"{job.title}, bare", statistics.median(times["bare"]) * 1000, "ms")
    for name in list(prefixes)[1:]:
        target = job.target if name == "-p claude" else None
        bench.report(f"{job.title}, {name}", paired_ratio(times[name], times["bare"]), "x bare", at_most=target)
    for flags in bench.variants:
        ratio = paired_ratio(times[f"-p claude {flags}"], times["-p claude"])
        bench.report(f"{job.title}, with {flags}", ratio, "x without", at_most=1.2 if flags == "--rollback" else None)


def start_up(bench: Bench) -> None:
    empty = bench.directory("empty")
    times = bench.samples(200, {name: bench.timed([*words, "true"], empty) for name, words in sandboxes(bench, empty).items()})
    bench.report("start-up, bubblewrap", statistics.median(times["bubblewrap"]) * 1000, "ms")
    for name in list(times)[1:]:
        target = 1.6 if name == "-p claude" else None
        bench.report(f"start-up, {name}", paired_ratio(times[name], times["bubblewrap"]), "x bubblewrap", at_most=target)


def measure(bench: Bench) -> None:
    if not bench.has("bwrap"):
        return
    if bench.wants("start-up"):
        start_up(bench)
    for program, prepare in WORK.items():
        if bench.wants(program) and bench.has(program):
            project = bench.directory(f"day/{program}")
            jobs = prepare(bench, project)
            os.sync()
            for job in jobs:
                compare(bench, job, project)
