"""Every program that a real shell runs is one that the classifier listed. The programs only log their own names."""

import random
import re
import subprocess

import pytest

from shellkeep.gate.classify import classify
from tests.support.fixtures import need

SCRIPTS = 400
MARKERS = 60
# C is a command list, S a simple command, W a word, M the next marker program and D a new delimiter.
GRAMMAR = {
    "C": [
        *("<S>", "<S> | <S>", "<C>; <C>", "<C>\n<C>", "<S> && <C>", "<S> ||\n<C>", "! <S> || <C>", "( <C> )"),
        *("{ <C>; } 2>/dev/null", "if <C>; then <C>; elif <S>; then <S>; else <C>; fi", "while ! <S>; do <C>; done"),
        *("for v in <W> b; do <C>; done", "case <W> in a|<W>) <C>;; (*) <C>;; esac", "f<D>() { <C>; }; f<D>"),
        *("<S> # <M> '\n<C>", "<S> & wait", "v=<W>", "time <S>", "<S> |& <S>", "[[ <W> == <W> || <M> ]]", "((<M>))"),
        *("{ <S> <<E<D>\n' <W> \"\n<M>\nE<D>\n}", "{ <S> <<'E<D>' | <S>\n$(<M>\nE<D>\n}", "a=(<W> <W>)"),
        *("{ <S> <<-E<D>; <S>\n\t`<M>`\\\n\tE<D>x\n\tE<D>\n}", "eval '<M>; <M>'", "v=<M>; $v", "command <M>"),
        *(
            "{ trap '<M>' EXIT; }",
            ": &>/dev/null <M>",
            "function g<D> { <C>; }; g<D>",
            "for ((i=0;i<1;i++)); do <C>; done",
        ),
    ],
    "S": ["<M>", "<M> <W>", "<M> <W> <W>", "v=<W> <M>", "2>/dev/null <M>", "<M> <<< <W>", "\\<M>", "'<M>' \\\n <W>"],
    "W": [
        *("a", "'<M>; $(<M>)'", '"a; <M>"', "$( <C> )", '"$( <C> )"', "`<M>`", '"`<M> \\`<M>\\``"', "<W><W>", "a#b"),
        *("${u:-<W>}", '"${u:-<W>}"', "${PWD#<W>}", '"${PWD%<W>}"', "${PWD/a/<W>}", "$((1 + $(<M>)0))", "<( <C> )"),
        *("\\;", "\\'", '"\\""', "$'\\''", "$(( <M> ) )", "{a,b}", "\"'$(<M>)'\"", "${#PWD}", "$[1$(<M>)]", "done"),
    ],
}
SIMPLEST = {"C": "<M>", "S": "<M>", "W": "a"}
NOISE = [*"'\"`\\(){}#;&|$\n ", "\\\n", "$(", "${"]


def generate(seed):
    chance, numbers = random.Random(seed), iter(range(10**6))

    def expand(kind, depth):
        if kind == "M":
            return f"marker{next(numbers) % MARKERS}"
        form = (chance.choice(GRAMMAR[kind]) if depth else SIMPLEST[kind]).replace("<D>", str(next(numbers)))
        return re.sub("<([CSWM])>", lambda found: expand(found[1], max(depth - 1, 0)), form)

    script = expand("C", 4)
    if seed % 2 and "while" not in script:  # half are damaged, to find text that we accept and read differently
        position = chance.randrange(len(script))
        script = script[:position] + chance.choice(NOISE) + script[position:]
    return script


@pytest.mark.parametrize("shell", [["bash"], ["dash"], ["busybox", "ash"]], ids=" ".join)
def test_no_program_runs_unlisted(shell, tmp_path):
    program = need(shell[0], shell[0])
    (tmp_path / "marker").write_text('#!/bin/sh\necho "${0##*/}" >> "$LOG"\n')
    (tmp_path / "marker").chmod(0o755)
    for number in range(MARKERS):
        (tmp_path / f"marker{number}").symlink_to("marker")
    compared, missed = 0, []
    for seed in range(SCRIPTS):
        script, log = generate(seed), tmp_path / f"log{seed}"
        verdict = classify(script)
        if any(part.hidden for part in verdict.parts):
            continue  # destructive, whatever it runs
        log.touch()
        environment = {"PATH": str(tmp_path), "LOG": str(log)}
        subprocess.run(
            [program, *shell[1:], "-c", script],
            env=environment,
            cwd=tmp_path,
            input=b"",
            capture_output=True,
            timeout=20,
        )
        compared += 1
        if unlisted := set(log.read_text().split()) - verdict.programs:
            missed.append(f"{unlisted} in:\n{script}")
    assert not missed, f"{len(missed)} scripts, such as:\n" + "\n\n".join(sorted(missed, key=len)[:8])
    assert compared > SCRIPTS * 0.55
