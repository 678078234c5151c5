import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from shellkeep.audit.log import AuditLog
from shellkeep.requests.tickets import VALID_SECS, State, Tickets
from tests.support.agent import audit_events

FIRST_RELEASES_PREVIEW = (
    "Risk: destructive\nHost: web (10.0.0.1:22)\nUser: root\nCommand:\n    cd /srv\n    rm a\nWhy: rm"
)


@pytest.fixture
def audit(tmp_path):
    log = AuditLog(tmp_path / "audit", max_bytes=1 << 24)
    yield log
    log.close()


@pytest.fixture
def tickets(tmp_path, audit):
    return Tickets(tmp_path, audit, lasting=True)


def add(tickets, key="key"):
    return tickets.add(key, "subject", host="web", command="rm a", risk="destructive", preview="rm a")


def later(monkeypatch, secs):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + secs)


def test_of_many_answers_at_once_one_counts(tmp_path):
    tickets = Tickets(tmp_path, AuditLog(tmp_path, max_bytes=1, enabled=False), lasting=True)
    answers, start = [State.APPROVED, State.DECLINED, State.USED] * 3, Barrier(9)

    def answer(ticket, state):
        start.wait()
        return tickets.move(ticket, state, "page")

    with ThreadPoolExecutor(len(answers)) as pool:
        for number in range(30):
            ticket = add(tickets, f"key{number}")
            (won,) = filter(None, pool.map(answer, [ticket] * len(answers), answers))
            assert tickets.reread(ticket).state is won.state


def test_an_answer_to_an_earlier_preview_does_not_count(tickets):
    shown = add(tickets)
    renewed = tickets.renew(shown, "rm a, which is now 3,000 files")
    assert (renewed.id, tickets.move(shown, State.APPROVED, "page")) == (shown.id, None)
    assert tickets.move(renewed, State.APPROVED, "page")


def test_expiry_is_logged_once_and_a_repeat_puts_it_off(tickets, tmp_path, monkeypatch):
    ticket = add(tickets)
    later(monkeypatch, VALID_SECS - 5)
    tickets.renew(ticket, ticket.preview)
    later(monkeypatch, 10)
    assert [each.age_secs > VALID_SECS for each in tickets.waiting()] == [True]
    later(monkeypatch, VALID_SECS)
    assert (tickets.waiting(), tickets.find("key"), tickets.get(ticket.id).state) == ([], None, State.EXPIRED)
    assert [event["state"] for event in audit_events(tmp_path)] == ["expired"]


def test_a_line_cut_short_or_a_damaged_file_loses_no_other(tickets, tmp_path):
    ticket = add(tickets)
    with open(tmp_path / "approvals" / ticket.file, "ab") as file:
        file.write(b'\n{"to": "appro')
    for name, content in [("a.open", b"\xff"), ("b.open", b"[]"), ("c.waiting", b'{"version": 99}')]:
        (tmp_path / "approvals" / name).write_bytes(content)
    assert tickets.waiting() == [ticket]
    assert tickets.move(ticket, State.DECLINED, "terminal", "ann", "no").reason == "no"


def test_a_flood_of_requests_is_bounded(tickets, tmp_path, monkeypatch):
    monkeypatch.setattr("shellkeep.requests.tickets._MOST_FILES", 20)
    last = [add(tickets, f"key{number}") for number in range(50)][-1]
    assert len(os.listdir(tmp_path / "approvals")) <= 20
    assert last in tickets.waiting()


def test_a_server_of_the_first_release_gets_its_yes(tickets, tmp_path):
    (folder := tmp_path / "approvals").mkdir()
    stored = {"version": 1, "ticket": "0a1b2c3d", "preview": FIRST_RELEASES_PREVIEW, "created": time.time()}
    (folder / "key.waiting").write_text(json.dumps(stored))
    (ticket,) = tickets.waiting()
    assert (ticket.id, ticket.host, ticket.risk, ticket.command) == ("0a1b2c3d", "web", "destructive", "cd /srv\nrm a")
    assert tickets.move(tickets.get(ticket.id), State.APPROVED, "terminal")
    assert json.loads((folder / "key.approved").read_text()) == stored
    approved = tickets.find("key")
    assert [bool(tickets.move(approved, State.USED)) for _ in range(2)] == [True, False]
