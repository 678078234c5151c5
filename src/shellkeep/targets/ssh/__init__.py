"""Processes on SSH hosts. These names are light: the modules that need asyncssh load on the first connection."""

from shellkeep.targets.ssh.address import Address, resolve, same_host
from shellkeep.targets.ssh.config import config_version
from shellkeep.targets.ssh.login import Login
from shellkeep.targets.ssh.target import SshTarget, preload

__all__ = ["Address", "Login", "SshTarget", "config_version", "preload", "resolve", "same_host"]
