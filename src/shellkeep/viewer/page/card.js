// One call, or one change, in the transcript.

import { actionsFor } from "./control.js";
import { element, safeText, setChildren, setText } from "./dom.js";
import { diffLines, plainLines, previewLines } from "./lines.js";
import { isLive, isWaiting, outcome } from "./outcome.js";
import { partsOf } from "./parts.js";
import { counted, duration, moment } from "./wording.js";

const FOLD_LINES = { output: 10, diff: 24, preview: 24, reply: 16, other: 8 };
const FOLD_CHARS = 2400;
const RISKS = ["read", "change", "destructive", "blocked"];

export class Card {
  node = element("article");
  hit = null; // the search that this card goes on showing after it was cleared
  #drawn = {};
  #blocks = new Map();
  #duration = element("span", "duration");
  #fold = element("button", "fold");

  constructor(entry, onToggle) {
    this.entry = entry;
    this.node.tabIndex = -1;
    this.#fold.onclick = () => onToggle(this);
  }

  draw(search) {
    const { entry } = this;
    if (search) this.hit = null;
    const { tone, words } = entry.note ? {} : outcome(entry);
    const actions = actionsFor(entry);
    // Nothing of a request is folded away from the person who can answer it.
    const now = {
      pattern: search ?? this.hit,
      whole: Boolean(entry.unfolded || actions?.answers),
      version: entry.version,
      words,
      actions: actions?.key,
    };
    const changed = (name) => now[name] !== this.#drawn[name];
    if (changed("pattern") || changed("whole"))
      for (const key of this.#blocks.keys()) if (key !== "actions") this.#blocks.delete(key);
    if (Object.keys(now).some(changed)) {
      this.#drawn = now;
      if (entry.note) this.#drawNote();
      else this.#drawCall(tone, words, actions);
    }
    const ticking = isLive(entry) || isWaiting(entry);
    setText(
      this.#duration,
      duration(ticking ? Math.floor((Date.now() - entry.began) / 1000) * 1000 || undefined : entry.duration),
    );
  }

  #text(text) {
    return safeText(text, this.#drawn.pattern);
  }

  #drawNote() {
    this.node.className = "note";
    setChildren(this.node, [element("span", "", this.#text(this.entry.note)), this.#place(), time(this.entry)]);
  }

  #drawCall(tone, words, actions) {
    const { entry } = this;
    const title = entry.command ?? entry.tool;
    this.node.className = `call ${tone}`;
    this.node.setAttribute("aria-label", `${title.slice(0, 80)}: ${words}`);
    const risk = RISKS.includes(entry.risk) && element("span", `badge risk ${entry.risk}`, entry.risk);
    const facts = element(
      "div",
      "facts",
      risk,
      words && element("span", `badge outcome ${tone}`, this.#text(words)),
      this.#duration,
    );
    const command = this.#block("command", `${entry.isShell} ${title}`, () => {
      const [lines, cut] = this.#excerpt(plainLines(title), FOLD_LINES.other);
      const text = this.#text(lines.map((line) => line.text).join("\n"));
      return { cut, node: entry.isShell ? element("code", "command", text) : element("span", "command tool", text) };
    });
    const all = partsOf(entry);
    const hasDiff = all.some((part) => part.kind === "diff");
    const parts = all.map((part) =>
      part.pieces
        ? this.#output(part)
        : this.#block(part.key ?? part, `${hasDiff}${part.label}${part.text}`, () => this.#part(part, hasDiff)),
    );
    const head = this.#block("head", null, () => ({ node: element("header") })).node;
    setChildren(head, [command.node, facts]);
    const via = [entry.command && entry.tool, entry.client].filter(Boolean).join(" · ");
    const reasons = entry.risk !== "read" && entry.reasons.length > 0 && !entry.request;
    const nodes = [
      head,
      element("div", "meta", time(entry), this.#place(), via && element("span", "via", this.#text(via))),
      reasons && element("div", "reasons", this.#text(entry.reasons.join(" · "))),
      ...parts.map((block) => block.node),
      (entry.unfolded || [command, ...parts].some((block) => block.cut)) && this.#foldButton(all),
      actions && this.#block("actions", actions.key, () => ({ node: actions.make() })).node,
    ];
    setChildren(this.node, nodes.filter(Boolean));
  }

  #foldButton(parts) {
    const { unfolded, hasGaps, command = "" } = this.entry;
    const count = (text) => text.replace(/\n$/, "").split("\n").length;
    const lines = parts
      .flatMap((part) => part.pieces ?? part)
      .reduce((sum, item) => sum + (item.stream ? (item.lines ??= count(item.text)) : count(item.text)), 0);
    setText(
      this.#fold,
      unfolded
        ? "Show less"
        : `Show all ${counted(lines || count(command), "line")}${hasGaps ? " · some output was not logged" : ""}`,
    );
    this.#fold.setAttribute("aria-expanded", Boolean(unfolded));
    return this.#fold;
  }

  #block(key, content, make) {
    let block = this.#blocks.get(key);
    if (!block || block.content !== content) this.#blocks.set(key, (block = { content, ...make() }));
    return block;
  }

  #part({ kind, label, text }, hasDiff) {
    const isListing = ["diff", "reply", "preview", "changed", "undo"].includes(kind);
    const all =
      kind === "preview" ? previewLines(text, this.entry, hasDiff) : isListing ? diffLines(text) : plainLines(text);
    const [lines, cut] = this.#excerpt(all, FOLD_LINES[kind] ?? FOLD_LINES.other);
    const heading = label && element("b", "", this.#text(`${label} `));
    if (!isListing)
      return {
        cut,
        node: element("div", `part ${kind}`, heading, this.#text(lines.map((line) => line.text).join("\n"))),
      };
    const rows = lines.map((line) => element("div", line.tone, this.#text(line.text || " ")));
    return { cut, node: element("div", `listing ${kind}`, heading, rows) };
  }

  // Folded output shows its end, or the lines around the first match.
  #output(part) {
    const { pattern, whole } = this.#drawn;
    const block = this.#block(part.key ?? part, null, () => {
      return {
        node: element("div", part.kind),
        heading: part.label && element("b", "", part.label),
        drawn: new WeakMap(),
      };
    });
    let { pieces } = part;
    block.cut = false;
    if (!whole) {
      const end = tailOf(pieces);
      const isHit = (piece) => piece.text.search(pattern) >= 0;
      const hit = end.cut && pattern && !end.pieces.some(isHit) && pieces.find(isHit);
      const around = hit && this.#excerpt(plainLines(hit.text), FOLD_LINES.output)[0];
      pieces = hit ? [{ ...hit, text: around.map((line) => line.text).join("\n") }] : end.pieces;
      block.cut = end.cut;
    }
    block.node.classList.toggle("cut", block.cut && !pieces[0].text.startsWith("… "));
    for (const piece of pieces) {
      if (!block.drawn.has(piece)) block.drawn.set(piece, element("pre", piece.stream, this.#text(piece.text)));
    }
    setChildren(block.node, [block.heading, ...pieces.map((piece) => block.drawn.get(piece))].filter(Boolean));
    return block;
  }

  // The first lines, or those from the first match on, and whether that is less than all.
  #excerpt(all, most) {
    const { pattern, whole } = this.#drawn;
    const hasHit = (line) => Boolean(pattern) && line.text.search(pattern) >= 0;
    if (whole) return [all, false];
    let lines = fitted(all, most);
    if (lines.length === all.length && lines.at(-1)?.text === all.at(-1)?.text) return [all, false];
    const at = lines.some(hasHit) ? -1 : all.findIndex(hasHit);
    if (at >= 0) {
      const { text, tone } = all[at];
      lines = fitted(
        [{ tone, text: `… ${text.slice(Math.max(0, text.search(pattern) - 200))}` }, ...all.slice(at + 1, at + most)],
        most,
      );
    }
    lines.at(-1).text += " …";
    return [lines, true];
  }

  #place() {
    const { user, host, container, folder, session, job, parent } = this.entry;
    const item = (text, className = "") => text && element("span", className, this.#text(text));
    return element(
      "span",
      "place",
      item([[user, host].filter(Boolean).join("@"), container].filter(Boolean).join(" › "), "machine"),
      item(folder),
      item(session && `session ${session}`),
      item(job && `job ${job}`),
      item(parent?.members && "one of several hosts"),
    );
  }
}

function fitted(all, most) {
  const lines = [];
  let chars = FOLD_CHARS;
  for (const line of all.slice(0, most)) {
    if (chars > 0) lines.push({ ...line, text: line.text.slice(0, chars) });
    chars -= line.text.length;
  }
  return lines;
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

function time(entry) {
  const node = element("time", "", moment(entry.time));
  if (node.textContent) node.title = node.dateTime = new Date(entry.time).toISOString();
  return node;
}
