// Connects the event stream, the controls and the keyboard to the page.

import { drawOrders, setStanding } from "./control.js";
import { $, setText } from "./dom.js";
import { Filters } from "./filters.js";
import { follow } from "./link.js";
import { Looks } from "./looks.js";
import { Model, hasCard } from "./model.js";
import { isLive } from "./outcome.js";
import { Sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";
import { counted } from "./wording.js";

const MAX_ENTRIES = 40_000;
const MAX_CHARS = 100e6;
const LOADING_DRAW_MS = 500;
const LINE_PIXELS = 40;

const filters = new Filters();
const model = filters.has("all") ? new Model(Infinity, Infinity) : new Model(MAX_ENTRIES, MAX_CHARS);
const looks = new Looks(model, drawSoon);
const transcript = new Transcript($("scroller"), $("entries"), () => ($("latest").hidden = transcript.following));
const sidebar = new Sidebar($("places"), choose, drawSoon);
let loaded = false;
let drawing = false;
let drawnAt = performance.now();

function drawSoon() {
  drawWaiting(); // a tab in the background gets no frames, and that is when its title matters
  if (drawing) return;
  drawing = true;
  requestAnimationFrame(() => {
    drawing = false;
    draw();
  });
}

function drawWaiting() {
  const waiting = loaded ? model.requests.waiting : 0;
  const title = waiting ? `(${waiting}) Shellkeep` : "Shellkeep";
  if (document.title !== title) document.title = title;
  setText($("waiting"), `${waiting} waiting`);
  $("waiting").hidden = !waiting && !filters.has("waiting");
}

function draw() {
  drawnAt = performance.now();
  const ofChanges = filters.has("changes");
  const inScope = filters.inScope(ofChanges ? (looks.changes ?? []) : model.entries.filter(hasCard));
  const shown = filters.narrow(inScope);
  const calls = (entries) => entries.reduce((sum, entry) => sum + !entry.note, 0);
  const running = inScope.filter(isLive).length;
  const narrowed = filters.narrows ? `${calls(shown).toLocaleString("en")} of ` : "";
  setText($("title"), filters.title);
  setText(
    $("count"),
    `${narrowed}${counted(calls(inScope), ofChanges ? "change" : "call")}${running ? ` · ${running} running` : ""}`,
  );
  setText($("remark"), ofChanges ? looks.note : "");
  $("empty").hidden = shown.length > 0 || !loaded;
  if (!shown.length) setText($("empty"), whyEmpty(ofChanges, inScope));
  if (model.trimmed) $("earlier").hidden = false;
  $("earlier").href = filters.address("all");
  for (const name of ["failures", "waiting"]) $(name).setAttribute("aria-pressed", filters.has(name));
  sidebar.draw(model, filters.scope);
  drawOrders(filters.scope.host);
  transcript.show(shown, filters.pattern);
  if (loaded)
    looks.refresh(
      transcript.inView.map((card) => card.entry),
      ofChanges,
    );
}

function whyEmpty(ofChanges, inScope) {
  if (ofChanges && !looks.changes?.length)
    return looks.changes || looks.note ? "No change is on record." : "Looking for changes…";
  if (!ofChanges && !model.entries.length) return "Nothing has run yet. Commands appear here as agents run them.";
  if (filters.has("waiting") && !model.requests.waiting) return "Nothing waits. Esc shows everything again.";
  const gaps = filters.pattern ? inScope.filter((entry) => entry.hasGaps).length : 0;
  return `Nothing matches${gaps ? `, but ${counted(gaps, "call")} printed more than was logged` : ""}. Esc clears the filters.`;
}

function refilter(changes) {
  filters.set(changes);
  transcript.following = true;
  $("latest").hidden = true;
  drawSoon();
}

function choose(scope) {
  if (document.body.classList.contains("menu-open")) $("menu").focus();
  showMenu(false);
  filters.choose(scope);
  looks.expire();
  refilter({});
}

function showMenu(open) {
  document.body.classList.toggle("menu-open", open);
  $("menu").setAttribute("aria-expanded", open);
}

const toggle = (name) => refilter({ [name]: filters.has(name) ? null : "" });

// What the count in the bar counts must all be there, whatever was filtered.
function toggleWaiting() {
  const waiting = filters.has("waiting") ? null : "";
  $("search").value = "";
  filters.choose({});
  refilter({ q: null, failures: null, waiting });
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

function clearSearch() {
  if (filters.pattern) transcript.keepPlace();
  $("search").value = "";
  refilter({ q: null });
}

// The Changes view is left only once nothing in it is filtered.
function clearFilters() {
  filters.choose(filters.has("changes") && filters.narrows ? { changes: "" } : {});
  filters.set({ failures: null });
  clearSearch();
}

function showLink(state, text, trouble = "") {
  $("link").dataset.state = state;
  setText($("link"), text);
  setText($("trouble"), trouble);
  $("trouble").hidden = !trouble;
}

const pageBy = (pages) => transcript.scrollBy(pages * ($("scroller").clientHeight - LINE_PIXELS));

const KEYS = {
  "/": () => ($("search").focus(), $("search").select()),
  f: () => toggle("failures"),
  w: toggleWaiting,
  c: () => choose(filters.has("changes") ? {} : { changes: "" }),
  t: toggleTheme,
  j: () => transcript.step(1),
  k: () => transcript.step(-1),
  g: () => transcript.toStart(),
  G: () => transcript.toEnd(),
  Home: () => transcript.toStart(),
  End: () => transcript.toEnd(),
  PageUp: () => pageBy(-1),
  PageDown: () => pageBy(1),
  ArrowUp: () => transcript.scrollBy(-LINE_PIXELS),
  ArrowDown: () => transcript.scrollBy(LINE_PIXELS),
  Escape: () => (document.body.classList.contains("menu-open") ? showMenu(false) : clearFilters()),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("granting").open) return;
  if (target === $("search") && (key === "Enter" || key === "Escape")) {
    if (key === "Escape") clearSearch();
    $("scroller").focus();
  } else if (target.tagName === "INPUT" && !key.startsWith("Page")) {
    if (key !== "Escape") return;
    target.closest("article").focus();
  } else if (key === "Enter" && target.tagName === "ARTICLE") {
    transcript.toggle();
  } else if (Object.hasOwn(KEYS, key)) {
    KEYS[key]();
  } else {
    return;
  }
  event.preventDefault();
});

