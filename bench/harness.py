"""What every benchmark shares: a throw-away HOME, interleaved timing, and the result table."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Argv = Sequence[str]


def paired_ratio(times: Sequence[float], others: Sequence[float]) -> float:
    """Within each round, since a shared machine's speed changes from one second to the next."""
    return statistics.median(taken / other for taken, other in zip(times, others))


def scratch_directory() -> tempfile.TemporaryDirectory[str]:
    """Not under /tmp, where a HOME changes the default policy."""
    cache = Path.home() / ".cache"
    cache.mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="cordon-bench-", dir=cache)


@dataclass
class Bench:
    cordon: str
    root: Path
    variants: Sequence[str] = ()
    other_cordon: str = ""
    only: Sequence[str] = ()
    missed: list[str] = field(default_factory=list)

    def wants(self, job: str) -> bool:
        return not self.only or job in self.only

    def directory(self, name: str) -> Path:
        path = self.root / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def huge_tree(self) -> Path:
        """300,000 empty files, made once."""
        tree = self.directory("huge")
        if not any(tree.iterdir()):
            for folder in range(600):
                inner = self.directory(f"huge/d{folder}")
                for number in range(500):
                    os.mknod(f"{inner}/f{number}")
        return tree

    def environment(self, home: str = "home") -> dict[str, str]:
        return {"HOME": str(self.directory(home)), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}

    def run(self, *flags: str) -> list[str]:
        """The words that go before a command to run it under cordon."""
        return [self.cordon, "run", "--silent", *flags, "--"]

    def has(self, program: str) -> bool:
        found = shutil.which(program) is not None
        if not found:
            print(f"skipped: {program} is not installed")
        return found

    def timed(
        self, argv: Argv, cwd: Path, environment: Mapping[str, str] | None = None, reset: str = ""
    ) -> Callable[[], float]:
        """A function that runs the command once, insists on success, and returns the seconds it took."""
        chosen = environment or self.environment()

        def once() -> float:
            if reset:
                subprocess.run(reset, shell=True, cwd=cwd, check=True)
            start = time.perf_counter()
            subprocess.run(argv, cwd=cwd, env=chosen, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
            return time.perf_counter() - start

        return once

    def samples(self, rounds: int, trials: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
        """Runs the trials in turn, so that drift hits all alike. The first round only warms up."""
        taken: dict[str, list[float]] = {name: [] for name in trials}
        for _ in range(rounds + 1):
            for name, trial in trials.items():
                taken[name].append(trial())
        return {name: values[1:] for name, values in taken.items()}

    def medians(self, rounds: int, trials: Mapping[str, Callable[[], float]]) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.samples(rounds, trials).items()}

    def report(
        self, name: str, value: float, unit: str, at_most: float | None = None, at_least: float | None = None
    ) -> None:
        target = ""
        if at_most is not None or at_least is not None:
            met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
            bound = f"<= {at_most}" if at_most is not None else f">= {at_least}"
            target = f"target {bound}: {'met' if met else 'MISSED'}"
            if not met:
                self.missed.append(name)
        print(f"{name:<64}{value:>9.2f} {unit:<14}{target}".rstrip(), flush=True)
