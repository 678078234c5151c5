import itertools

import pytest

from shellkeep.output.redact import Redactor
from shellkeep.output.store import OutputStore
from shellkeep.shell.jobs import Jobs
from tests.shell.launching import launch_in


class Bench:
    """Jobs on one machine, with the arguments that no test varies filled in."""

    def __init__(self, machine, folder, state):
        self.machine = machine
        self.folder = folder
        self.state = state
        self.store = OutputStore(state, 64 << 20)
        self.redactor = Redactor()
        self._ids = (f"job{number}" for number in itertools.count())
        self.restart()

    def restart(self, max_log_bytes=100 << 20, key="jobs.key"):
        self.jobs = Jobs(self.machine, store=self.store, max_log_bytes=max_log_bytes, key_file=self.state / key)

    async def start(self, command, prelude="", wrap=None, **options):
        job = next(self._ids)
        launch = await launch_in(self.machine, self.folder, command, prelude, wrap=wrap)
        await self.jobs.start(job, launch, label=command, folder=self.folder, redactor=self.redactor, **options)
        return job

    async def run(self, command, *arguments, **options):
        return await self.wait(await self.start(command, *arguments, **options))

    async def poll(self, job, **options):
        return await self.jobs.poll(job, self.redactor, **options)

    async def wait(self, job, timeout=30, **options):
        return await self.jobs.wait(job, self.redactor, timeout=timeout, **options)

    async def stop(self, job):
        return await self.jobs.stop(job, self.redactor)

    async def record(self, job):
        return f"{await self.machine.data_folder()}/jobs/{job}"

    async def close(self):
        for job in await self.jobs.list():
            await self.stop(job.id)
        self.store.close()


@pytest.fixture
async def bench_on(tmp_path):
    benches = []

    def make(machine, folder):
        benches.append(Bench(machine, folder, tmp_path))
        return benches[-1]

    yield make
    for bench in benches:
        await bench.close()
        await bench.machine.close()


@pytest.fixture
def bench(machine, place, bench_on):
    return bench_on(machine, place.folder)
