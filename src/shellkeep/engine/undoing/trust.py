"""`trust_undo`: what can wholly be taken back, inside a workspace or the stacks folder, needs no question."""

import posixpath

from shellkeep.engine.undoing.cover import Cover
from shellkeep.engine.undoing.recording import Recording
from shellkeep.gate.git_work import only_local_git, steers_git
from shellkeep.gate.policy import Allow
from shellkeep.gate.verdict import Risk
from shellkeep.paths import is_within


def may_be_trusted(recording: Recording) -> bool:
    """What can be told with no look at the target."""
    action, verdict = recording.action, recording.verdict
    return (
        action.route.host.trusts_undo
        and recording.bound not in (None, "/")
        and verdict.risk is not Risk.READ
        and not (action.as_root or action.in_person or verdict.wipes or action.brings_git_settings)
        and (not recording.footprint.gaps or _is_everyday_git(recording))
    )


def needs_no_yes(cover: Cover) -> Allow | None:
    """The one decision, for a call that would otherwise ask. Refusals have come before it."""
    recording = cover.recording
    if not may_be_trusted(recording) or not cover.all_saved or cover.saving.guarded:
        return None
    named = [touch.path for touch in recording.footprint.touches]
    real = named if recording.action.saves_itself else cover.saving.roots
    repositories = cover.saving.repositories
    if recording.footprint.repositories and not repositories:
        return None
    # Inside .git, any tree could hold a submodule's hooks.
    below_it = "/hooks" if any(touch.may_link for touch in recording.footprint.touches) else ""
    if any(steers_git(path) or steers_git(path + below_it) for path in (*named, *cover.saving.roots)):
        return None
    below = [*real, *(f"{top}/.git" for top in repositories)]
    return Allow("trust_undo") if all(_is_in_bounds(recording, path) for path in below) else None


def _is_everyday_git(recording: Recording) -> bool:
    """Its hooks keep git from being `full`. The `workspace` setting accepts that, as it does for a commit."""
    is_for_coding = recording.call.core.settings.default_workspace and recording.workspace
    return bool(is_for_coding) and only_local_git(recording.verdict, recording.footprint)


def _is_in_bounds(recording: Recording, path: str) -> bool:
    route, facts, bound = recording.action.route, recording.action.place.facts, recording.bound
    assert bound
    # On this machine, the login folder is only where the server was started.
    is_own = route.host.is_local and not route.container
    homes = [posixpath.normpath(each) for each in (facts.home, "" if is_own else facts.login_folder) if each]
    in_home = any(is_within(home, bound) and (is_within(path, home) or is_within(home, path)) for home in homes)
    return is_within(path, bound) and path != bound and not in_home
