"""Checks rule files against their own examples."""

import re
from collections.abc import Iterator

from shellkeep.gate.classify import Context, classify
from shellkeep.gate.rules.format import Details, RuleText
from shellkeep.gate.rules.table import rule_book
from shellkeep.gate.verdict import Risk


def examples(entry: RuleText) -> Iterator[tuple[int, Risk, str]]:
    """The line, risk and command of each."""
    for number, example in [] if entry.same_as else Details([entry], {}).examples:
        labelled = re.match(f"({'|'.join(Risk)}): +(.*)", example)
        yield (number, Risk(labelled[1]), labelled[2]) if labelled else (number, entry.rating.risk, example)


def check_rules(paths: tuple[str, ...]) -> None:
    """Raises SettingsError, with the file and line, for the first mistake in the user's files."""
    book = rule_book(paths)
    for entry in (entry for file in book.own for entry in file.entries()):
        if entry.same_as:
            book.find(entry.commands[0][0].partition("|")[0])
        for number, risk, command in examples(entry):
            verdict = classify(command, Context(rules=paths))
            if verdict.risk is not risk:
                advice = f"The example is {verdict.risk}, not {risk}: {'; '.join(verdict.reasons)}. Fix it or its rule"
                raise entry.mistake(number, advice)
