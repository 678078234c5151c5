// The scrolling list. Only a sliding window of the entries is in the document, however many there are.

import { Card } from "./card.js";
import { setChildren } from "./dom.js";

const WINDOW = 80;
const STEP = 20;
const EDGE_PIXELS = 600;

export class Transcript {
  following = true;
  #entries = [];
  #pattern = null;
  #cards = new Map();
  #kept = null;
  #placedAt = 0; // where we last scrolled to. Only a move up from there means that the reader stops following.
  #first = 0; // the index in #entries at which the window starts

  constructor(scroller, list, onChange) {
    Object.assign(this, { scroller, list, onChange });
    scroller.addEventListener("scroll", () => this.#scrolled());
  }

  get inView() {
    const { top, bottom } = this.scroller.getBoundingClientRect();
    return [...this.#cards.values()].filter((card) => {
      const box = card.node.getBoundingClientRect();
      return box.bottom > top && box.top < bottom;
    });
  }

  show(entries, pattern) {
    const kept = this.#kept && entries.includes(this.#kept.entry) ? this.#kept : null;
    const start = this.#entries[this.#first]?.sequence ?? 0;
    [this.#entries, this.#pattern, this.#kept] = [entries, pattern, null];
    if (kept) {
      this.following = false;
      this.#slide(entries.indexOf(kept.entry) - WINDOW / 2, kept.node);
      kept.node.focus({ preventScroll: true });
      return this.onChange();
    }
    const index = this.following ? -1 : entries.findIndex((entry) => entry.sequence >= start);
    this.#slide(index < 0 ? Infinity : index);
  }

  // When a filter goes, the card that the reader is at stays where it is, and still shows its hit.
  keepPlace() {
    const { inView } = this;
    this.#kept = inView.includes(this.#focused()) ? this.#focused() : inView.at(-1);
    if (this.#kept) this.#kept.hit = this.#pattern;
  }

  scrollBy(pixels) {
    this.scroller.scrollTop += pixels;
    this.#scrolled();
  }

  toEnd() {
    this.following = true;
    this.#slide(Infinity);
    this.onChange();
  }

  toStart() {
    this.following = false;
    this.#slide(0);
    this.scroller.scrollTop = 0;
    this.#afterMove();
  }

  // Moves the focus one entry on, or to the last one in view if none has it.
  step(direction) {
    const focused = this.#focused();
    const index = this.#entries.indexOf((focused ?? this.inView.at(-1))?.entry) + (focused ? direction : 0);
    if (!this.#entries[index]) return;
    this.following = false;
    if (!this.#cards.has(this.#entries[index])) this.#slide(index - WINDOW / 2);
    const { node } = this.#cards.get(this.#entries[index]);
    node.focus({ preventScroll: true });
    node.scrollIntoView({ block: "nearest" });
    this.#afterMove();
  }

  toggle(card = this.#focused()) {
    if (!card?.node.querySelector(".fold")) return;
    card.entry.unfolded = !card.entry.unfolded;
    this.following = false;
    this.#slide(this.#first);
    if (!card.entry.unfolded) card.node.scrollIntoView({ block: "nearest" });
    this.#afterMove();
  }

  #focused() {
    return [...this.#cards.values()].find((card) => card.node.contains(document.activeElement));
  }

  #below() {
    return this.scroller.scrollHeight - this.scroller.scrollTop - this.scroller.clientHeight;
  }

  #afterMove() {
    this.following = this.#below() < 8 && this.#first + WINDOW >= this.#entries.length;
    this.onChange();
  }

  #scrolled() {
    if (this.following && this.scroller.scrollTop > this.#placedAt - 2) return;
    this.#afterMove();
    if (this.following) return;
    if (this.scroller.scrollTop < EDGE_PIXELS) this.#slide(this.#first - STEP);
    else if (this.#below() < EDGE_PIXELS) this.#slide(this.#first + STEP);
  }

  // Redraws the window from `first`, keeping what the reader is looking at where it is.
  #slide(first, anchor = null) {
    this.#first = Math.max(0, Math.min(first, this.#entries.length - WINDOW));
    const shown = this.#entries.slice(this.#first, this.#first + WINDOW);
    const cards = new Map(
      shown.map((entry) => [entry, this.#cards.get(entry) ?? new Card(entry, (card) => this.toggle(card))]),
    );
    // Buttons must not slide away under the pointer, nor others take their place.
    const inUse = this.list.querySelector(".answer:is(:hover, :focus-within)");
    anchor ??= inUse ?? (this.following ? null : this.inView.find((card) => cards.has(card.entry))?.node);
    const before = anchor?.getBoundingClientRect().top;
    const hadFocus = this.list.contains(document.activeElement);
    this.#cards = cards;
    for (const card of cards.values()) card.draw(this.#pattern);
    setChildren(
      this.list,
      [...cards.values()].map((card) => card.node),
    );
    if (hadFocus && !this.list.contains(document.activeElement)) this.scroller.focus({ preventScroll: true });
    if (anchor?.isConnected) {
      const moved = anchor.getBoundingClientRect().top - before;
      if (moved) this.scroller.scrollTop += moved;
    } else if (this.following) {
      this.scroller.scrollTop = this.scroller.scrollHeight;
    }
    this.#placedAt = this.scroller.scrollTop;
  }
}
