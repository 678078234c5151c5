// Folds audit events into calls, sessions and jobs. It knows nothing of the page.

import { addContent, addGap, addPart } from "./content.js";
import { SEVERAL_HOSTS, isBackgroundJob, isLive, isWaiting } from "./outcome.js";
import { Requests, isSuperseded } from "./requests.js";
import { approval, notice, person } from "./wording.js";

const VERSION = 1;
const PLACE = ["host", "container", "user", "folder", "session", "command", "client"];
const SHELL_TOOLS = ["execute_command", "session_exec", "server_run", "docker_exec", "docker_cli", "hook"];
const TERMINAL_ACTION = /^(type |(look at|close) the terminal$)/;
const POLL = /^(status|wait|stop) (\S+)( from offset \d+)?$/;

const isUnderWay = ({ state }) => state === "pending" || state === "running";

// A poll of a job shows in the job's own card, unless it went wrong.
export const hasCard = (entry) =>
  !isSuperseded(entry) && !(entry.polls && !["failed", "refused"].includes(entry.state));

export class Model {
  entries = [];
  sessions = new Map();
  requests = new Requests();
  trimmed = false;
  changesSeen = 0;
  #calls = new Map();
  #jobs = new Map();
  #jobEnds = new Map();
  #groups = new Map(); // each server's latest call to several hosts
  #sequence = 0;
  #chars = 0;

  constructor(maxEntries, maxChars) {
    this.maxEntries = maxEntries;
    this.maxChars = maxChars;
  }

  addLines(lines) {
    for (const line of lines.split("\n")) {
      // A whole line can be glued to a torn one.
      const event = parse(line) ?? parse(line.slice(line.lastIndexOf('{"v":')));
      if (event?.v === VERSION) this.#add(event, line.length);
    }
    if (this.entries.length > this.maxEntries || this.#chars > this.maxChars) this.#trim();
  }

  // Only sent once the log is read to its end, so what a dead server left unfinished stays so.
  setAlive(servers) {
    const alive = new Set(servers);
    for (const item of [...this.entries, ...this.sessions.values()]) {
      const orphaned = !alive.has(item.server);
      if (orphaned !== Boolean(item.orphaned)) {
        item.orphaned = orphaned;
        item.version++;
      }
    }
  }

  setTickets(tickets) {
    this.requests.setTickets(tickets, ({ host, command, risk, created }) => {
      const fields = { host, command, risk, state: "previewed", tool: "", isStandIn: true };
      return this.#append({ time: new Date(created * 1000).toISOString() }, fields);
    });
  }

  #add(event, size) {
    if (event.call === undefined) return this.#notice(event);
    const entry = this.#calls.get(`${event.server}/${event.call}`) ?? this.#begin(event);
    const shown = entry.polls ?? entry;
    entry.version++;
    shown.version++;
    shown.size += size;
    this.#chars += size;
    if (event.event === "change") this.changesSeen++;
    if (entry.polls && event.event === "output") shown.unread = null;
    // A poll's reply repeats the job's output, unless some of that was not logged.
    if (!(entry.polls && event.event === "reply" && !shown.hasGaps)) addContent(shown, event);
    this.#advance(entry, event);
  }

