"""Taking one change back, and showing one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from shellkeep.engine.action import Judgement, Permit, Slow
from shellkeep.engine.call import Call
from shellkeep.engine.hops import stored_route
from shellkeep.engine.pipeline import decide_on
from shellkeep.engine.place import Place
from shellkeep.engine.route import Route
from shellkeep.errors import InvalidRequest
from shellkeep.gate.footprint import Footprint
from shellkeep.gate.policy import Refuse
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.paths import folders_above, parent
from shellkeep.quoting import to_text
from shellkeep.results import UndoResult
from shellkeep.undo.changes.contents import Contents
from shellkeep.undo.changes.diff import KEYS_ONLY, Withheld, undo_diff
from shellkeep.undo.changes.history import Change
from shellkeep.undo.changes.record import ChangeRecord
from shellkeep.undo.changes.repository import NOT_PUSHES
from shellkeep.undo.changes.steps import PathState, leaves
from shellkeep.undo.changes.undoing import Reversal

_MOST_LISTED = 200
_CONFLICTS_PREVIEWED = 30


@dataclass(kw_only=True, eq=False)
class UndoChange(Slow[UndoResult]):
    """It cannot be stopped: half an undo is worse than either end."""

    change: Change
    path: str | None
    _reversal: Reversal = field(init=False)
    _diff: str = field(init=False, default="")

    saves_any_size = True

    @classmethod
    async def of(cls, call: Call, change: Change, path: str | None) -> Self:
        route = await stored_route(call.core.hosts, change.route)
        if not change.sandboxed:
            route.host.refuse_if_sandboxed("undoing a change that was made outside it")
        rules = route.host.rules.by_default("changes")
        return cls(change=change, path=path, route=route, rules=rules, in_person=call.caller.is_person)

    @property
    def shown(self) -> str:
        return f"undo {self.change.id}{f' of {self.path}' if self.path else ''}"

    @property
    def identity(self) -> object:
        reversal = self._reversal
        files = [(fix.path, fix.now and fix.now._replace(links=0, changed=""), fix.merged) for fix in reversal.fixes]
        return files, [each.doing for each in reversal.repositories]

    @property
    def blocks(self) -> Mapping[str, str | None]:
        left = _explained(self._reversal.conflicts)
        left[_CONFLICTS_PREVIEWED:] = (
            [f"and {len(left) - _CONFLICTS_PREVIEWED} more"] if left[_CONFLICTS_PREVIEWED:] else []
        )
        return {"Takes back": self.change.command, "Diff": self._diff, "Left alone": "\n".join(left)}

    @property
    def workspace_root(self) -> str | None:
        return self.change.workspace

    @property
    def shows_keys_only(self) -> bool:
        return self.change.keys_only

    @property
    def applied_with(self) -> str | None:
        return self.change.applied_with

    @property
    def without_copies(self) -> str:
        return "An undo destroys nothing that it has not saved, so nothing was undone. Mend that, or undo one path."

    def footprint(self, verdict: Verdict) -> Footprint:
        return Footprint(self._reversal.touches, (), tuple(each.doing.top for each in self._reversal.repositories), ())

    async def judge(self, call: Call) -> Judgement:
        part = Part(self.shown, Risk.CHANGE, "puts back what that change altered", exact=True)
        if isinstance(decide_on(self, unseen := Judgement(Verdict((part,)))), Refuse):
            return unseen
        contents = await load_contents(call, self.place, self.change, self.path)
        self._reversal = await Reversal.plan(contents)
        withheld = await what_to_withhold(call, self.route, contents)
        self._diff = await undo_diff(self._reversal, self.redactor.spans, withheld)
        moving = {fix.moved_from for fix in self._reversal.fixes}
        if any(fix.wanted is None and fix.path not in moving for fix in self._reversal.fixes):
            part = replace(part, risk=Risk.DESTRUCTIVE, reason=f"{part.reason}, and deletes what it made")
        return Judgement(Verdict((part,)), notes=beyond_undo(self.change))

    async def effects(self, call: Call, verdict: Verdict) -> list[str]:
        idle = (
            [] if self._reversal.fixes or self._reversal.repositories else ["Nothing can be, or needs to be, put back."]
        )
        return [*idle, *beyond_undo(self.change)]

    def meanwhile(self) -> UndoResult:
        return UndoResult(**self.execution.still_going)

    async def run(self, permit: Permit) -> UndoResult:
        assert permit.recording
        back, conflicts = await self._reversal.apply(await ChangeRecord.at(self.place.machine, permit.recording.id))
        permit.call.record.diff(self._diff)
        if conflicts and self.change.late and self.change.checkpoint:
            permit.receipt.notes.append(f"Checkpoint {self.change.checkpoint} has the whole workspace from before it.")
        return report(permit.call, back, conflicts)


def beyond_undo(change: Change) -> list[str]:
    """What the change did that stays as it is."""
    notes = [NOT_PUSHES] if change.pushed else []
    if change.applied_with:
        notes.append(
            "An undo does not run apply, so a service may still have the file as it was before the undo. "
            f"It was applied with `{change.applied_with}`."
        )
    return notes


def report(call: Call, back: list[str], conflicts: Mapping[str, str]) -> UndoResult:
    restored, named, note = leaves(back), leaves(conflicts), None
    if not (restored or named):
        note = "All is already as it was before that change."
    elif max(len(restored), len(named)) > _MOST_LISTED:
        note = f"Not all are listed: {len(restored):,} paths are restored, and {len(named):,} are conflicts."
    return UndoResult(
        restored=[*map(call.redact, restored[:_MOST_LISTED])],
        conflicts=[*map(call.redact, named[:_MOST_LISTED])],
        reasons=[call.redact(conflicts[path]) for path in named[:_MOST_LISTED]] or None,
        note=note,
    )


async def load_contents(call: Call, place: Place, change: Change, path: str | None) -> Contents:
    contents = await Contents.load(place.machine, call.core.history, change)
    if path is None:
        return contents
    for meaning in change.meanings(path, place.facts.home):
        if (part := contents.below(meaning)).steps or part.repositories:
            return part
    raise InvalidRequest(f"Change {change.id} did not alter {path}. Give one of the paths that change_list shows.")


async def what_to_withhold(call: Call, route: Route, contents: Contents) -> Withheld:
    """A diff needs no yes, so of root's changes it shows only what the login user could have read."""
    closed: set[str] | None = None
    if route.as_root:
        plain = await (await stored_route(call.core.hosts, route.stored | {"as_root": False, "user": None})).reach()
        if plain.facts.user != "root":
            above = {
                folder
                for each in {parent(step.path) for step in contents.steps}
                for folder in folders_above(f"{each}/")
            }
            sides = [(step.path, state) for step in contents.steps for state in (step.before, step.after) if state]
            sides += (await contents.record.look(above)).items()
            closed = {path for path, state in sides if not state.mode & (0o001 if state.is_folder else 0o004)}

    def why(path: str, state: PathState) -> str | None:
        if closed is not None and not (state.mode & 0o004 and closed.isdisjoint((path, *folders_above(path)))):
            return "not everyone may read it"
        credentials = route.host.credentials
        if held := credentials.why(path):
            return KEYS_ONLY if credentials.may_create(path) else f"it is {held}"
        if contents.change.keys_only:
            return KEYS_ONLY
        return None

    return why


def _explained(conflicts: Mapping[str, str]) -> list[str]:
    return [f"{to_text(path)} ({conflicts[path]})" for path in leaves(conflicts)]
