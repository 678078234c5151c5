"""Random trees, random commands and a person's edits. SHELLKEEP_TEST_SEEDS=N tries N seeds instead of one."""

import asyncio
import os
import random
import re
import signal
from pathlib import Path

import pytest
from mcp import MCPError

from shellkeep import ShellkeepError
from shellkeep.quoting import quote
from tests.faults.test_full_disk import disk, fill  # noqa: F401
from tests.support.agent import connect, engine, environment, eventually, running
from tests.undo.changes.conftest import Bench

seeds = pytest.mark.parametrize("seed", range(int(os.environ.get("SHELLKEEP_TEST_SEEDS", "1"))))

NAMES = ["a", "b.txt", "c d", "é", "it's", "-x", "*", ".dot", "two\nlines"]
COMMANDS = [
    "rm {file}",
    "rm -rf {folder}",
    "rm -f {folder}/*",
    "mv {file} {new}",
    "mv {file} {other}",
    "mv {file} {folder}",
    "mv {folder} {new}",
    "cp {file} {other}",
    "cp {file} {new}",
    "cp -r {folder} {new}",
    "ln -s {file} {new}",
    "ln {file} {new}",
    "mkdir -p {new}/in",
    "chmod 600 {file}",
    "chmod -R go-rx {folder}",
    "truncate -s 3 {file}",
    "echo {word} >>{file}",
    "echo {word} >{file}",
    "echo {word} | tee {new} {file}",
    "sed -i '2s/.*/{word}/' {file}",
    "echo {word} >>{file}; rm {file}",
    "mv {file} {new}; echo {word} >>{new}",
    "rm {file}; mkdir {file}",
    "find {folder} -type f -exec rm {{}} +",
]


class Dice(random.Random):
    def __init__(self, seed, sh):
        super().__init__(seed)
        self.sh, self.count = sh, 0
        folders = ["."]
        lines = []
        for _ in range(6):
            folders.append(f"{self.choice(folders)}/{self.choice(NAMES)}{len(folders)}")
            lines.append(f"mkdir {quote(folders[-1])}")
        for folder in folders:
            lines += [f"seq -w {self.randrange(99)} 110 >{quote(f'{folder}/{name}')}" for name in self.sample(NAMES, 3)]
        sh("\n".join(lines))

    def paths(self, kind):
        return sorted(self.sh(f"find . -mindepth 1 -type {kind} -print0").split("\0")[:-1])

    def word(self, who):
        self.count += 1
        return f"{who}-{self.count}-"

    def command(self):
        files, folders = self.paths("f") or ["./none"], self.paths("d") or ["./none"]
        new = f"{self.choice(['.', *folders])}/{self.choice(NAMES)}{self.word('n')}"
        paths = {"file": self.choice(files), "other": self.choice(files), "folder": self.choice(folders), "new": new}
        return self.choice(COMMANDS).format(word=self.word("agent"), **{key: quote(paths[key]) for key in paths})

    def edit_as_a_person(self):
        word, file = self.word("person"), quote(self.choice(self.paths("f") or ["./none"]))
        new = quote(f"{self.choice(['.', *self.paths('d')])}/{word}")
        ways = [
            f"echo {word} >>{file}",
            f"echo {word} >{new}",
            f"{{ echo {word}; cat {file}; }} >.t || :; mv .t {file}",
        ]
        self.sh(self.choice(ways))
        return word

    def persons_words(self):
        return set(re.findall(r"person-\d+-", self.sh("find . -type f -exec cat {} +")))


def without(tree, name):
    return [line for line in tree.split("\n") if name not in line]


def unsealed(place):
    """The records of this test that a dying shell has yet to seal."""
    ids = re.findall(r"chg-\w+", " ".join(map(str, Path(place.config["state_dir"]).glob("changes/*.jsonl"))))
    home = "~" if place.box else place.sshd and place.sshd.home
    data = f"{home}/.local/state/shellkeep" if home else place.config["state_dir"]
    records = " ".join(f"{data}/changes/v1/{change}" for change in ids)
    return place.sh(f"for r in {records}; do [ ! -f $r/seal ] || [ -f $r/summary ] || echo $r; done")


@seeds
async def test_undoing_in_reverse_gives_the_exact_tree(bench, seed):
    dice, states = Dice(f"{seed}{bench.place.kind}", bench.sh), []
    for _ in range(8):
        before, command = bench.tree(), dice.command()
        if change := (await bench.run(command)).change_id:
            states.append((command, change, before))
        else:
            assert bench.tree() == before, command
    assert states
    for command, change, before in reversed(states):
        undone = await bench.undo(change)
        assert (undone.conflicts, bench.tree()) == ([], before), (command, undone.text())


