"""Background jobs, which live on their target and outlast the server."""

from shellkeep.shell.jobs.manager import JobReport, Jobs, UnknownJob
from shellkeep.shell.jobs.ports import port_open
from shellkeep.shell.jobs.record import JobInfo

__all__ = ["JobInfo", "JobReport", "Jobs", "UnknownJob", "port_open"]
