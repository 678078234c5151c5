"""The labelled commands and the rules' own examples. They are classified, never run."""

from pathlib import Path

import pytest

from shellkeep.gate.analysis.invocation import handlers
from shellkeep.gate.classify import classify
from shellkeep.gate.rules import table
from shellkeep.gate.user_rules import examples

CASES = Path(__file__).parents[1] / "cases"
ENTRIES = [entry for file in table.built_in() for entry in file.entries()]
LOOSE = {"asks": ("change", "destructive", "blocked"), "calm": ("read", "change")}


def check(cases):
    verdicts = ((label, command, classify(command)) for label, command in cases)
    wrong = [
        f"{command!r} is {verdict.risk}, not {label}: {verdict.reasons}"
        for label, command, verdict in verdicts
        if verdict.risk not in LOOSE.get(label, [label])
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.glob("risk*.tsv")))
def test_labelled_commands_get_their_risk(name):
    lines = [line for line in (CASES / name).read_text().splitlines() if line and not line.startswith("#")]
    check(line.replace("⏎", "\n").split("\t", 1) for line in lines)


def test_every_rule_has_examples_that_hold():
    assert [entry.header for entry in ENTRIES if not entry.same_as and not list(examples(entry))] == []
    check((risk, command) for entry in ENTRIES for _, risk, command in examples(entry))


def test_every_rule_is_well_formed_and_alone():
    for file in table.built_in():
        file.check()
    programs = {program for entry in ENTRIES for command in entry.commands for program in command[0].split("|")}
    pending = [table.rule_book().find(program) for program in programs]
    for rule in pending:
        pending += rule.children.values()
        assert all(map(callable, handlers(rule)))
    assert sorted(rule.name for rule in pending if len(rule.entries) > 1) == []
