"""A live, read-only page over the audit log."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shellkeep.viewer.server import Viewer


async def start(audit_folder: Path, port: int) -> "Viewer":
    """Serve the page on a loopback port, or on any free one for 0. Prints nothing and leaves signals alone."""
    from shellkeep.viewer.server import Viewer

    return Viewer(audit_folder, port)
