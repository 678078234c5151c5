"""Real shells for AI agents: local, over SSH and in Docker, behind one approval gate."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shellkeep.engine.call import Decline, Question
    from shellkeep.errors import ConfirmationRequired, InvalidRequest, LinkLost, Refused, ShellkeepError, TargetError
    from shellkeep.gate.verdict import Risk, Verdict
    from shellkeep.library import Shellkeep
    from shellkeep.output.budget import Budget
    from shellkeep.probes.own_files import classify
    from shellkeep.settings import Settings

__version__ = "0.1.0"
__all__ = [
    "Budget",
    "ConfirmationRequired",
    "Decline",
    "InvalidRequest",
    "LinkLost",
    "Question",
    "Refused",
    "Risk",
    "Settings",
    "Shellkeep",
    "ShellkeepError",
    "TargetError",
    "Verdict",
    "classify",
]

_HOMES = {
    "Budget": "output.budget",
    "Decline": "engine.call",
    "Question": "engine.call",
    "Risk": "gate.verdict",
    "Settings": "settings",
    "Shellkeep": "library",
    "Verdict": "gate.verdict",
    "classify": "probes.own_files",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `classify` does not pay for the engine.
    if name not in __all__:
        raise AttributeError(f"module 'shellkeep' has no attribute {name!r}")
    if name == "Shellkeep" and sys.platform == "win32":
        raise ImportError(importlib.import_module("shellkeep.errors").NOT_ON_WINDOWS)
    return getattr(importlib.import_module(f"shellkeep.{_HOMES.get(name, 'errors')}"), name)
