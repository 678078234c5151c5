"""A live page over the audit log. It is read-only unless it is started with `control`."""

from pathlib import Path
from typing import TYPE_CHECKING

from shellkeep.settings import Settings

if TYPE_CHECKING:
    from shellkeep.viewer.server import Viewer


async def start(audit_folder: Path, port: int, settings: Settings | None = None, *, control: bool = False) -> "Viewer":
    """Serve the page on a loopback port, or on any free one for 0. Prints nothing and leaves signals alone.

    `settings` name the hosts on which it looks at jobs and changes.
    """
    from shellkeep.viewer.server import Viewer

    return Viewer(audit_folder, port, settings or Settings(state_dir=audit_folder.parent), control)
