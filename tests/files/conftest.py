import os
import secrets
from pathlib import Path

import pytest

from shellkeep.files import Files
from shellkeep.gate.credentials import Credentials
from shellkeep.output.redact import Redactor
from shellkeep.shell.machine import Machine
from shellkeep.targets.local import LocalTarget


@pytest.fixture
def files_on():
    def make(machine, folder, **options):
        return Files(machine, folder=str(folder), credentials=Credentials(), redactor=Redactor(), **options)

    return make


@pytest.fixture
def files(files_on, machine, place):
    """In every kind of place."""
    return files_on(machine, place.folder)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return Path(tmp_path / "work").resolve()


@pytest.fixture
async def local_machine(tmp_path):
    (tmp_path / "staging").mkdir()
    environment = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path / "staging")}
    machine = Machine(LocalTarget(environment), data_folder=str(tmp_path / "data"))
    yield machine
    await machine.close()


@pytest.fixture
def local(files_on, local_machine, folder):
    return files_on(local_machine, folder)


@pytest.fixture
def password():
    return f"k7{secrets.token_hex(8)}Q"
