// Adds to an entry what its call printed, replied and changed.

const PIECE_CHARS = 4000;

export function addContent(entry, event) {
  const text = String(event.text ?? "");
  switch (event.event) {
    case "output":
      addOutput(entry, event);
      break;
    case "open_line":
      entry.openLines.set(event.stream, (event.more ? (entry.openLines.get(event.stream) ?? "") : "") + text);
      break;
    case "output_capped":
      addGap(entry, "too much output: only its end is logged from here on");
      break;
    case "output_lost":
      addGap(entry, "some output is missing: the log could not be written");
      break;
    case "reply":
      addReply(entry, text, event.more);
      break;
    case "remark":
      if (!entry.parts.some((part) => part.text?.includes(text))) addPart(entry, "remark", text, "Note");
      break;
    case "checkpoint":
      addPart(entry, "checkpoint", [event.checkpoint, event.label].filter(Boolean).join(" · "), "Checkpoint");
      break;
    case "diff":
      addPart(entry, "diff", text);
      break;
    case "change":
      entry.change = { id: String(event.change_id), paths: [event.paths ?? []].flat().map(String), count: event.count };
  }
}

export function addPart(entry, kind, text, label) {
  entry.parts.push({ kind, text: String(text), label });
}

function piecesOf(entry) {
  if (entry.parts.at(-1)?.kind !== "output") entry.parts.push({ kind: "output", pieces: [] });
  return entry.parts.at(-1).pieces;
}

export function addGap(entry, text, isLoss = true) {
  entry.hasGaps ||= isLoss;
  piecesOf(entry).push({ stream: "gap", text });
}

function addReply(entry, text, more) {
  const last = entry.parts.at(-1);
  if (more && last?.kind === "reply") {
    last.text += text;
    return;
  }
  for (const part of entry.parts) if (part.kind === "diff") text = text.replace(`\n${part.text}`, "");
  addPart(entry, "reply", text, (entry.hasGaps || entry.members) && "The agent was shown");
}

function addOutput(entry, event) {
  entry.openLines.delete(event.stream);
  if (event.skipped) addGap(entry, `${Number(event.skipped).toLocaleString("en")} characters not logged`);
  if (entry.printsOutput)
    addPieces(piecesOf(entry), event.stream === "stderr" ? "stderr" : "stdout", String(event.text));
  else addReply(entry, String(event.text), true);
}

// Each piece is drawn as a block of its own, so only the last one is laid out again as output grows.
export function addPieces(pieces, stream, text) {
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
