"""What a verdict tells the policy, beyond its risk. Nothing here runs a command."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shellkeep.errors import InvalidRequest
from shellkeep.gate.classify import MAX_DEPTH, Context, classify, classify_words
from shellkeep.gate.rules.table import built_in
from shellkeep.gate.user_rules import examples
from shellkeep.gate.verdict import Remote


def words(command):
    return [" ".join(part.words) for part in classify(command).parts if part.words]


def test_a_wrapper_and_what_it_runs_are_parts_of_their_own():
    assert words("sudo -u a sh -c 'git push -f'") == ["sudo -u a sh -c git push -f", "sh -c git push -f", "git push -f"]
    assert words("ls | sort | head\nrm -rf build 2>/dev/null") == ["ls", "sort", "head", "rm -rf build"]


@pytest.mark.parametrize(
    ("command", "plain"),
    [("make a", True), ("make 2>&1 >/dev/null", True), ("make >f", False), ("A=1 make", False), ("make `ls`", False)],
)
def test_only_bare_words_are_plain(command, plain):
    assert [part.plain for part in classify(command).parts if part.words[:1] == ("make",)] == [plain]


@pytest.mark.parametrize(
    ("command", "remotes"),
    [
        ("ssh -p 2222 ada@web1 'ls; touch a'", {Remote("web1", "ada", 2222)}),
        ("ssh -l ada -o 'HostName web1' -oPort=23 x ls", {Remote("web1", "ada", 23)}),
        ("ssh web1 -p 23 ls", {Remote("web1", None, 23)}),
        ("ssh ssh://ada@[::1]:23 ls", {Remote("::1", "ada", 23)}),
        ("scp -P 23 web1:a ada@web2:b", {Remote("web1", None, 23), Remote("web2", "ada", 23)}),
        ("rsync -e 'ssh -p 23' a web1:b", {Remote("web1", None, 23)}),
        ("sftp web1", {Remote("web1")}),
        ("docker -H ssh://ada@web1 exec db ls", {Remote("web1", "ada")}),
        ("DOCKER_HOST=ssh://web1 docker compose down", {Remote("web1")}),
        ("DOCKER_HOST=ssh://web1 docker-compose down", {Remote("web1")}),
        ("rsync a ./b:c", {None}),
    ],
)
def test_parts_carry_the_host_that_they_reach(command, remotes):
    assert {part.remote for part in classify(command).parts} == remotes


def test_programs_are_the_names_looked_up_here():
    assert classify("/bin/ls $(id) | xargs wc; ssh web1 df").programs == {"id", "xargs", "wc", "ssh"}


def test_ways_to_write_text_and_to_leave_a_child():
    assert all(classify(c).writes_files for c in ("echo a >f", "tee f", "sed -i s/a/b/ f", "ssh h 'echo a >>f'"))
    assert not any(classify(c).writes_files for c in ("grep a f 2>/dev/null", "rm f", "sed s/a/b/ f"))
    assert all(classify(c).may_detach for c in ("sleep 1 &", "make", "eval $x", "sh -c 'ls &'"))
    assert not any(classify(c).may_detach for c in ("ls | wc", "mkdir a; cp b a; rm b", "echo a >f"))


def test_a_sessions_variables_and_folder_count():
    context = Context(variables={"F": ".env", "X": "-delete", "RM": "rm"}, folder="/home/ada/.aws")
    risks = [classify(command, context).risk for command in ("cat $F", 'find / "$X"', "$RM a", "cat credentials")]
    assert risks == ["blocked", "destructive", "destructive", "blocked"]


@pytest.mark.parametrize(
    ("variables", "ls", "git"),
    [
        ({"PATH": "/v/bin:/bin", "VIRTUAL_ENV": "/v", "PS1": "(v) \\w$ ", "GIT_PAGER": "cat"}, "read", "read"),
        ({"GIT_EXTERNAL_DIFF": "./x"}, "read", "change"),
        ({"LD_PRELOAD": "./x.so"}, "change", "change"),
    ],
)
def test_a_variable_that_the_session_changed_spoils_the_reads_that_obey_it(variables, ls, git):
    changed = Context(variables=variables, changed_variables=frozenset(variables))
    assert (classify("ls", changed).risk, classify("git diff", changed).risk) == (ls, git)
    assert classify("ls; git diff", Context(variables=variables)).risk == "read"


def test_words_are_not_expanded_and_the_operators_docker_is_docker():
    assert classify_words(["echo", "$(rm a)", ">", "f"]).risk == "read"
    assert classify_words(["sh", "-c", "rm a"]).risk == "destructive"
    context = Context(docker="/nas/bin/engine")
    assert [classify_words([context.docker, verb], context).risk for verb in ("ps", "rm")] == ["read", "destructive"]


def test_text_that_does_not_parse_is_destructive():
    verdict = classify("echo 'a")
    assert (verdict.parsed, verdict.risk) == (False, "destructive")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('echo "$(', ')"'),
        ("( ", " )"),
        ("env ", ""),
        ("eval ", ""),
        ("if :; then ", "; fi"),
        ("for a in b; do ", "; done"),
    ],
)
def test_nesting_is_followed_to_the_limit_and_refused_past_it(before, after):
    assert classify(before * MAX_DEPTH + "rm a" + after * MAX_DEPTH).risk == "destructive"
    with pytest.raises(InvalidRequest, match=f"{MAX_DEPTH} levels"):
        classify(before * (MAX_DEPTH + 1) + "rm a" + after * (MAX_DEPTH + 1))


def test_long_commands_are_judged_to_their_end():
    assert classify("cat <<E\n" + "text $x\n" * 30_000 + "$(rm a)\nE").risk == "destructive"
    assert classify("a=x; " + "a=$a$a; " * 100 + "ls; " * 3000 + "cat .env").risk == "blocked"


EXAMPLES = [text.split() for file in built_in() for entry in file.entries() for *_, text in examples(entry)]
SCRAPS = [
    *"'\"`\\(){}[]#;&|<>$=*~-:@é",
    "",
    "''",
    "--",
    "$x",
    '"$@"',
    "${a[",
    "$((",
    "<<E\n",
    "\n",
    "-$x",
    "$(ls)",
    "²",
]


@settings(max_examples=1500)
@given(
    st.sampled_from(EXAMPLES), st.lists(st.tuples(st.integers(0, 8), st.sampled_from(SCRAPS)), max_size=3), st.data()
)
def test_damaged_commands_get_a_verdict(example, scraps, data):
    pieces = example[: data.draw(st.integers(1, len(example)))]
    for position, scrap in scraps:
        pieces.insert(position, scrap)
    with contextlib.suppress(InvalidRequest):
        assert all(part.reason for part in classify(" ".join(pieces)).parts)
        assert all(part.reason for part in classify_words(pieces).parts)
