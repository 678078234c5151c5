"""Reading one file on a group of hosts: the commonest version, then how each other one differs from it."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shellkeep.engine.action import Permit
from shellkeep.engine.actions.files import FileRead, files_for
from shellkeep.engine.call import Call
from shellkeep.engine.group import Outcomes, perform_all
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.results import FileResult
from shellkeep.tools.groups import fold_files

if TYPE_CHECKING:
    from shellkeep.files.comparing import Copy


@dataclass(kw_only=True, eq=False)
class ComparedRead(FileRead):
    copy: "Copy | None" = None
    """None for a folder."""

    async def outline(self, call: Call) -> Verdict:
        return Verdict((Part(self.path, Risk.READ, "reads a file"),))

    async def run(self, permit: Permit) -> FileResult:
        page = await super().run(permit)
        self.copy = await files_for(self).copy_of(self.path)
        return page


async def read_on_hosts(call: Call, reads: list[ComparedRead]) -> FileResult:
    async def fold(call: Call, outcomes: Outcomes[FileResult]) -> FileResult:
        pages = {name: page for name, page in outcomes.items() if isinstance(page, FileResult)}
        copies = {read.route.host.name: read.copy for read in reads if read.copy and read.route.host.name in pages}
        summary = await asyncio.to_thread(_reword_as_differences, pages, copies) if len(copies) > 1 else None
        folded = await fold_files(call, outcomes)
        folded.note = " ".join(filter(None, [summary, folded.note])) or None
        return folded

    return await perform_all(call, reads, fold)


def _reword_as_differences(pages: Mapping[str, FileResult], copies: Mapping[str, "Copy"]) -> str:
    from shellkeep.files.comparing import difference

    versions: dict[str, list[str]] = {}
    for name, copy in copies.items():
        versions.setdefault(copy.digest, []).append(name)
    usual, *others = sorted(versions.values(), key=len, reverse=True)
    for names in others:
        how = difference(copies[usual[0]], copies[names[0]], (usual[0], names[0]))
        for name in names:
            pages[name].result = f"Differs from {usual[0]}:\n{how}"
    if not others:
        return f"The whole file is the same on {', '.join(usual)}."
    return f"The file has {len(versions)} versions: {'; '.join(', '.join(names) for names in (usual, *others))}."
