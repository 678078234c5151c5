"""Reading, writing and editing files on any machine."""

from shellkeep.files.service import Applied, Files, PlannedWrite
from shellkeep.files.writing import CheckFailed, FileChanged

__all__ = ["Applied", "CheckFailed", "FileChanged", "Files", "PlannedWrite"]
