"""What a person is asked. The text that they read is drawn from it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from shellkeep.gate.verdict import Risk, Verdict
from shellkeep.quoting import visible

_MOST_CHARACTERS = 5000
_MOST_PARTS = 12
_LINE_CHARACTERS = 300


@dataclass(frozen=True)
class Request:
    """Every field is masked, bounded and safe to print."""

    host: str
    command: str
    risk: Risk
    where: Mapping[str, str]
    """One-line facts, such as the user."""
    blocks: Mapping[str, str]
    """What is quoted whole, such as the command or a diff."""
    reasons: list[str]
    effects: list[str]
    undo: str | None = None

    @classmethod
    def about(
        cls,
        verdict: Verdict,
        host: str,
        command: str,
        where: Mapping[str, str],
        blocks: Mapping[str, str | None],
        effects: Iterable[str],
        redact: Callable[[str], str],
        undo: str | None = None,
    ) -> Self:
        def line(text: str) -> str:
            shown = visible(redact(text))
            return shown if len(shown) <= _LINE_CHARACTERS else shown[:_LINE_CHARACTERS] + "..."

        def block(text: str) -> str:
            shown, half = visible(redact(text), keep="\n"), _MOST_CHARACTERS // 2
            if len(shown) <= _MOST_CHARACTERS:
                return shown
            return f"{shown[:half]}\n[... {len(shown) - 2 * half:,} characters NOT SHOWN ...]\n{shown[-half:]}"

        risky = sorted((part for part in verdict.parts if part.risk is not Risk.READ), key=lambda part: -part.risk.rank)
        reasons = list(dict.fromkeys(f"{line(part.text)}: {line(part.reason)}" for part in risky[: _MOST_PARTS * 20]))
        if len(reasons) > _MOST_PARTS:
            reasons[_MOST_PARTS:] = ["and more parts that are not reads"]
        facts = {name: line(value) for name, value in where.items() if value}
        quoted = {name: block(text) for name, text in blocks.items() if text}
        return cls(line(host), block(command), verdict.risk, facts, quoted, reasons, [*map(line, effects)], undo)

    @property
    def text(self) -> str:
        entries = [("Risk", self.risk), *self.where.items(), *self.blocks.items(), *(("Why", r) for r in self.reasons)]
        return "\n".join([*(_entry(name, text) for name, text in entries), *self.effects])


def _entry(name: str, text: str) -> str:
    if "\n" not in text:
        return f"{name}: {text}"
    # Indented, no line of it can pass for one of ours.
    return f"{name}:\n" + "\n".join(f"    {row}" for row in text.removesuffix("\n").split("\n"))
