// Folds audit events into calls, sessions and jobs. It knows nothing of the page.

const VERSION = 1;
const PIECE_CHARS = 4000;
const PLACE = ["host", "container", "user", "folder", "session", "command"];
const SETTLED = new Set(["done", "failed", "refused"]);

export const isLive = (entry) => ["pending", "running", "job"].includes(entry.state) && !entry.orphaned;

export const isFailure = (entry) =>
  entry.state === "failed" ||
  entry.state === "refused" ||
  Boolean(entry.timedOut || entry.exitCode || entry.jobStatus === "lost") ||
  Boolean(entry.orphaned && (entry.state === "pending" || entry.state === "running"));

export function matches(entry, pattern) {
  if (entry.searched?.pattern !== pattern || entry.searched.version !== entry.version) {
    const has = (text) => Boolean(text) && text.search(pattern) >= 0;
    const found =
      [...PLACE, "tool", "job", "risk", "note"].some((key) => has(entry[key])) ||
      entry.reasons.some(has) ||
      entry.parts.some((part) => (part.pieces ? part.pieces.some((piece) => has(piece.text)) : has(part.text)));
    entry.searched = { pattern, version: entry.version, found };
  }
  return entry.searched.found;
}

export class Model {
  entries = [];
  sessions = new Map();
  trimmed = false;
  #calls = new Map();
  #jobs = new Map();
  #jobEnds = new Map();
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

  #add(event, size) {
    if (event.call === undefined) return this.#notice(event);
    const key = `${event.server}/${event.call}`;
    let entry = this.#calls.get(key);
    if (!entry) {
      entry = this.#append(event, { key, state: "pending", tool: String(event.tool ?? "begun before this history") });
      this.#calls.set(key, entry);
    }
    entry.version++;
    entry.size += size;
    this.#chars += size;
    const show = (kind, text) => entry.parts.push({ kind, text: String(text) });
    switch (event.event) {
      case "call":
      case "located":
        return this.#locate(entry, event);
      case "verdict":
        entry.risk = String(event.risk);
        entry.reasons = Array.isArray(event.reasons) ? event.reasons.map(String) : [];
        return;
      case "previewed":
        entry.state = "previewed";
        return show("preview", event.text);
      case "approved":
        return show("approved", event.by);
      case "refused":
        entry.state = "refused";
        return show("refused", event.reason);
      case "started":
        entry.state = "running";
        entry.began = Date.parse(event.time);
        return;
      case "output":
        if (event.skipped) addGap(entry, `${Number(event.skipped).toLocaleString("en")} characters not logged`);
        return addOutput(entry, event.stream === "stderr" ? "stderr" : "stdout", String(event.text));
      case "output_capped":
        return addGap(entry, "too much output: only its end is logged from here on");
      case "output_lost":
        return addGap(entry, "some output is missing: the log could not be written");
      case "checkpoint":
        return show("checkpoint", [event.checkpoint, event.label].filter(Boolean).join(" · "));
      case "diff":
        return show("diff", event.text);
      case "job":
        entry.job = String(event.job);
        if (!SETTLED.has(entry.state)) entry.state = "job";
        this.#jobs.set(entry.job, entry);
        return this.#endJob(entry.job);
      case "finished":
        if (event.summary) show("summary", event.summary);
        // The call that left a job or a preview behind has returned, but no command has ended.
        if (event.exit_code === undefined && !event.timed_out && !["pending", "running"].includes(entry.state)) return;
        entry.state = "done";
        entry.exitCode = event.exit_code;
        entry.timedOut = event.timed_out;
        entry.duration = event.duration_ms;
        return;
      case "failed":
        if (entry.state === "refused") return;
        entry.state = "failed";
        entry.duration = event.duration_ms;
        return show("failed", event.message);
    }
  }

  #notice(event) {
    if (event.event === "job_ended") {
      this.#jobEnds.set(String(event.job), event);
      this.#endJob(String(event.job));
    } else if (event.event === "session_opened" || event.event === "session_closed") {
      const opened = event.event === "session_opened";
      const entry = this.#append(event, { note: opened ? "Session opened" : `Session closed: ${event.why}` });
      this.#locate(entry, event, opened);
      if (entry.inSession) entry.inSession.closed = !opened;
    }
  }

  // A short job can end before the call that started it has said so.
  #endJob(id) {
    const [entry, end] = [this.#jobs.get(id), this.#jobEnds.get(id)];
    if (!entry || !end) return;
    this.#jobEnds.delete(id);
    if (entry.state !== "job") return;
    Object.assign(entry, { state: "done", jobStatus: String(end.status), exitCode: end.exit_code });
    entry.version++;
  }

  #locate(entry, event, opensSession = false) {
    for (const key of PLACE) if (event[key]) entry[key] = String(event[key]);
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

  #append(event, fields) {
    const began = Date.parse(event.time);
    const entry = { sequence: ++this.#sequence, server: String(event.server), time: began, began, ...fields };
    this.entries.push(Object.assign(entry, { version: 0, size: 0, reasons: [], parts: [] }));
    return entry;
  }

  // Drops the oldest tenth or so, but nothing that is still going on.
  #trim() {
    let count = this.entries.length;
    this.entries = this.entries.filter((entry) => {
      if (isLive(entry) || (count <= this.maxEntries * 0.9 && this.#chars <= this.maxChars * 0.9)) return true;
      count--;
      this.#chars -= entry.size;
      this.#calls.delete(entry.key);
      this.#jobs.delete(entry.job);
      return false;
    });
    const used = new Set(this.entries.map((entry) => entry.inSession));
    for (const [key, session] of this.sessions) {
      if ((session.closed || session.orphaned) && !used.has(session)) this.sessions.delete(key);
    }
    this.trimmed = true;
  }
}

function parse(line) {
  try {
    return JSON.parse(line);
  } catch {
    return null;
  }
}

function piecesOf(entry) {
  if (entry.parts.at(-1)?.kind !== "output") entry.parts.push({ kind: "output", pieces: [] });
  return entry.parts.at(-1).pieces;
}

function addGap(entry, text) {
  piecesOf(entry).push({ stream: "gap", text });
}

// Each piece is drawn as a block of its own, so only the last one is laid out again as output grows.
function addOutput(entry, stream, text) {
  const pieces = piecesOf(entry);
  const last = pieces.at(-1);
  if (last?.stream === stream && (last.text.length < PIECE_CHARS || !last.text.endsWith("\n"))) {
    text = pieces.pop().text + text;
  }
  while (text) {
    const end = text.indexOf("\n", PIECE_CHARS) + 1 || text.length;
    pieces.push({ stream, text: text.slice(0, end) });
    text = text.slice(end);
  }
}
