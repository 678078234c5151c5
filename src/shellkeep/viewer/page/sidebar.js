// Hosts, each with its one-shot commands, sessions and jobs. Choosing one narrows the transcript.

import { element, safeText, setChildren } from "./dom.js";
import { isOneShot } from "./filters.js";
import { hasCard } from "./model.js";
import { isLive, outcome } from "./outcome.js";

const ENDED_SHOWN = 3;
const ENDED_STEP = 50;

export class Sidebar {
  #rows = new Map();
  #endedShown = new Map();

  constructor(node, onChoose, onChange) {
    Object.assign(this, { node, onChoose, onChange });
  }

  draw(model, scope) {
    const hosts = new Map();
    const hostOf = (name) =>
      hosts.get(name) ?? hosts.set(name, { calls: 0, oneShots: 0, sessions: new Map(), jobs: [] }).get(name);
    for (const session of model.sessions.values()) hostOf(session.host).sessions.set(session, { calls: 0 });
    let calls = 0;
    for (const entry of model.entries) {
      if (entry.note || !hasCard(entry)) continue;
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
    const rows = [
      { key: "all", scope: {}, kind: "all", label: "All activity", count: calls },
      { key: "changes", scope: { changes: "" }, kind: "all", label: "Changes" },
    ];
    for (const name of [...hosts.keys()].sort()) rows.push(...this.#hostRows(name, hosts.get(name)));
    this.#rows = new Map(rows.map((row) => [row.key, this.#button(row, scope)]));
    setChildren(this.node, [...this.#rows.values()]);
  }

  *#hostRows(name, host) {
    yield { key: `host ${name}`, kind: "host", label: name, count: host.calls, scope: { host: name } };
    if (host.oneShots) {
      yield {
        key: `one-shots ${name}`,
        label: "One-shot commands",
        tone: host.busy ? "live" : "none",
        count: host.oneShots,
        scope: { host: name, oneshots: "" },
      };
    }
    const isOpen = (session) => !session.closed && !session.orphaned;
    yield* this.#recent(`sessions ${name}`, "sessions", [...host.sessions.keys()], isOpen, (session) => ({
      key: `session ${session.key}`,
      label: `Session ${session.id}`,
      detail: [isOpen(session) ? "open" : "closed", session.container, session.folder].filter(Boolean).join(" · "),
      tone: host.sessions.get(session).busy ? "live" : isOpen(session) ? "good" : "quiet",
      count: host.sessions.get(session).calls,
      scope: { host: name, session: session.id },
    }));
    yield* this.#recent(`jobs ${name}`, "jobs", host.jobs, isLive, (job) => ({
      key: `job ${job.key}`,
      label: `Job ${job.job}`,
      detail: [outcome(job).words.replace(/^job,? /, ""), job.command?.slice(0, 80)].filter(Boolean).join(" · "),
      tone: outcome(job).tone,
      scope: { host: name, job: job.job },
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

  #button(row, scope) {
    const button = this.#rows.get(row.key) ?? element("button", `row ${row.kind ?? "item"}`);
    const current = JSON.stringify(row.scope) === JSON.stringify(scope);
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
      else this.onChoose(row.scope);
      this.onChange();
    };
    return button;
  }
}
