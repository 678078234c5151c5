"""Background jobs, which live on their target and outlast the server."""

from shellkeep.shell.jobs.manager import JobReport, Jobs, UnknownJob
from shellkeep.shell.jobs.record import JobInfo
from shellkeep.shell.jobs.scripts import port_open

__all__ = ["JobInfo", "JobReport", "Jobs", "UnknownJob", "port_open"]
