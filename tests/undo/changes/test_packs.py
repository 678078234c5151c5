"""A new tree of many small files is kept as one archive, which nobody should notice."""

import os

import pytest

HERE = pytest.mark.parametrize("place", ["local"], indirect=True)
MAKE = r"""
mkdir -p from/sub; for n in $(seq 210); do echo "line $n" >from/sub/$n; done
echo odd >'from/a\nb c
d'; ln -s /nowhere from/link; ln from/sub/1 from/hard
"""


def packs(bench, change):
    return list(bench.keep.settings.state_dir.glob(f"**/{change}/packs/*/tar"))


async def test_the_diff_and_the_undo_know_what_was_made(bench):
    bench.sh(MAKE)
    change = await bench.change("cp -R from 'new: tree'")
    bench.sh("cd new*; echo mine 1<>sub/10; touch sub/11")
    diff = await bench.diff(change)
    assert "+line 10\n" in diff and "+odd\n" in diff and "mine" not in diff
    await bench.undo(change)
    assert bench.sh("find new* ! -type d") == "new: tree/sub/10\n"


@HERE
async def test_it_is_unpacked_only_when_read(bench):
    bench.sh(MAKE)
    change = await bench.change("cp -R from new")
    assert len(packs(bench, change)) == 1
    assert await bench.diff(change) == await bench.diff(change)
    assert not packs(bench, change)


@HERE
async def test_a_file_over_the_limit_is_not_packed_with_the_others(open_bench):
    bench = await open_bench(checkpoint_file_mb=1)
    bench.sh(MAKE + "head -c 2000000 /dev/zero >from/large")
    change = await bench.change("cp -R from new")
    assert not packs(bench, change) and "+line 10\n" in await bench.diff(change)


@HERE
async def test_where_tar_fails_the_files_are_copied(open_bench, tmp_path, monkeypatch):
    (tmp_path / "tar").write_text("#!/bin/sh\necho half; exit 2\n")
    (tmp_path / "tar").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    bench = await open_bench()
    bench.sh(MAKE)
    change = await bench.change("cp -R from new")
    assert not packs(bench, change) and "+line 10\n" in await bench.diff(change)
