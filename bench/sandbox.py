"""Start-up, file work and brokered launches, beside the bare command and the peers."""

import json
import shutil
import statistics
import subprocess
import tarfile
from pathlib import Path

from harness import Argv, Bench, paired_ratio

# The cheapest trapped call there is: the supervisor answers it from its registers.
TRAP_LOOP = "import resource, time; t = time.perf_counter(); [resource.getrlimit(10) for _ in range(50000)]; print(time.perf_counter() - t)"
STORM = """
import ctypes, os, signal
libc = ctypes.CDLL(None)
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
def fails():
    fd = libc.open(b'storm', os.O_WRONLY | os.O_CREAT, 0o644)
    return fd < 0 or libc.close(fd)
failed = sum(fails() for _ in range(20000)); signal.setitimer(signal.ITIMER_REAL, 0); print(failed)
"""


def bubblewrap(directory: Path, *more: str) -> list[str]:
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", str(directory), str(directory)]
    return ["bwrap", *mounts, *more, "--unshare-all", "--die-with-parent"]


def peers(bench: Bench, directory: Path) -> dict[str, list[str]]:
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    }
    (bench.directory("home") / ".srt-settings.json").write_text(json.dumps(settings))
    known = {
        "bubblewrap": bubblewrap(directory),
        "sandbox-runtime": ["srt", "--"],
        "codex sandbox": ["codex", "sandbox", "-P", ":workspace", "--"],
    }
    return {name: prefix for name, prefix in known.items() if bench.has(prefix[0])}


def output(bench: Bench, argv: Argv, cwd: Path) -> float:
    return float(subprocess.run(argv, cwd=cwd, env=bench.environment(), check=True, capture_output=True).stdout)


def make_sources(directory: Path, count: int) -> None:
    for number in range(count):
        folder = directory / f"d{number // 50}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}.txt").write_text(f"line {number} of some ordinary source text\n" * 100)


def start_up(bench: Bench) -> None:
    empty = bench.directory("empty")
    globs = [word for number in range(15) for word in ("--deny", f"**/*.secret{number}")]
    times = bench.medians(
        200,
        {
            "bubblewrap": bench.timed([*bubblewrap(empty), "true"], empty),
            "cordon": bench.timed([*bench.run(), "true"], empty),
            "no audit": bench.timed([*bench.run("--no-audit"), "true"], empty),
            "globs": bench.timed([*bench.run(*globs), "true"], empty),
            "huge": bench.timed([*bench.run(*globs), "true"], bench.huge_tree()),
        },
    )
    bench.report("start-up, audit and signing on", times["cordon"] * 1000, "ms")
    bench.report("start-up, audit and signing on", times["cordon"] / times["bubblewrap"], "x bubblewrap", at_most=1.5)
    bench.report("start-up, --no-audit", times["no audit"] / times["bubblewrap"], "x bubblewrap")
    bench.report("start-up in 300,000 files with 15 globs", times["huge"] / times["globs"], "x empty tree", at_most=1.1)
    others = {name: bench.timed([*prefix, "true"], empty) for name, prefix in peers(bench, empty).items()}
    for name, seconds in bench.medians(5, others).items():
        bench.report(f"start-up of {name}", (times.get(name) or seconds) * 1000, "ms")


def build_floor(bench: Bench) -> str:
    root = Path(__file__).resolve().parent.parent
    program = str(bench.directory("bin") / "floor")
    subprocess.run(["c++", "-std=c++20", "-O2", "-static", f"-I{root}", str(root / "bench/floor.cpp"), "-o", program], check=True)
    return program


def against_bare(bench: Bench, title: str, command: Argv, cwd: Path, levels: list[str], floors: dict[str, Argv]) -> None:
    cordons = {flags: bench.run(*flags.split()) for flags in levels}
    prefixes: dict[str, Argv] = {"bare": [], "bubblewrap": bubblewrap(cwd), **floors, **cordons}
    times = bench.samples(31, {name: bench.timed([*prefix, *command], cwd) for name, prefix in prefixes.items()})
    bench.report(f"{title}, bare", statistics.median(times["bare"]) * 1000, "ms")
    for name in list(prefixes)[1:]:
        ratio = paired_ratio(times[name], times["bare"])
        bench.report(f"{title}, {name}", ratio, "x bare")


def file_work(bench: Bench) -> None:
    project = bench.directory("project")
    make_sources(project / "src", 20000)
    make_sources(project / "packed", 4000)
    with tarfile.open(project / "packed.tar", "w") as archive:
        archive.add(project / "packed", "unpacked")
    shutil.rmtree(project / "packed")
    floor = build_floor(bench)
    fence: dict[str, Argv] = {"the fence alone": [floor, "fence"]}
    subprocess.run(["sync"], check=True)
    if bench.has("rg"):
        levels = ["--watch none", "--watch writes", "--watch refusals", "--watch all", "--deny **/.env"]
        against_bare(bench, "ripgrep over 20,000 files", ["rg", "-c", "line 777 of", "src"], project, levels, fence)
    untar = ["sh", "-c", "tar --no-same-owner -xf packed.tar && rm -r unpacked"]
    levels = ["--watch none", "--watch writes"]
    against_bare(bench, "untar and delete 4,000 files", untar, project, levels, {**fence, "the traps alone": [floor, "traps"]})


def traps(bench: Bench) -> None:
    empty = bench.directory("empty")
    python = shutil.which("python3", path="/usr/bin:/usr/local/bin") or "python3"
    cost = output(bench, [*bench.run(), python, "-c", TRAP_LOOP], empty) - output(bench, [python, "-c", TRAP_LOOP], empty)
    bench.report("one trap that does no work", cost / 50000 * 1e6, "us")
    for flags in ([], ["--no-preload"]):
        failed = output(bench, [*bench.run(*flags), python, "-c", STORM], empty)
        bench.report(" ".join(["EINTR under a 1 kHz timer without SA_RESTART", *flags]), failed / 200, "% of opens")
    peak = "grep VmHWM /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/status | tr -dc 0-9"
    kilobytes = output(bench, [*bench.run("--allow-domain", "api.test"), "sh", "-c", peak], empty)
    bench.report("supervisor's peak memory, proxy on", kilobytes / 1000, "MB", at_most=20)


def brokered_launch(bench: Bench) -> None:
    empty = bench.directory("empty")
    profile = bench.directory("profiles") / "broker.json"
    profile.write_text(json.dumps({"command_policies": {"commands": {"uname": {"sandbox": {}}}}}))
    count = 100
    loop = ["sh", "-c", f'for i in $(seq {count}); do "$@" || exit; done', "sh"]
    times = bench.medians(
        5,
        {
            "plain": bench.timed([*bench.run(), *loop, "uname"], empty),
            "brokered": bench.timed([*bench.run("--profile", str(profile)), *loop, "uname"], empty),
            "bubblewrap": bench.timed([*loop, *bubblewrap(empty), "true"], empty),
        },
    )
    bench.report("a brokered launch adds", (times["brokered"] - times["plain"]) / times["bubblewrap"], "x bubblewrap", at_most=1)


def measure(bench: Bench) -> None:
    if bench.has("bwrap"):
        start_up(bench)
        file_work(bench)
        traps(bench)
        brokered_launch(bench)
