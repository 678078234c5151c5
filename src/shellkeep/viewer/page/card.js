// One call in the transcript.

import { counted, element, safeText, setChildren, setText } from "./dom.js";
import { isFailure, isLive } from "./model.js";

const FOLD_LINES = { output: 10, diff: 24, other: 8 };
const FOLD_CHARS = 2400;
const LABELS = { preview: "Preview", approved: "Approved by", refused: "Refused", failed: "Failed", checkpoint: "Checkpoint" };
const DIFF_LINES = { "+": "added", "-": "removed", "@": "hunk" };
const RISKS = ["read", "change", "destructive", "blocked"];
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export class Card {
  node = element("article");
  #drawn = {};
  #blocks = new Map();
  #duration = element("span", "duration");
  #fold = element("button", "fold");

  constructor(entry, onToggle) {
    this.entry = entry;
    this.node.tabIndex = -1;
    this.#fold.onclick = () => onToggle(this);
  }

  draw(pattern) {
    const { entry } = this;
    const { version, unfolded } = entry;
    const restyled = this.#drawn.pattern !== pattern || this.#drawn.unfolded !== unfolded;
    if (restyled) this.#blocks.clear();
    if (restyled || this.#drawn.version !== version) {
      this.#drawn = { pattern, unfolded, version };
      if (entry.note) this.#drawNote(pattern);
      else this.#drawCall(pattern);
    }
    setText(this.#duration, duration(isLive(entry) ? Math.floor((Date.now() - entry.began) / 1000) * 1000 || undefined : entry.duration));
  }

  #drawNote(pattern) {
    this.node.className = "note";
    setChildren(this.node, [element("span", "", safeText(this.entry.note, pattern)), place(this.entry, pattern), time(this.entry)]);
  }

  #drawCall(pattern) {
    const { entry } = this;
    const [tone, outcome] = status(entry);
    this.node.className = `call ${tone}`;
    this.node.setAttribute("aria-label", `${(entry.command ?? entry.tool).slice(0, 80)}: ${outcome}`);
    const risk = RISKS.includes(entry.risk) && element("span", `badge risk ${entry.risk}`, entry.risk);
    const facts = element("div", "facts", risk, element("span", `badge outcome ${tone}`, outcome), this.#duration);
    const command = this.#block("command", entry.command, () => {
      const [text, cut] = this.#excerpt(entry.command ?? entry.tool, FOLD_LINES.other, pattern);
      return { cut, node: element("code", entry.command ? "command" : "command tool", safeText(text, pattern)) };
    });
    const reasons = entry.risk !== "read" && entry.reasons.length > 0 && !entry.parts.some((part) => part.kind === "preview");
    const parts = entry.parts.map((part) =>
      part.pieces ? this.#output(part, pattern) : this.#block(part, part.text, () => this.#part(part, pattern)),
    );
    const cut = [command, ...parts].some((block) => block.cut);
    setText(this.#fold, entry.unfolded ? "Show less" : `Show all ${counted(lineCount(entry), "line")}`);
    this.#fold.setAttribute("aria-expanded", Boolean(entry.unfolded));
    const head = this.#block("head", null, () => ({ node: element("header") })).node;
    setChildren(head, [command.node, facts]);
    const nodes = [
      head,
      element("div", "meta", time(entry), place(entry, pattern), entry.command && element("span", "via", entry.tool)),
      reasons && element("div", "reasons", safeText(entry.reasons.join(" · "), pattern)),
      ...parts.map((block) => block.node),
      (cut || entry.unfolded) && this.#fold,
    ];
    setChildren(this.node, nodes.filter(Boolean));
  }

  #block(key, content, make) {
    let block = this.#blocks.get(key);
    if (!block || block.content !== content) this.#blocks.set(key, (block = { content, ...make() }));
    return block;
  }

  #part({ kind, text: whole }, pattern) {
    const [text, cut] = this.#excerpt(whole.replace(/\n$/, ""), FOLD_LINES[kind] ?? FOLD_LINES.other, pattern);
    if (kind === "diff") {
      const tone = (line) => (/^(\+\+\+ |--- |diff |index )/.test(line) ? "file" : DIFF_LINES[line[0]]);
      const lines = text.split("\n").map((line) => element("div", tone(line), safeText(line || " ", pattern)));
      return { cut, node: element("div", "diff", lines) };
    }
    const label = LABELS[kind] && element("b", "", `${LABELS[kind]} `);
    return { cut, node: element("div", `part ${kind}`, label, element("span", "", safeText(text, pattern))) };
  }

  // Folded output shows its end, or the lines around the first match.
  #output(part, pattern) {
    const block = this.#block(part, null, () => ({ node: element("div", "output"), drawn: new WeakMap() }));
    let { pieces } = part;
    block.cut = false;
    if (!this.entry.unfolded) {
      const end = tailOf(pieces);
      const hit = end.cut && pattern && pieces.find((piece) => piece.text.search(pattern) >= 0);
      const shown = hit && !end.pieces.some((piece) => piece.text.search(pattern) >= 0);
      pieces = shown ? [{ ...hit, text: this.#excerpt(hit.text, FOLD_LINES.output, pattern)[0] }] : end.pieces;
      block.cut = end.cut;
    }
    block.node.classList.toggle("cut", block.cut && !pieces[0].text.startsWith("… "));
    for (const piece of pieces) {
      if (!block.drawn.has(piece)) block.drawn.set(piece, element("pre", piece.stream, safeText(piece.text, pattern)));
    }
    setChildren(block.node, pieces.map((piece) => block.drawn.get(piece)));
    return block;
  }

  // The start of a text, or the part that holds the first match, and whether that is less than all of it.
  #excerpt(text, lines, pattern) {
    const from = (start) => text.slice(start, start + FOLD_CHARS).split("\n", lines).join("\n");
    let shown = this.entry.unfolded ? text : from(0);
    if (shown.length === text.length) return [text, false];
    const hit = pattern ? text.search(pattern) : -1;
    if (hit >= 0 && shown.search(pattern) < 0) shown = `… ${from(Math.max(text.lastIndexOf("\n", hit) + 1, hit - 200))}`;
    return [`${shown} …`, true];
  }
}

