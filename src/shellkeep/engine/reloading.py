"""The settings file of a running engine. Each call looks at it first, so no watcher can lag behind an edit."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping

from shellkeep.errors import SettingsError
from shellkeep.gate.user_rules import check_rules
from shellkeep.settings import Settings, config_path

logger = logging.getLogger(__name__)

NEED_RESTART = (
    *("state_dir", "output_store_mb", "job_log_mb", "audit", "audit_log_mb"),
    *("tools", "watch", "watch_port", "http_token", "http_allowed_hosts"),
)
_SETTLING_SECS = 0.05
_MOST_LOOKS = 20


class SettingsFile:
    """`overrides` are the program's own, and outrank the file."""

    def __init__(self, environ: Mapping[str, str], overrides: Mapping[str, object]) -> None:
        self.problem: str | None = None
        """Why the settings in force are not the file's."""
        self._environ = environ
        self._overrides = overrides
        self._path = str(config_path(environ))
        self._content = self._read()
        self._adopting = asyncio.Lock()
        self.settings = self._load()

    async def refresh(self, adopt: Callable[[Settings], Awaitable[None]]) -> None:
        if not self._adopting.locked() and self._read() == self._content:
            return
        async with self._adopting:
            if (content := await self._settled()) == self._content:
                return
            try:
                if not content:  # as for a moment while some editors save. No rules at all must be meant.
                    raise SettingsError(f"{self._path} is empty or gone. For the defaults, write version = 1 in it.")
                loaded = self._load()
                check_rules(loaded.rule_files)
            except SettingsError as error:
                self.problem = f"The settings file has changed but cannot be used, so the old settings hold. {error}"
            else:
                held = {key: getattr(self.settings, key) for key in NEED_RESTART}
                waiting = ", ".join(key for key, value in held.items() if getattr(loaded, key) != value)
                self.problem = f"The changed setting {waiting} holds only after a restart." if waiting else None
                if (settings := loaded.model_copy(update=held)) != self.settings:
                    await adopt(settings)
                    self.settings = settings
            self._content = content
            if self.problem:
                logger.warning("%s", self.problem)

    def _load(self) -> Settings:
        return Settings.load(self._environ).model_copy(update=self._overrides)

    async def _settled(self) -> bytes | None:
        """The first half of a file that is being written may be valid, and lack its rules."""
        earlier, content = self._content, self._read()
        for _ in range(_MOST_LOOKS):
            if content == earlier:
                break
            await asyncio.sleep(_SETTLING_SECS)
            earlier, content = content, self._read()
        return content

    def _read(self) -> bytes | None:
        # Its times would miss a second edit within one tick of the clock, and reading costs hardly more.
        try:
            with open(self._path, "rb", buffering=0) as file:
                return file.read()
        except OSError:
            return None
