// What the page shows. It lives in the address, so that a reload or a bookmark keeps it.

import { isFailure, isWaiting, outcome } from "./outcome.js";
import { partsOf } from "./parts.js";

const SCOPE = ["changes", "host", "oneshots", "session", "job"];
const SEARCHED = ["host", "container", "user", "folder", "session", "command", "client", "tool", "job", "risk", "note"];

export const isOneShot = (entry) => !entry.inSession && !entry.job && !entry.note;

export class Filters {
  #values = new URLSearchParams(location.search);

  constructor() {
    this.set({});
  }

  has(name) {
    return this.#values.has(name);
  }

  // A value of null removes its filter.
  set(changes) {
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) this.#values.delete(name);
      else this.#values.set(name, value);
    }
    const query = this.#values.get("q")?.trim() ?? "";
    if (query !== this.query)
      this.pattern = query ? new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i") : null;
    this.query = query;
    this.scope = Object.fromEntries(
      SCOPE.filter((name) => this.has(name)).map((name) => [name, this.#values.get(name)]),
    );
    try {
      history.replaceState(null, "", `./${this.address()}`);
    } catch {
      // A browser limits how often a page may do that.
    }
  }

  choose(scope) {
    this.set({ ...Object.fromEntries(SCOPE.map((name) => [name, null])), waiting: null, ...scope });
  }

  address(more = "") {
    const text = [`${this.#values}`.replace(/=(?=&|$)/g, ""), more].filter(Boolean).join("&");
    return text && `?${text}`;
  }

  get title() {
    const { changes, host, oneshots, session, job } = this.scope;
    const within =
      (oneshots === "" && "one-shot commands") || (session && `session ${session}`) || (job && `job ${job}`);
    return [changes === "" && "Changes", host, within].filter(Boolean).join(" › ") || "All activity";
  }

  get narrows() {
    return Boolean(this.pattern) || this.has("failures") || this.has("waiting");
  }

  inScope(entries) {
    const { host, oneshots, session, job } = this.scope;
    return entries.filter(
      (entry) =>
        (!host || entry.host === host) &&
        (!session || entry.session === session) &&
        (!job || entry.job === job) &&
        (oneshots === undefined || isOneShot(entry)),
    );
  }

  narrow(entries) {
    const [failures, waiting, { pattern }] = [this.has("failures"), this.has("waiting"), this];
    return entries.filter(
      (entry) =>
        (!failures || isFailure(entry)) && (!waiting || isWaiting(entry)) && (!pattern || matches(entry, pattern)),
    );
  }
}

function matches(entry, pattern) {
  const has = (text) => Boolean(text) && text.search(pattern) >= 0;
  if (entry.searched?.pattern !== pattern || entry.searched.version !== entry.version) {
    const found =
      SEARCHED.some((key) => has(entry[key])) ||
      entry.reasons.some(has) ||
      partsOf(entry).some((part) =>
        part.pieces ? part.pieces.some((piece) => has(piece.text)) : has(`${part.label ?? ""} ${part.text}`),
      );
    entry.searched = { pattern, version: entry.version, found };
  }
  return entry.searched.found || (!entry.note && has(outcome(entry).words));
}
