import os
import subprocess

import pytest

from shellkeep.scripts import script
from shellkeep.shell import processes
from shellkeep.shell.processes import Table
from tests.support.fixtures import need

SCAN = script(processes.__file__, "round")


@pytest.mark.parametrize("scan", [SCAN, SCAN.replace("[ -r /proc/self/stat ]", "false")], ids=["proc", "ps"])
def test_a_tagged_process_is_found_with_or_without_proc(scan):
    if scan != SCAN:
        need("ps", "procps")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"SHELLKEEP_TAG": "abc123.7"}) as child:
        table = Table(subprocess.run(["sh", "-c", scan], capture_output=True).stdout)
    assert table.family("abc123") == [child.pid]
    assert child.pid in table.with_descendants([os.getpid()])


def test_a_name_with_brackets_and_line_breaks_cannot_pass_for_another_process():
    rest = b" S 7 " + b"0 " * 17 + b"99 0\n"
    table = Table(b"8 (a) R 1\n9 (b)" + rest + b"\n==\n")
    assert {pid: process.parent for pid, process in table.processes.items()} == {8: 7}