function tailOf(all) {
  const pieces = [];
  let [lines, chars] = [FOLD_LINES.output, FOLD_CHARS];
  for (let index = all.length - 1; index >= 0; index--) {
    if (lines <= 0 || chars <= 0) return { pieces, cut: true };
    const whole = all[index].text.replace(/\n$/, "");
    const kept = whole.slice(-chars).split("\n").slice(-lines);
    const text = kept.join("\n");
    if (text.length < whole.length) return { pieces: [{ ...all[index], text }, ...pieces], cut: true };
    pieces.unshift(all[index]);
    lines -= kept.length;
    chars -= text.length;
  }
  return { pieces, cut: false };
}

function lineCount(entry) {
  const texts = entry.parts.flatMap((part) => part.pieces ?? part);
  const count = (text) => text.replace(/\n$/, "").split("\n").length;
  return texts.reduce((sum, item) => sum + (item.lines ??= count(item.text)), 0) || count(entry.command ?? "");
}

export function status(entry) {
  if (isLive(entry)) return ["live", { pending: "starting", running: "running", job: "job running" }[entry.state]];
  if (entry.state === "previewed") return ["held", "not run"];
  if (entry.state === "job") return ["quiet", "job, end not seen"];
  const tone = isFailure(entry) ? "bad" : "good";
  if (entry.state === "refused" || entry.state === "failed") return [tone, entry.state];
  if (entry.state !== "done") return [tone, "interrupted"];
  if (entry.timedOut) return [tone, "timed out"];
  return [tone, entry.exitCode === undefined ? (entry.jobStatus ?? "done") : `exit ${entry.exitCode}`];
}

function place(entry, pattern) {
  const machine = [entry.user, entry.host].filter(Boolean).join("@");
  const item = (text, className = "") => text && element("span", className, safeText(text, pattern));
  return element(
    "span",
    "place",
    item([machine, entry.container].filter(Boolean).join(" › "), "machine"),
    item(entry.folder),
    item(entry.session && `session ${entry.session}`),
    item(entry.job && `job ${entry.job}`),
  );
}

function time(entry) {
  if (Number.isNaN(entry.time)) return element("time");
  const date = new Date(entry.time);
  const today = date.toDateString() === new Date().toDateString();
  const node = element("time", "", today ? clock.format(date) : `${calendar.format(date)}, ${clock.format(date)}`);
  node.title = node.dateTime = date.toISOString();
  return node;
}

function duration(ms) {
  if (!(ms >= 0)) return "";
  if (ms < 999.5) return `${Math.max(1, Math.round(ms))} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(1))} s`;
  const minutes = Math.floor(ms / 60_000);
  return minutes < 60 ? `${minutes} m ${Math.floor(ms / 1000) % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} m`;
}
