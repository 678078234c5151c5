"""The text that a person reads before saying yes."""

from collections.abc import Callable, Iterable, Mapping

from shellkeep.gate.verdict import Risk, Verdict
from shellkeep.quoting import visible

_MOST_CHARACTERS = 5000
_MOST_PARTS = 12
_LINE_CHARACTERS = 300


def preview(
    verdict: Verdict,
    where: Mapping[str, str | None],
    blocks: Mapping[str, str | None],
    remarks: Iterable[str],
    redact: Callable[[str], str],
) -> str:
    """`where` gives one-line facts, such as the host. `blocks` are quoted whole, such as the command or a diff."""

    def line(text: str) -> str:
        shown = visible(redact(text))
        return shown if len(shown) <= _LINE_CHARACTERS else shown[:_LINE_CHARACTERS] + "..."

    lines = [f"Risk: {verdict.risk}"]
    lines += [f"{name}: {line(value)}" for name, value in where.items() if value]
    lines += [_block(name, visible(redact(text), keep="\n")) for name, text in blocks.items() if text]
    risky = sorted((part for part in verdict.parts if part.risk is not Risk.READ), key=lambda part: -part.risk.rank)
    reasons = list(dict.fromkeys(f"{line(part.text)}: {line(part.reason)}" for part in risky[: _MOST_PARTS * 20]))
    lines += [f"Why: {reason}" for reason in reasons[:_MOST_PARTS]]
    if len(reasons) > _MOST_PARTS:
        lines.append("Why: and more parts that are not reads")
    return "\n".join(lines + [line(remark) for remark in remarks])


def _block(name: str, text: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        half = _MOST_CHARACTERS // 2
        text = f"{text[:half]}\n[... {len(text) - 2 * half:,} characters NOT SHOWN ...]\n{text[-half:]}"
    if "\n" not in text:
        return f"{name}: {text}"
    # Indented, no line of it can pass for one of ours.
    return f"{name}:\n" + "\n".join(f"    {row}" for row in text.removesuffix("\n").split("\n"))
