"""How the suite spreads over workers, and the one Docker engine and cluster that they share."""

import os
import secrets
from pathlib import Path

import pytest

from tests.support.docker import DockerEngine
from tests.support.kubernetes import Cluster

_WORKERS_PER_CORE = 3  # most tests wait for another process
_MOST_WORKERS = 12
_LONGEST = ("test_install.py", "test_server_death.py", "test_lost_targets.py")
_DOCKER_FOLDER = pytest.StashKey[Path]()


def pytest_xdist_auto_num_workers():
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(_WORKERS_PER_CORE * cores, _MOST_WORKERS)


def pytest_collection_modifyitems(items):
    """A long test that started last would keep one worker busy while the rest stand idle."""
    items.sort(key=lambda item: item.path.name not in _LONGEST)


def pytest_configure_node(node):
    folder = node.config.stash.setdefault(_DOCKER_FOLDER, Path(f"/tmp/shellkeep-docker-{secrets.token_hex(8)}"))
    node.workerinput["docker_folder"] = str(folder)


def pytest_unconfigure(config):
    if (folder := config.stash.get(_DOCKER_FOLDER, None)) and folder.exists():
        DockerEngine(folder).close()
    if folder and (cluster := Path(f"{folder}-cluster")).exists():
        Cluster(cluster).close()


def cluster_for(config):
    folder = getattr(config, "workerinput", {}).get("docker_folder")
    return Cluster(folder and f"{folder}-cluster", guest=bool(folder))


def docker_engine_for(config):
    """The first worker to need the engine starts it, and it lasts until the whole run ends."""
    folder = getattr(config, "workerinput", {}).get("docker_folder")
    return DockerEngine(folder, guest=bool(folder))
