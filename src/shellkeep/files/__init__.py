"""Reading, writing and editing files on any machine."""

from shellkeep.files.service import Applied, Change, Files
from shellkeep.files.writing import CheckFailed, FileChanged

__all__ = ["Applied", "Change", "CheckFailed", "FileChanged", "Files"]
