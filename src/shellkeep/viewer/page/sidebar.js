// Hosts, each with its one-shot commands, sessions and jobs. Choosing one narrows the transcript.

import { status } from "./card.js";
import { element, safeText, setChildren } from "./dom.js";
import { isLive } from "./model.js";

const ENDED_SHOWN = 3;
const ENDED_STEP = 50;

export const EVERYTHING = { key: "all", title: "All activity", holds: () => true };

export class Sidebar {
  scope = EVERYTHING;
  #rows = new Map();
  #endedShown = new Map();

  constructor(node, onChoose, onChange) {
    Object.assign(this, { node, onChoose, onChange });
  }

  draw(model) {
    const hosts = new Map();
    const hostOf = (name) =>
      hosts.get(name) ?? hosts.set(name, { calls: 0, oneShots: 0, sessions: new Map(), jobs: [] }).get(name);
    for (const session of model.sessions.values()) hostOf(session.host).sessions.set(session, { calls: 0 });
    let calls = 0;
    for (const entry of model.entries) {
      if (entry.note) continue;
      calls++;
      if (!entry.host) continue;
      const host = hostOf(entry.host);
      host.calls++;
      if (entry.job) host.jobs.push(entry);
      if (entry.inSession) {
        const tally = hostOf(entry.inSession.host).sessions.get(entry.inSession);
        tally.calls++;
        tally.busy ||= isLive(entry);
      } else if (isOneShot(entry)) {
        host.oneShots++;
        host.busy ||= isLive(entry);
      }
    }
    const rows = [{ ...EVERYTHING, kind: "all", label: EVERYTHING.title, count: calls }];
    for (const name of [...hosts.keys()].sort()) rows.push(...this.#hostRows(name, hosts.get(name)));
    this.#rows = new Map(rows.map((row) => [row.key, this.#button(row)]));
    setChildren(this.node, [...this.#rows.values()]);
  }

  *#hostRows(name, host) {
    const here = (entry) => entry.host === name;
    yield { key: `host ${name}`, kind: "host", label: name, title: name, count: host.calls, holds: here };
    if (host.oneShots) {
      yield {
        key: `one-shots ${name}`,
        label: "One-shot commands",
        title: `${name} › one-shot commands`,
        tone: host.busy ? "live" : "none",
        count: host.oneShots,
        holds: (entry) => here(entry) && isOneShot(entry),
      };
    }
    const isOpen = (session) => !session.closed && !session.orphaned;
    yield* this.#recent(`sessions ${name}`, "sessions", [...host.sessions.keys()], isOpen, (session) => ({
      key: `session ${session.key}`,
      label: `Session ${session.id}`,
      detail: [isOpen(session) ? "open" : "closed", session.container, session.folder].filter(Boolean).join(" · "),
      title: `${name} › session ${session.id}`,
      tone: host.sessions.get(session).busy ? "live" : isOpen(session) ? "good" : "quiet",
      count: host.sessions.get(session).calls,
      holds: (entry) => entry.inSession === session,
    }));
    yield* this.#recent(`jobs ${name}`, "jobs", host.jobs, isLive, (job) => ({
      key: `job ${job.key}`,
      label: `Job ${job.job}`,
      detail: [status(job)[1].replace(/^job,? /, ""), job.command?.slice(0, 80)].filter(Boolean).join(" · "),
      title: `${name} › job ${job.job}`,
      tone: status(job)[0],
      holds: (entry) => entry.job === job.job,
    }));
  }

  // Everything that is going on, then the newest few that have ended.
  *#recent(key, noun, items, isCurrent, toRow) {
    const ended = items.filter((item) => !isCurrent(item)).reverse();
    const shown = this.#endedShown.get(key) ?? ENDED_SHOWN;
    yield* [...items.filter(isCurrent).reverse(), ...ended.slice(0, shown)].map(toRow);
    if (ended.length > shown) {
      const act = () => this.#endedShown.set(key, shown + ENDED_STEP);
      yield { key, kind: "more", label: `Earlier ${noun}…`, tone: "none", count: ended.length - shown, act };
    }
  }

  #button(row) {
    const button = this.#rows.get(row.key) ?? element("button", `row ${row.kind ?? "item"}`);
    const current = row.key === this.scope.key;
    const look = [row.label, row.detail, row.tone, row.count, current].join("\n");
    if (button.look !== look) {
      button.look = look;
      button.setAttribute("aria-current", current);
      setChildren(button, [
        element("i", `dot ${row.tone ?? "none"}`),
        element("span", "name", safeText(row.label), row.detail && element("small", "", safeText(row.detail))),
        element("span", "tally", row.count?.toLocaleString("en")),
      ]);
    }
    button.onclick = () => {
      if (row.act) row.act();
      else this.onChoose((this.scope = row));
      this.onChange();
    };
    return button;
  }
}

const isOneShot = (entry) => !entry.inSession && !entry.job;