$("search").value = filters.query;
$("search").oninput = () => ($("search").value ? refilter({ q: $("search").value }) : clearSearch());
$("failures").onclick = () => toggle("failures");
$("waiting").onclick = toggleWaiting;
$("theme").onclick = toggleTheme;
$("latest").onclick = () => transcript.toEnd();
$("menu").onclick = () => showMenu(!document.body.classList.contains("menu-open"));
$("scroller").addEventListener("scrollend", drawSoon);
new ResizeObserver(drawSoon).observe($("scroller"));
setInterval(drawSoon, 1000); // clocks run, requests expire and jobs are looked at

const theme = remembered(() => localStorage.getItem("theme"));
if (theme) document.documentElement.dataset.theme = theme;

follow(filters.has("all"), {
  lines(data) {
    model.addLines(data);
    if (loaded || performance.now() - drawnAt > LOADING_DRAW_MS) drawSoon();
  },
  alive(servers) {
    loaded = true;
    model.setAlive(servers);
    showLink("up", "Live");
    drawSoon();
  },
  standing(now) {
    model.setTickets(now.waiting);
    setStanding(now);
    drawSoon();
  },
  earlier: () => ($("earlier").hidden = false),
  down(text, trouble) {
    setStanding(null);
    showLink("down", text, trouble);
    drawSoon();
  },
});
