"""What recording a change costs. `link` has its round trips."""

import statistics
import subprocess
import time

from benchmarks.rig import Row, server, timed

ROUNDS = 3
FILES = 10_000


def make_tree(root, per_folder):
    for number in range(FILES):
        if number % per_folder == 0:
            (folder := root / str(number)).mkdir(parents=True)
        (folder / f"file{number}").write_text(f"value = {number}\n")
    subprocess.run(["sync", "-f", root], check=True)


async def undo():
    async with server("shellkeep", {"ask": "never"}) as ours:
        session, tree = await ours.session(), ours.folder / "tree"
        await ours.run(session, f"cd {ours.folder}; echo >first")

        async def change(command):
            assert (await ours.run(session, command))["change_id"]

        small = [await timed(change(f"echo {number} >>f")) for number in range(4 * ROUNDS)]
        yield Row("A recorded change of one file", statistics.median(small), None, "ms")
        for per_folder in (100, FILES):
            rounds = []
            for _ in range(ROUNDS):
                make_tree(tree, per_folder)
                began = time.perf_counter()
                subprocess.run(["rm", "-rf", tree], check=True)
                plain = (time.perf_counter() - began) * 1000
                make_tree(tree, per_folder)
                rounds.append((await timed(change("rm -rf tree")), plain))
            times = map(statistics.median, zip(*rounds, strict=True))
            yield Row(f"A saved delete of 10,000 files, {per_folder:,} to a folder, against `rm -rf`", *times, "ms", 3)