  #advance(entry, event) {
    switch (event.event) {
      case "call":
      case "located":
        this.#locate(entry, event);
        break;
      case "verdict":
        entry.risk = String(event.risk);
        entry.reasons = Array.isArray(event.reasons) ? event.reasons.map(String) : [];
        if (Array.isArray(event.reaches)) entry.reasons.push(`reaches ${event.reaches.join(", ")}`);
        break;
      case "previewed":
        entry.state = "previewed";
        this.requests.previewed(entry, event);
        break;
      case "approved":
        entry.parts.push(approval(event));
        this.requests.answered(entry, event);
        break;
      case "refused":
        entry.state = "refused";
        addPart(entry, "refused", event.reason, "Refused");
        if (event.request) this.requests.answered(entry, event);
        break;
      case "started":
        Object.assign(entry, { state: "running", ran: true, began: Date.parse(event.time) });
        break;
      case "output":
        // Of the calls to several hosts, only a rolling change has output of its own: its progress.
        if (entry.members) entry.isRolling = true;
        break;
      case "job":
        entry.job = String(event.job);
        if (isUnderWay(entry)) entry.state = "job";
        this.#jobs.set(entry.job, entry);
        this.#endJob(entry.job);
        break;
      case "terminal":
        entry.state = "terminal";
        break;
      case "terminal_ended":
        end(entry, event, Date.parse(event.time) - entry.began);
        break;
      case "finished":
        if (event.summary && event.summary !== "stopped") addPart(entry, "summary", event.summary);
        // The call that left a job, a program or a preview behind has returned, but no command has ended.
        if (event.exit_code === undefined && !event.timed_out && !isUnderWay(entry)) break;
        end(entry, { ...event, status: event.summary === "stopped" ? "stopped" : "done" }, event.duration_ms);
        break;
      case "failed":
        if (entry.state === "refused") break;
        Object.assign(entry, { state: "failed", duration: event.duration_ms });
        addPart(entry, "failed", event.message, "Failed");
    }
  }

  #begin(event) {
    const key = `${event.server}/${event.call}`;
    const tool = String(event.tool ?? "begun before this history");
    const entry = this.#append(event, { key, call: event.call, state: "pending", tool, printsOutput: !event.tool });
    this.#calls.set(key, entry);
    this.#adopt(this.#calls.get(`${event.server}/${event.parent}`), entry);
    return entry;
  }

  #adopt(parent, entry) {
    entry.parent = parent;
    if (parent?.host === SEVERAL_HOSTS) (parent.members ??= []).push(entry);
  }

  #notice(event) {
    switch (event.event) {
      case "job_ended":
        this.#jobEnds.set(String(event.job), event);
        return this.#endJob(String(event.job));
      case "request":
        return this.requests.moved(event);
      case "ended": {
        const entry = this.#jobs.get(event.job) ?? this.#calls.get(`${event.of_server}/${event.of_call}`);
        if (!entry) return;
        addPart(entry, "held", person(event), "Stopped by");
        entry.version++;
        return;
      }
    }
    const note = notice(event);
    if (!note) return;
    const entry = this.#append(event, { note });
    if (event.session) this.#locate(entry, event, event.event === "session_opened");
    if (entry.inSession) entry.inSession.closed = event.event === "session_closed";
  }

  // A short job can end before the call that started it has said so.
  #endJob(id) {
    const [entry, event] = [this.#jobs.get(id), this.#jobEnds.get(id)];
    if (!entry || !event) return;
    this.#jobEnds.delete(id);
    if (isBackgroundJob(entry)) end(entry, event);
  }

  #locate(entry, event, opensSession = false) {
    for (const key of PLACE) if (event[key]) entry[key] = String(event[key]);
    if (event.command) this.#classify(entry);
    if (!entry.session) return;
    const key = `${entry.server}/${entry.session}`;
    // A call that names a session but reaches no host may have made the name up.
    if (!this.sessions.has(key) && (opensSession || entry.host)) {
      const { server, session: id, host = "local", container, folder } = entry;
      this.sessions.set(key, { key, server, id, host, container, folder, version: 0 });
    }
    entry.inSession = this.sessions.get(key);
    entry.host ??= entry.inSession?.host;
  }

  #classify(entry) {
    const { tool, command, server } = entry;
    const group = this.#groups.get(server);
    if (entry.host === SEVERAL_HOSTS) this.#groups.set(server, entry);
    // The first release named neither clients nor parents.
    else if (!entry.client && !entry.parent && group?.state === "running" && group.command === command)
      this.#adopt(group, entry);
    entry.isShell = runsCommand(entry);
    entry.printsOutput = entry.isShell || tool === "session_terminal" || tool === "server_job";
    const poll = tool === "server_job" && !entry.polls && POLL.exec(command);
    if (!poll) return;
    entry.polls = this.#jobs.get(poll[2]);
    if (entry.polls && poll[3] && isBackgroundJob(entry.polls))
      addGap(entry.polls, `the agent read on${poll[3]}`, false);
  }

  #append(event, fields) {
    const began = Date.parse(event.time);
    const entry = { sequence: ++this.#sequence, server: String(event.server), time: began, began, ...fields };
    this.entries.push(Object.assign(entry, { version: 0, size: 0, reasons: [], parts: [], openLines: new Map() }));
    return entry;
  }

  // Drops the oldest tenth or so, but nothing that is still going on.
  #trim() {
    let count = this.entries.length;
    this.entries = this.entries.filter((entry) => {
      if (isLive(entry) || isWaiting(entry) || (count <= this.maxEntries * 0.9 && this.#chars <= this.maxChars * 0.9))
        return true;
      count--;
      this.#chars -= entry.size;
      this.#calls.delete(entry.key);
      this.#jobs.delete(entry.job);
      this.requests.forget(entry);
      return false;
    });
    const used = new Set(this.entries.map((entry) => entry.inSession));
    for (const [key, session] of this.sessions) {
      if ((session.closed || session.orphaned) && !used.has(session)) this.sessions.delete(key);
    }
    this.trimmed = true;
  }
}

export function runsCommand({ tool, command, parent }) {
  if (tool === "session_terminal") return !TERMINAL_ACTION.test(command);
  const isCheck = Boolean(parent) && !parent.members && tool !== "server_copy"; // which a write runs
  return SHELL_TOOLS.includes(tool) || isCheck;
}

export function end(entry, { status = "done", exit_code, timed_out, left_running }, duration) {
  Object.assign(entry, { state: "done", ending: { status, exit_code, timed_out, left_running }, duration });
  entry.version++;
}

function parse(line) {
  try {
    return JSON.parse(line);
  } catch {
    return null;
  }
}
