// Fetches what the log does not hold: how background jobs stand, the history of changes, and their diffs.

import { addPieces } from "./content.js";
import { ask } from "./link.js";
import { end, runsCommand } from "./model.js";
import { isBackgroundJob } from "./outcome.js";

const AT_ONCE = 2; // a browser has six connections for the viewer, and an answer must not wait for one
const JOBS_FOLLOWED = 20;
const JOB_MS = 2000;
const AFTER_TROUBLE_MS = 30_000;
const UNREAD_PIECES = 100;

export class Looks {
  changes = null;
  note = "";
  #pending = new Set();
  #listed = -1; // the model's count of changes when the list was asked for

  constructor(model, onChange) {
    Object.assign(this, { model, onChange });
  }

  refresh(inView, wantsChanges) {
    const { changesSeen, entries } = this.model;
    if (wantsChanges && this.#listed !== changesSeen) this.#list();
    const unfinished = entries.filter((entry) => entry.state === "job").slice(-JOBS_FOLLOWED);
    const due = [...new Set([...inView.toReversed(), ...unfinished])].filter((entry) => !(entry.lookAt > Date.now()));
    for (const entry of due.sort((one, other) => (one.lookAt ?? 0) - (other.lookAt ?? 0))) {
      const { change, state, unread, undo } = entry;
      if (change && change.diff === undefined) this.#start(entry, this.#change);
      else if (state === "listed" && undo?.asOf !== changesSeen) this.#start(entry, this.#undo);
      else if (isBackgroundJob(entry) && (state === "job" || !unread?.isAll)) this.#start(entry, this.#job);
    }
  }

  // What undo would do depends on the files as they are now.
  expire() {
    this.#listed = -1;
    for (const entry of this.changes ?? []) Object.assign(entry, { undo: null, lookAt: 0, version: entry.version + 1 });
  }

  async #start(entry, look) {
    if (this.#pending.size >= AT_ONCE || this.#pending.has(entry)) return;
    this.#pending.add(entry);
    try {
      await look.call(this, entry);
      entry.trouble = null;
    } catch (error) {
      const matters = entry.state === "job" || entry.change;
      Object.assign(entry, {
        trouble: matters && error.message,
        seenRunning: false,
        lookAt: matters ? Date.now() + AFTER_TROUBLE_MS : Infinity,
      });
    }
    this.#pending.delete(entry);
    entry.version++;
    this.onChange();
  }

  async #job(entry) {
    const unread = (entry.unread ??= { pieces: [] });
    const job = await ask(
      `jobs/${encodeURIComponent(entry.job)}${unread.offset === undefined ? "" : `?offset=${unread.offset}`}`,
    );
    addPieces(unread.pieces, "stdout", job.result);
    if (unread.pieces.length > UNREAD_PIECES)
      unread.pieces.splice(0, UNREAD_PIECES / 2, { stream: "gap", text: "older output is on the host" });
    entry.seenRunning = job.status === "running";
    Object.assign(unread, { offset: job.next_offset, isAll: !entry.seenRunning && !job.result });
    if (entry.seenRunning) entry.lookAt = Date.now() + JOB_MS;
    else if (entry.state === "job") end(entry, { ...job, status: job.reason === "stopped" ? "stopped" : job.status });
  }

  async #change({ change }) {
    Object.assign(change, await ask(`changes/${encodeURIComponent(change.id)}`));
  }

  async #undo(entry) {
    const asOf = this.model.changesSeen;
    entry.undo = { ...(await ask(`changes/${encodeURIComponent(entry.change.id)}/undo`)), asOf };
  }

  async #list() {
    this.#listed = this.model.changesSeen;
    const known = new Map(this.changes?.map((entry) => [entry.change.id, entry]));
    try {
      const { changes, note = "" } = await ask("changes");
      this.changes = changes.reverse().map((change) => known.get(change.id) ?? asEntry(change));
      this.note = note;
    } catch (error) {
      this.note = error.message;
    }
    this.onChange();
  }
}

function asEntry({ id, paths, path_count: count, time, ...place }) {
  const ms = Date.parse(time);
  const change = { id, paths, count };
  return {
    ...place,
    isShell: runsCommand(place),
    change,
    time: ms,
    sequence: ms,
    state: "listed",
    version: 0,
    reasons: [],
    parts: [],
    openLines: new Map(),
  };
}
