// Connects the event stream, the controls and the keyboard to the page.

import { counted, setText } from "./dom.js";
import { Model, isFailure, isLive, matches } from "./model.js";
import { EVERYTHING, Sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";

const MAX_ENTRIES = 40_000;
const MAX_CHARS = 100e6;
const LOADING_DRAW_MS = 500;

const $ = (id) => document.getElementById(id);
const everything = new URLSearchParams(location.search).has("all");
const model = everything ? new Model(Infinity, Infinity) : new Model(MAX_ENTRIES, MAX_CHARS);
const transcript = new Transcript($("scroller"), $("entries"), () => ($("latest").hidden = transcript.following));
const sidebar = new Sidebar($("places"), scopeChosen, drawSoon);
let pattern = null;
let failuresOnly = false;
let loaded = false;
let drawing = false;

function drawSoon() {
  if (drawing) return;
  drawing = true;
  requestAnimationFrame(() => {
    drawing = false;
    draw();
  });
}

function draw() {
  const { scope } = sidebar;
  const inScope = model.entries.filter(scope.holds);
  const shown = inScope.filter((entry) => (!failuresOnly || isFailure(entry)) && (!pattern || matches(entry, pattern)));
  const calls = (entries) => entries.reduce((sum, entry) => sum + !entry.note, 0);
  const running = inScope.filter(isLive).length;
  const narrowed = pattern || failuresOnly ? `${calls(shown).toLocaleString("en")} of ` : "";
  setText($("title"), scope.title);
  setText($("count"), `${narrowed}${counted(calls(inScope), "call")}${running ? ` · ${running} running` : ""}`);
  setText($("empty"), model.entries.length ? "Nothing matches. Esc clears the filters." : "Nothing has run yet. Commands appear here as agents run them.");
  $("empty").hidden = shown.length > 0 || !loaded;
  if (model.trimmed) $("earlier").hidden = false;
  sidebar.draw(model);
  transcript.show(shown, pattern);
}

function refilter() {
  const query = $("search").value.trim();
  pattern = query ? new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i") : null;
  $("failures").setAttribute("aria-pressed", failuresOnly);
  transcript.following = true;
  $("latest").hidden = true;
  drawSoon();
}

function scopeChosen() {
  if (document.body.classList.contains("menu-open")) $("menu").focus();
  showMenu(false);
  refilter();
}

function showMenu(open) {
  document.body.classList.toggle("menu-open", open);
  $("menu").setAttribute("aria-expanded", open);
}

function toggleFailures() {
  failuresOnly = !failuresOnly;
  refilter();
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  remembered(() => localStorage.setItem("theme", dataset.theme));
}

// A browser may forbid storage.
function remembered(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

function clearFilters() {
  $("search").value = "";
  failuresOnly = false;
  sidebar.scope = EVERYTHING;
  scopeChosen();
}

function showLink(state, text, trouble = "") {
  $("link").dataset.state = state;
  setText($("link"), text);
  setText($("trouble"), trouble);
  $("trouble").hidden = !trouble;
}

// EventSource reconnects by itself, and its Last-Event-ID makes the viewer go on where it left off.
function connect() {
  const source = new EventSource(everything ? "events?all" : "events");
  let drawn = performance.now();
  let trouble = "";
  source.onmessage = ({ data }) => {
    model.addLines(data);
    if (!loaded && performance.now() - drawn < LOADING_DRAW_MS) return;
    drawn = performance.now();
    drawSoon();
  };
  source.addEventListener("alive", ({ data }) => {
    loaded = true;
    model.setAlive(JSON.parse(data));
    showLink("up", "Live", (trouble = ""));
    drawSoon();
  });
  source.addEventListener("earlier", () => ($("earlier").hidden = false));
  source.addEventListener("trouble", ({ data }) => (trouble = JSON.parse(data)));
  source.onerror = () => {
    if (source.readyState !== EventSource.CLOSED) showLink("down", "Reconnecting", trouble);
    else showLink("down", "Disconnected", "This address has expired. Open the one that the viewer printed last.");
  };
}

const KEYS = {
  "/": () => $("search").select(),
  f: toggleFailures,
  t: toggleTheme,
  j: () => transcript.step(1),
  k: () => transcript.step(-1),
  g: () => transcript.toStart(),
  G: () => transcript.toEnd(),
  Home: () => transcript.toStart(),
  End: () => transcript.toEnd(),
  Escape: () => (document.body.classList.contains("menu-open") ? showMenu(false) : clearFilters()),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === $("search")) {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    if (event.key === "Escape") {
      $("search").value = "";
      refilter();
    }
    $("scroller").focus();
  } else if (event.key === "Enter" && event.target.tagName === "ARTICLE") {
    transcript.toggle();
  } else if (Object.hasOwn(KEYS, event.key)) {
    if (event.key === "/") $("search").focus();
    KEYS[event.key]();
  } else {
    return;
  }
  event.preventDefault();
});

$("search").oninput = refilter;
$("failures").onclick = toggleFailures;
$("theme").onclick = toggleTheme;
$("latest").onclick = () => transcript.toEnd();
$("menu").onclick = () => showMenu(!document.body.classList.contains("menu-open"));
new ResizeObserver(drawSoon).observe($("scroller"));
setInterval(() => model.entries.some(isLive) && drawSoon(), 1000);

const theme = remembered(() => localStorage.getItem("theme"));
if (theme) document.documentElement.dataset.theme = theme;
connect();
