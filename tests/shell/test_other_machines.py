"""What differs on macOS, BSD and Windows, as far as Linux can stand in for them."""

import subprocess
import sys

import pytest

from tests.shell.launching import only
from tests.support.agent import long_sleep, running


@pytest.mark.parametrize("place", ["bsd"], indirect=True)
async def test_everyday_work_without_proc_and_gnu_utilities(place, there):
    session = (await there.session_create("local", workspace=place.folder)).session_id
    assert (await there.session_exec(session, "test -e /proc/self/stat || command -v setsid")).exit_code == 1
    sleep, path = long_sleep(), f"{place.folder}/a"
    assert (await there.session_exec(session, f"({sleep} &); {sleep}", timeout_secs=1)).timed_out
    assert running(sleep) == []
    job = await there.session_exec(session, "python3 -m http.server -b 127.0.0.1 0", background=True)
    port = int((await there.server_job(job.job_id, wait_for="Serving")).result.split()[5])
    assert (await there.server_job(job.job_id, wait_port=port)).reason == "port"
    assert (await there.server_job(job.job_id, action="stop")).reason == "stopped"
    await there.server_file_write(path, "one\n")
    await there.server_file_edit(path, "one", "two")
    await there.change_undo((await there.session_exec(session, "rm a")).change_id)
    assert place.sh("cat a") == "two\n"


@only("local")
async def test_variables_keep_their_attributes_in_jobs_and_new_shells(place, there):
    session = (await there.session_create("local")).session_id
    await there.session_exec(session, "export AA=1 PATH=/venv/bin:$PATH; b=(x 'y z'); declare -i _n=2; f() { :; }")
    look = 'printenv AA; printenv PATH | cut -d: -f1; _n+=1; echo "${b[1]}" $_n'
    job = await there.session_exec(session, look, background=True)
    assert (await there.server_job(job.job_id, action="wait")).result == "1\n/venv/bin\ny z 3\n"
    await there.session_exec(session, "sleep 30", timeout_secs=0.3)
    await there.session_exec(session, "exit")
    assert (await there.session_exec(session, look)).stdout == "1\n/venv/bin\ny z 3\n"


@pytest.mark.parametrize("arguments", [[], ["--help"], ["run", "true"], ["hook", "claude-code"]])
def test_a_start_on_windows_ends_in_one_line_that_points_to_wsl(arguments):
    windows = "import runpy, sys; sys.platform = 'win32'; sys.modules.update(fcntl=None, termios=None, resource=None)"
    start = [sys.executable, "-c", f"{windows}; runpy.run_module('shellkeep', run_name='__main__')", *arguments]
    done = subprocess.run(start, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stdout, done.stderr.count("\n"), "WSL" in done.stderr) == (1, "", 1, True)
