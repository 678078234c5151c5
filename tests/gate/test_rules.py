"""The labelled commands and the rules' own examples. They are classified, never run."""

import re
from pathlib import Path

import pytest

from shellkeep.gate.analysis.invocation import handlers
from shellkeep.gate.classify import classify
from shellkeep.gate.rules.table import Details, headers, rule_for
from shellkeep.gate.verdict import Risk, Use

CASES = Path(__file__).parents[1] / "cases"
RULES = [rule for rule in headers() if rule[1] != "same"]


def check(cases):
    verdicts = ((label, command, classify(command)) for label, command in cases)
    wrong = [f"{command!r} is {v.risk}, not {label}: {v.reasons}" for label, command, v in verdicts if v.risk != label]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.glob("risk*.tsv")))
def test_labelled_commands_get_their_risk(name):
    lines = [line for line in (CASES / name).read_text().splitlines() if line and not line.startswith("#")]
    check(line.replace("⏎", "\n").split("\t", 1) for line in lines)


def test_every_rule_has_examples_that_hold():
    cases = []
    for commands, risk, _, body in RULES:
        examples = Details(body, {}).examples
        assert examples, commands
        for example in examples:
            labelled = re.match(f"({'|'.join(Risk)}): (.*)", example)
            cases.append(labelled.groups() if labelled else (risk, example))
    check(cases)


def test_every_rule_is_well_formed():
    roles = {*Use, "", "?", "text", "none", "code", "program", "folder", "variable"}
    pending = [
        rule_for(program)
        for commands, *_ in headers()
        for command in commands.split(", ")
        for program in command.split()[0].split("|")
    ]
    for rule in (pending := list(dict.fromkeys(pending))):
        pending += rule.children.values()
        assert {*rule.details.flags.values(), *rule.details.operands} <= roles, rule.name
        assert rule.outcome.reason
        assert all(map(callable, handlers(rule)))


def test_no_line_of_a_rule_file_is_skipped():
    folder = Path(rule_for.__code__.co_filename).parent
    lines = [line for path in folder.glob("*.rules") for line in path.read_text().splitlines()]
    assert sum(1 + body.count("\n") for *_, body in headers()) == sum(bool(re.match("[^#]", line)) for line in lines)
