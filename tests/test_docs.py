"""The manual's examples run, and its references match the code."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from shellkeep import Budget, Settings, classify
from shellkeep.cli.app import app
from shellkeep.library import TOOLS
from shellkeep.settings import HostSettings
from tests.support import transcripts
from tests.support.agent import environment

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    found = [(page, code) for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)]
    assert found
    return pytest.mark.parametrize("code", [code for _, code in found], ids=[page.name for page, _ in found])


def table(page, after):
    """The cells of the first table below a line."""
    rows = re.search(r"(?:^\|.*\n)+", (ROOT / page).read_text().partition(after)[2], re.M)[0].splitlines()[2:]
    return [[cell.strip() for cell in row.strip("|").split("|")] for row in rows]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


@examples("python")
def test_python_examples_run(code, tmp_path):
    subprocess.run([sys.executable, "-c", code], env=environment(tmp_path), cwd=tmp_path, check=True)


TRANSCRIPTS = [
    pytest.param(*block, id=page.name) for page in PAGES for block in transcripts.BLOCK.findall(page.read_text())
]


@pytest.mark.parametrize(("comments", "transcript"), TRANSCRIPTS)
async def test_transcripts_are_real(comments, transcript, tmp_path, request, client_home):
    sshd = request.getfixturevalue("sshd") if transcripts.needs_hosts(transcript) else None
    await transcripts.Player(tmp_path, comments, sshd).play(transcript)


def test_a_transcript_that_is_not_real_fails(tmp_path):
    with pytest.raises(AssertionError, match="not where it should be"):
        transcripts.Player(tmp_path, "").compare("two\none\n", "one\ntwo\n")


@examples("toml")
def test_settings_examples_load(code, tmp_path):
    (tmp_path / "config.toml").write_text(code)
    assert Settings.load({"SHELLKEEP_CONFIG": str(tmp_path / "config.toml")}) != Settings()


def test_the_budget_example_is_valid():
    Budget.model_validate_json(re.search(r"```json\n(.*?)```", (ROOT / "docs/tools.md").read_text(), re.S)[1]).check()


def test_the_readmes_verdicts_hold():
    for command, risk, _ in table("README.md", "## How it judges"):
        assert classify(command.strip("`")).risk == risk


def test_the_tool_reference_matches():
    documented = {quoted(name)[0]: quoted(arguments) for name, arguments, _ in table("docs/tools.md", "# Tools")}
    assert documented == {
        name: [
            key + "?" * (value.default not in (value.empty, ...)) for key, value in tool.signature.parameters.items()
        ]
        for name, tool in TOOLS.items()
    }
    commands = {
        name for cell, _ in table("docs/tools.md", "## Command line") for name in re.findall(r"keep (\w+)", cell)
    }
    assert commands == {command.callback.__name__ for command in app.registered_commands}


def test_the_settings_reference_matches():
    documented = {quoted(key)[0]: default for key, default, _ in table("docs/settings.md", "## For all hosts")}
    assert documented == {
        key: "unset"
        if field.default is None or field.default_factory
        else f"`{json.dumps(field.default, default=str)}`"
        for key, field in Settings.model_fields.items()
    }
    per_host = [key for keys, _ in table("docs/settings.md", "## For one host") for key in quoted(keys)]
    assert sorted(per_host) == sorted(HostSettings.model_fields)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not os.path.exists(page.parent / link)] == []
