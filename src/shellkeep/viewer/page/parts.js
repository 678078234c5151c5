// What a card holds below its heading, in order. The search looks at the same.

import { requestState } from "./outcome.js";
import { approval, counted, person } from "./wording.js";

export function partsOf(entry) {
  if (entry.listed?.version !== entry.version) {
    const all = [...ofRequest(entry), ...entry.parts, ...ofOpenLines(entry), ...ofLooks(entry)];
    const isDeclined = all.some((part) => part.key === "declined");
    entry.listed = { version: entry.version, parts: all.filter((part) => !(isDeclined && part.kind === "refused")) };
  }
  return entry.listed.parts;
}

function* ofRequest(entry) {
  const { request } = entry;
  if (request?.holder !== entry) return;
  // An answer is bound to the ticket's text, so that is the one to show.
  const text = request.ticket?.preview ?? request.preview;
  const repeats = request.calls - Boolean(entry.ran);
  const label = `${request.id ? `Request ${request.id}` : "Preview"}${repeats > 1 ? `, sent ${repeats} times` : ""}`;
  if (text) yield { key: "preview", kind: "preview", label, text };
  if (entry.ran) return;
  if (request.state === "approved") yield { key: "approved", ...approval(request) };
  if (requestState(request) === "declined") {
    yield {
      key: "declined",
      kind: "refused declined",
      label: "Declined by",
      text: [person(request), request.reason].filter(Boolean).join(": "),
    };
  }
}

function* ofOpenLines({ openLines, state }) {
  const pieces = [...openLines].map(([stream, text]) => ({ stream: stream === "stderr" ? stream : "stdout", text }));
  if (state !== "done" && pieces.some((piece) => piece.text)) yield { key: "open", kind: "output open", pieces };
}

function* ofLooks({ unread, change, undo, trouble, parts }) {
  if (unread?.pieces.length)
    yield { key: "unread", kind: "output", label: "Not read by the agent", pieces: unread.pieces };
  if (change) {
    const { id, paths, count = paths.length, diff } = change;
    const more = count > paths.length ? [`and ${count - paths.length} more`] : [];
    yield {
      key: "paths",
      kind: "changed",
      label: `Change ${id}, of ${counted(count, "path")}`,
      text: [...paths, ...more].join("\n"),
    };
    if (diff && !parts.some((part) => part.kind === "diff")) yield { key: "diff", kind: "diff", text: diff };
  }
  if (undo) {
    const restored = undo.restored.map((path) => `revert ${path}`);
    const conflicts = undo.conflicts.map((path, index) => `leave alone ${path}: ${undo.reasons[index]}`);
    const label = restored.length ? "Undo would" : "Nothing to undo";
    yield { key: "undo", kind: "undo", label, text: [...conflicts, ...restored, undo.note].filter(Boolean).join("\n") };
  }
  if (trouble) yield { key: "trouble", kind: "held", label: "Not shown", text: trouble };
}
