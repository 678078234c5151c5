"""What the gate, which does no I/O, needs to be told about this machine."""

import os

from shellkeep.gate import classify as gate
from shellkeep.gate.credentials import Credentials
from shellkeep.gate.verdict import Verdict


def own_paths(*given: str | os.PathLike[str]) -> list[str]:
    """Our settings and state, as given and wherever the environment puts them, with and without symlinks."""
    paths = [*given, *(os.environ.get(f"SHELLKEEP_{key}", "").strip() for key in ("CONFIG", "STATE_DIR"))]
    paths += [f"{base}/shellkeep" for key in ("CONFIG", "STATE") if (base := os.environ.get(f"XDG_{key}_HOME"))]
    return [form(os.path.expanduser(path)) for path in paths if path for form in (os.path.abspath, os.path.realpath)]


_HERE = gate.Context(Credentials(own=own_paths()))


def classify(command: str, context: gate.Context = _HERE) -> Verdict:
    """Judge shell text, from the text alone. Raises InvalidRequest if it nests too deep."""
    return gate.classify(command, context)
