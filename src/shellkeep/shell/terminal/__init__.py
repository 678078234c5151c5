"""Programs on a real terminal: what they show, and what is typed to them."""

from shellkeep.shell.terminal.keyboard import Typing
from shellkeep.shell.terminal.terminal import Screen, Terminal

__all__ = ["Screen", "Terminal", "Typing"]
