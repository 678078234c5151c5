"""What a command's git parts can reach in their repositories. Pure."""

import re
from collections.abc import Iterator
from typing import Literal

from shellkeep.gate.footprint import Footprint
from shellkeep.gate.verdict import Effect, How, Part, Risk, Verdict

Reach = Literal["refs", "state", "files", "exposed", "ignored"]
"""Each adds to the last: refs and index; settings and an unfinished rebase or merge; the work tree; ignored files, if
the ignore rules have uncommitted edits; ignored files in any case."""

_MOST_REVISIONS = 8
_MAY_HOLD_RULES = re.compile("(?i)git|ignore|exclude")
_DISCARDS_EDITS = re.compile(r"git (?:reset(?: --hard| -q| HEAD)+|stash(?: -q)?|(?:checkout|restore)(?: --)? \.)")
_NEW_BRANCH = re.compile(r"git (?:checkout -q?b|switch -q?c) [\w./-]+")
_LEAVE_FILES = ("add", "branch", "commit", "config", "fetch", "gc", "notes", "push", "remote", "tag", "update-ref")
# With their options that run a program, or reach into other repositories.
_LOCAL = {
    **dict.fromkeys(("add", "branch", "clean", "commit", "mv", "rm", "stash", "tag"), ""),
    **dict.fromkeys(("checkout", "reset", "restore", "switch"), "--rec"),
    **dict.fromkeys(("cherry-pick", "merge", "revert"), "-s --str"),
    "rebase": "-s --str -x --ex -i --in --ed",
}


def reach_of(verdict: Verdict) -> Reach:
    effects = [part.effect for part in verdict.parts if part.effect and part.risk is not Risk.READ]
    git = [each for each in effects if each.kind.startswith("git")]
    if any(map(_takes_ignored, git)):
        return "ignored"
    changing = [part for part in verdict.parts if part.risk is not Risk.READ and not _leaves_rules(part)]
    if _may_expose_ignored(changing * (1 if verdict.ordered else 2)):
        only_by_edits = verdict.ordered and _is(_DISCARDS_EDITS, changing[0]) and not _may_expose_ignored(changing[1:])
        return "exposed" if only_by_edits else "ignored"
    return "refs" if not git else "state" if all(_subcommand(each) in _LEAVE_FILES for each in git) else "files"


def _may_expose_ignored(changing: list[Part]) -> bool:
    """The save goes by the ignore rules and index of the start, which one part can change for the next."""
    rules_changed = staged = False
    for effect in (part.effect for part in changing):
        subcommand = _subcommand(effect) if effect else ""
        if effect and subcommand == "add":
            staged |= rules_changed or _may_have(effect, "-f", "--f")
        elif subcommand == "config" or subcommand not in _LEAVE_FILES:
            sweeps = subcommand == "clean" or (effect and subcommand == "stash" and _may_have(effect, "-u", "--in"))
            commits = effect and _has_option(effect, "--continue")
            if (staged and not commits) or (rules_changed and sweeps):
                return True
            rules_changed = True
    return False


def _leaves_rules(part: Part) -> bool:
    """It writes or deletes by name, and no ignore rules but those that go with the folder that they are for."""
    if _is(_NEW_BRANCH, part):
        return True
    return part.exact and not any(
        touch.sources or touch.how is How.MOVED or touch.glob or touch.find or _MAY_HOLD_RULES.search(touch.path)
        for touch in part.touches
    )


def _is(command: re.Pattern[str], part: Part) -> bool:
    return _is_local(part) and bool(command.fullmatch(" ".join(part.words)))


def revisions_in(verdict: Verdict) -> list[str]:
    """The words that may name a commit whose files git is to write."""
    effects = (part.effect for part in verdict.parts if part.effect and part.effect.kind.startswith("git "))
    moving = (each for each in effects if _subcommand(each) not in _LEAVE_FILES)
    words = (word.partition("=")[2] if word[:1] == "-" else word for each in moving for word in each.arguments or ())
    return [word for word in dict.fromkeys(words) if word and word[0] != "-"][:_MOST_REVISIONS]


def removals_in(verdict: Verdict) -> Iterator[tuple[str, ...]]:
    """For each `git rm` that deletes files, a folder in which it may run, and its patterns, if they are known."""
    for part in verdict.parts:
        if (effect := part.effect) and effect.kind == "git rm" and part.risk is not Risk.READ and not part.away:
            words = effect.arguments or ()
            end = words.index("--") if "--" in words else len(words)
            patterns = [*(word for word in words[:end] if word[:1] != "-"), *words[end + 1 :]]
            if "--cached" not in words[:end]:
                yield from ((folder or ".", *patterns) for folder in effect.folders)


def without_git_paths(verdict: Verdict, footprint: Footprint) -> Footprint:
    """The paths that these commands name are patterns for git, and are saved with their repository."""
    own = {touch for part in verdict.parts if _names_patterns(part) for touch in part.touches}
    if own:
        own -= {touch for part in verdict.parts if not _names_patterns(part) for touch in part.touches}
    return footprint._replace(touches=tuple(touch for touch in footprint.touches if touch not in own))


def only_local_git(verdict: Verdict, footprint: Footprint) -> bool:
    """Whether each gap is a git command that changes nothing but its repository's refs, index, stash and files."""
    local = {part.text for part in verdict.parts if _is_local(part)}
    local -= {part.text for part in verdict.parts if not (_is_local(part) or part.risk is Risk.READ)}
    return not verdict.estimated and all(gap.text in local for gap in footprint.gaps)


def _names_patterns(part: Part) -> bool:
    """`git mv` takes plain paths, and moves or replaces whatever is there, ignored or not."""
    return bool(part.effect and _subcommand(part.effect) != "mv") and _is_local(part)


def _is_local(part: Part) -> bool:
    effect = part.effect
    if not effect or effect.arguments is None or not effect.folders or not part.plain or part.away or part.hidden:
        return False
    subcommand, words = _subcommand(effect), part.words[1:]
    if subcommand not in _LOCAL or subcommand not in (words[2:3] if words[:1] == ("-C",) else words[:1]):
        return False  # git's own options can set programs to run
    others = _LOCAL[subcommand].split()
    return not _takes_ignored(effect) and not any(_has_option(effect, option) for option in others)


def _takes_ignored(effect: Effect) -> bool:
    options = {"clean": ("-x", "-X", "-e", "--ex"), "stash": ("-a", "--a")}.get(_subcommand(effect), ())
    return bool(options) and _may_have(effect, *options)


def _may_have(effect: Effect, *options: str) -> bool:
    return effect.arguments is None or any(_has_option(effect, option) for option in options)


def _has_option(effect: Effect, option: str) -> bool:
    """git takes any start of a long option that leaves no choice."""
    words = [word for word in effect.arguments or () if word.startswith("-")]
    if option.startswith("--"):
        return any(word.startswith(option) for word in words)
    return any(option[1] in word for word in words if not word.startswith("--"))


def _subcommand(effect: Effect) -> str:
    return effect.kind.removeprefix("git ").partition(" ")[0]


def steers_git(path: str) -> bool:
    """Whether writing it can make git run programs. undo/changes/save.sh looks for the same below a folder."""
    return bool(re.search(r"(?is)(^|/)\.git/*$|(^|/)\.git/(.*/)?(hooks|config[^/]*|commondir)(/|$)", path))