@seeds
@pytest.mark.parametrize(
    ("place", "workspace"),
    [("local", False), ("local", True), ("ssh", True), ("docker", False), ("docker-ssh", False)],
    indirect=["place"],
)
async def test_no_order_of_undos_loses_what_a_person_wrote(open_bench, workspace, seed):
    bench = await open_bench(workspace=workspace)
    dice, written_since = Dice(f"{seed}{bench.place.kind}{workspace}", bench.sh), {}
    for _ in range(7):
        command = dice.command()
        hidden = f"echo {quote(command)} | cat | sh" if workspace and dice.random() < 0.6 else command
        if change := (await bench.run(hidden)).change_id:
            written_since[change] = set()
        for word in [dice.edit_as_a_person() for _ in range(dice.randrange(4))]:
            for words in written_since.values():
                words.add(word)
    assert written_since
    latest, undos = bench.tree(), []
    for change in dice.sample(list(written_since), len(written_since)):
        at_stake = dice.persons_words() & written_since[change]
        undone = await bench.undo(change)
        assert at_stake <= dice.persons_words(), (await bench.keep.change_list(change)).text()
        undos += filter(None, [undone.change_id])
    # What they wrote before a change may go with it, as in a copy. The undos' own records have all of that.
    for undo in reversed(undos):
        assert (await bench.undo(undo)).conflicts == []
    assert bench.tree() == latest


@seeds
async def test_a_server_that_is_killed_at_any_moment_loses_nothing(open_bench, place, tmp_path, seed):
    dice = Dice(f"{seed}{place.kind}killed", place.sh)
    env = environment(tmp_path, place.config | {"ask": "never"}, HOME=os.environ["HOME"])
    bench = await open_bench()
    before, pause = bench.tree(), f"sleep 0.1{dice.randrange(10**6):06}"
    for _ in range(2):
        with pytest.raises(ExceptionGroup) as death:
            async with connect(env) as agent:
                pid, session = await agent.server_pid(), await agent.session(**place.session_arguments)
                await agent.call("session_exec", session_id=session, command=f"cd {place.folder}")
                await agent.call("session_exec", session_id=session, command=f"echo {dice.word('agent')} >>log")
                asyncio.get_running_loop().call_later(dice.uniform(0, 0.6), os.kill, pid, signal.SIGKILL)
                while True:
                    await agent.call("session_exec", session_id=session, command=f"{dice.command()}; {pause}")
        assert death.group_contains(MCPError)
        await eventually(lambda: not running(pause) and not unsealed(place), seconds=60)
    place.sh("echo mine >person")
    for change in (await bench.keep.change_list(limit=100)).changes:
        undone = await bench.undo(change.id)
        assert undone.conflicts == [], (change.command, undone.text())
    assert (without(bench.tree(), "./person"), place.sh("cat person")) == (without(before, "./person"), "mine\n")


@seeds
@pytest.mark.parametrize("place", ["local"], indirect=True)
async def test_on_a_full_disk_what_runs_unasked_still_comes_back(place, disk, seed):  # noqa: F811
    place.sh(f"mount -o remount,size=3m,nr_inodes=5000 {disk}; mkdir {disk}/work")
    place.folder = f"{disk}/work"
    dice = Dice(seed, place.sh)
    config = {"state_dir": f"{disk}/state", "trust_undo": True, "hosts": {"local": {"stacks": place.folder}}}
    async with engine(config) as keep:
        bench, outcomes = Bench(keep, place, (await keep.session_create("local")).session_id), set()
        await bench.run(f"cd {place.folder}")
        for room in (0, 4, 16, 200, 312, 320, 336, 360, 1000, 1000, 1000):
            fill(disk)
            os.truncate(disk / "filler", max(0, (disk / "filler").stat().st_size - room * 1024))
            before, command = bench.tree(), dice.command()
            try:
                done = await bench.run(command)
            except ShellkeepError:
                done = None
            os.truncate(disk / "filler", 0)
            outcomes.add(bench.tree() != before)
            if done and done.status == "done" and bench.tree() != before:
                change = done.change_id or (await keep.change_list()).changes[0].id
                assert (await bench.undo(change)).conflicts == [], command
            assert bench.tree() == before, (command, room, done)
        assert outcomes == {True, False}
