// One request may be carried by several calls: the preview, its repeats, and the call that runs. The newest holds it.

import { isWaiting } from "./outcome.js";

const VALID_MS = 15 * 60_000; // for a preview that does not say

const subjectOf = (entry) => JSON.stringify([entry.tool, entry.host, entry.container, entry.folder, entry.command]);

export class Requests {
  #byId = new Map();
  #bySubject = new Map(); // for what names no request: a grant, or any call of the first release
  #unanswered = new Set();

  get waiting() {
    for (const request of this.#unanswered) if (request.holder.ran) this.#unanswered.delete(request);
    return [...this.#unanswered].filter((request) => isWaiting(request.holder)).length;
  }

  previewed(entry, event) {
    const known = event.request ? this.#byId.get(event.request) : this.#bySubject.get(subjectOf(entry));
    const request = known && !known.holder.ran ? known : this.#open(event.request);
    request.expires = event.expires * 1000 || entry.time + VALID_MS;
    Object.assign(request, { preview: String(event.text), lasting: event.lasting });
    this.#bySubject.set(subjectOf(entry), request);
    this.#hand(request, entry);
  }

  // The call goes ahead or is turned away on the strength of an answer.
  answered(entry, event) {
    const request = event.request ? this.#byId.get(event.request) : this.#bySubject.get(subjectOf(entry));
    if (!request || entry.parent || (!event.request && request.id && request.state !== "used")) return;
    this.#bySubject.delete(subjectOf(entry));
    this.#hand(request, entry);
  }

  moved({ request: id, state, by, who, reason }) {
    const request = this.#byId.get(id);
    if (!request) return;
    Object.assign(request, { state: String(state), ticket: null }, by && { by, who, reason });
    this.#unanswered.delete(request);
    request.holder.version++;
  }

  // The control page is told what waits, which the log may lack. `standIn` makes an entry for such a request.
  setTickets(tickets, standIn) {
    for (const request of this.#unanswered) {
      if (request.ticket) request.holder.version++;
      request.ticket = null;
    }
    for (const ticket of tickets) {
      const request = this.#byId.get(ticket.id) ?? this.#open(ticket.id);
      if (!request.holder) this.#hand(request, standIn(ticket));
      if (request.state === "waiting") request.ticket = ticket;
      request.holder.version++;
    }
  }

  forget(entry) {
    if (entry.request?.holder !== entry) return;
    this.#byId.delete(entry.request.id);
    this.#bySubject.delete(subjectOf(entry));
    this.#unanswered.delete(entry.request);
  }

  #open(id) {
    const request = { id, state: "waiting", calls: 0 };
    if (id) this.#byId.set(id, request);
    this.#unanswered.add(request);
    return request;
  }

  #hand(request, entry) {
    if (request.holder?.ran) return;
    if (entry.request !== request && !entry.isStandIn) request.calls++;
    if (request.holder) request.holder.version++;
    entry.request = request;
    request.holder = entry;
  }
}

// Whether a later call has taken this one's request, and its card, over.
export function isSuperseded(entry) {
  const { request } = entry;
  return Boolean(request) && !entry.ran && (request.holder !== entry || (entry.isStandIn && !request.ticket));
}
