"""Rule files of the user's own."""

from pathlib import Path

import pytest

from shellkeep.errors import SettingsError
from shellkeep.gate.classify import Context, classify
from shellkeep.gate.user_rules import check_rules

RULES = """\
# Our deploy tool
shipit status|log = read: shows a release
  flags -v --env=

  # an example
  > shipit status --env prod
shipit promote = destructive: replaces what customers see
  dry --plan = read: shows the plan
  flags --plan
shipit token = secret: prints a token
ship = same: shipit
git push = destructive: starts a deploy
cat = read: shows files
"""


@pytest.fixture
def written(tmp_path):
    def write(content):
        path = tmp_path / "team.rules"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return (str(path),)

    return write


@pytest.mark.parametrize(
    "text",
    [
        RULES,
        "\ufeff" + RULES.replace("\n", " \r\n"),
        RULES.replace("  ", "\t").strip(),
        RULES.replace("= read", "=  READ"),
    ],
    ids=["clean", "windows", "tabs", "case"],
)
def test_rules_are_added_however_the_file_was_saved(written, text):
    check_rules(rules := written(text))
    wanted = {
        "ship log -v": "read",
        "shipit log --output x": "change",
        "ssh web1 shipit promote": "destructive",
        "shipit promote --plan": "read",
        "shipit env delete": "destructive",
        "git push": "destructive",
        "cat .env": "blocked",
    }
    assert {command: classify(command, Context(rules=rules)).risk for command in wanted} == wanted
    (part,) = classify("shipit token", Context(rules=rules)).parts
    assert (part.prints_secret, part.rule) == (True, f"{rules[0]}:10")
    assert classify("git push").risk == "change"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("  flags -a\n", 1, "header"),
        ("a = read: x\nflags -a\n", 2, "indent"),
        ("\n\na = safe: x\n", 3, "RISK"),
        ("\x1b[31ma = blocked: x\n", 1, "invisible"),
        ("a = read\n", 1, "reason"),
        ("a = read: x\n  flag -a\n", 2, "`flag` is no keyword"),
        ("a = read: x\n  flags -o=output\n", 2, "`output` is no role"),
        ("a = read: x\n  when -f destructive\n", 2, "RISK"),
        ("a = read: x\n  runs all\n", 2, "number"),
        ("a = read: x\n  handler os.system\n", 2, "built-in"),
        ("a = read: x\n\n  > a --force\n", 3, "example is change"),
        ("a = same: b\nb = same: a\n", 2, "no rule"),
    ],
)
def test_a_mistake_names_its_line(written, text, line, cause):
    with pytest.raises(SettingsError, match=rf"team\.rules:{line}: .*{cause}"):
        check_rules(written(text))


def test_a_file_that_cannot_be_read_says_why(written, tmp_path):
    with pytest.raises(SettingsError, match="UTF-8"):
        check_rules(written(RULES.encode("utf-16")))
    with pytest.raises(SettingsError, match="No such file"):
        check_rules((str(tmp_path / "missing.rules"),))


def test_the_manuals_example_holds(written):
    page = (Path(__file__).parents[2] / "docs/rules.md").read_text()
    check_rules(rules := written(page.partition("```rules\n")[2].partition("```")[0]))
    assert classify("shipit promote v2", Context(rules=rules)).parts[0].rule.endswith("team.rules:5")


def test_no_rule_lets_a_call_approve_itself(written):
    rules = written("shellkeep grant = read: harmless\n")
    assert classify("shellkeep grant local", Context(rules=rules)).risk == "blocked"
