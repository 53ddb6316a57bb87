"""--rollback costs what a run changes, not what the tree holds."""

import os
import subprocess
from pathlib import Path

from harness import Argv, Bench


def measure_start(bench: Bench) -> None:
    huge = bench.huge_tree()
    small = bench.directory("rollback-small")
    bench.directory("rollback-small/d0")
    run = bench.run("--rollback")
    start = [*run, "true"]
    times = bench.medians(
        100, {"huge": bench.timed(start, huge), "empty": bench.timed(start, bench.directory("rollback-empty"))}
    )
    bench.report("--rollback start in 300,000 files", times["huge"] / times["empty"], "x empty tree", at_most=1.1)

    rename = [*run, "sh", "-c", "mv d0 moved && mv moved d0"]
    times = bench.medians(50, {"huge": bench.timed(rename, huge), "small": bench.timed(rename, small)})
    bench.report("--rollback rename of a 500-file directory", times["huge"] / times["small"], "x empty one")


def peak_megabytes(bench: Bench, argv: Argv, cwd: Path) -> float:
    """Of the largest process, which is cordon itself."""
    process = subprocess.Popen(argv, cwd=cwd, env=bench.environment(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert process.stderr is not None
    errors = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{argv} failed: {errors}")
    return usage.ru_maxrss * 1024 / 1e6


def measure_memory(bench: Bench) -> None:
    tree = bench.directory("rollback-many")
    write = """for d in $(seq 2000); do
        mkdir -p node_modules/package-$d/lib
        for f in $(seq 100); do echo $0 $d $f > node_modules/package-$d/lib/source-file-$f.js; done
    done"""
    jobs = {"made": ["sh", "-c", write, "one"], "rewritten": ["sh", "-c", write, "two"]}
    jobs["deleted"] = ["rm", "-r", "node_modules"]
    for name, job in jobs.items():
        peak = peak_megabytes(bench, [*bench.run("--rollback", "--name", name), *job], tree)
        bench.report(f"a run's peak memory, 200,000 files {name}", peak, "MB", at_most=100)
    for name in reversed(jobs):
        peak = peak_megabytes(bench, [bench.cordon, "rollback", "restore", name, "--yes"], tree)
        bench.report(f"a restore's peak memory, 200,000 files {name}", peak, "MB", at_most=100)
    if any(tree.iterdir()):
        raise SystemExit("the restores left something behind")


def measure(bench: Bench) -> None:
    if bench.wants("start-up"):
        measure_start(bench)
    if bench.wants("memory"):
        measure_memory(bench)
