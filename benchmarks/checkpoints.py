"""The cost of a checkpoint against `git status` on the same tree: `python -m benchmarks.checkpoints`.

Each round changes one file and times both, so that they share whatever else the machine is doing.
`--large` adds a tree of 100,000 files.
"""

import asyncio
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path

from shellkeep.gate.credentials import Credentials
from shellkeep.shell.machine import Machine
from shellkeep.targets.local import LocalTarget
from shellkeep.undo.checkpoints import Workspace

ROUNDS = 15
SHAPES = [(1000, 100), (10_000, 100), (10_000, 10), (10_000, 10_000)]
MOST_TIMES_STATUS = 3
GIT = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
PLAIN_GIT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def git(root: Path, *arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([*GIT, *arguments], cwd=root, env=PLAIN_GIT, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def make_tree(root: Path, files: int, per_folder: int) -> list[Path]:
    paths = [root / f"p{n // per_folder // 10}/m{n // per_folder % 10}/file{n}.py" for n in range(files)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 20)
    (root / ".gitignore").write_text("*.pyc\nbuild/\n")
    time.sleep(1.1)  # git reads again every file that is as new as its index
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        git(root, *arguments)
    return paths


async def timed(call: Awaitable[object]) -> float:
    start = time.perf_counter()
    await call
    return time.perf_counter() - start


async def measure(root: Path, paths: list[Path]) -> dict[str, float]:
    machine = Machine(LocalTarget(), data_folder=f"{root}-data")

    def session() -> Workspace:
        return Workspace(machine, str(root), credentials=Credentials(), max_file_bytes=50 << 20, keep_automatic=50)

    space = session()
    first = await timed(space.checkpoint("first"))
    rounds = []
    for number in range(ROUNDS):
        paths[number].write_text(f"changed = {number}\n")
        status = git(root, "status")
        changed = await timed(space.checkpoint("changed"))
        await space.checkpoint(None, automatic=True)  # reads the file once more, if it was only a moment old
        rounds.append((status, changed, await timed(space.checkpoint(None, automatic=True))))
    medians = map(statistics.median, zip(*rounds, strict=True))
    figures = dict(zip(("git status", "one changed", "unchanged"), medians, strict=True))
    figures |= {"first ever": first, "new session": await timed(session().checkpoint(None, automatic=True))}
    paths[0].unlink()
    figures["restore one"] = await timed(space.restore())
    await machine.close()
    return figures


def main() -> int:
    results = {}
    for files, per_folder in [*SHAPES, (100_000, 100)] if "--large" in sys.argv else SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder).resolve() / "work"
            figures = results[files, per_folder] = asyncio.run(measure(root, make_tree(root, files, per_folder)))
        cells = ", ".join(f"{name} {seconds * 1000:.0f} ms" for name, seconds in figures.items())
        print(f"{files} files, {per_folder} to a folder: {cells}")
    ratios = [row["one changed"] / row["git status"] for (files, _), row in results.items() if files == 10_000]
    times = [row["one changed"] for (_, per_folder), row in results.items() if per_folder == 100]
    growth = [larger / smaller for smaller, larger in itertools.pairwise(times)]
    print(f"10,000 files against git status (at most {MOST_TIMES_STATUS}):", *(f"{ratio:.1f}" for ratio in ratios))
    print("Ten times the files (at most 10):", *(f"{ratio:.1f}" for ratio in growth))
    return int(max(ratios) > MOST_TIMES_STATUS or max(growth) > 10)


if __name__ == "__main__":
    sys.exit(main())
