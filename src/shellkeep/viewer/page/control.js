// The buttons of `watch --control`. They show once the viewer has said what stands, which a read-only one never does.

import { $, element, safeText, setChildren, setText } from "./dom.js";
import { post } from "./link.js";
import { isBackgroundJob, isLive, isWaiting } from "./outcome.js";
import { grantTerms, hostsNamed } from "./wording.js";

const ARMING_MS = 500;

let standing = null;
let ordersDrawn = null;

export function setStanding(now) {
  standing = now;
  const pauses = (now?.paused ?? []).map((host) =>
    banner("held", `Paused: only reads run on ${hostsNamed(host)}.`, "Resume", () => post("resume", { host })),
  );
  const grants = (now?.grants ?? []).map(({ id, ...terms }) =>
    banner("live", `Granted: ${grantTerms(terms)}.`, "Revoke", () => post("revoke", { id })),
  );
  const look = JSON.stringify([now?.paused, now?.grants]);
  if ($("standing").look !== look) setChildren($("standing"), [...pauses, ...grants]);
  $("standing").look = look;
  if (now)
    setChildren(
      $("hosts"),
      now.hosts.map((name) => new Option(name)),
    );
}

// Pausing goes for the host that is chosen, or else for all.
export function drawOrders(chosen) {
  const host = standing?.hosts.includes(chosen) ? chosen : "*";
  $("orders").hidden = !standing;
  if (ordersDrawn === host) return;
  ordersDrawn = host;
  const grant = element("button", "", "Grant…");
  grant.onclick = () => openGrant(host === "*" ? "" : host);
  setChildren($("orders"), [
    complaint(),
    action(`Pause ${hostsNamed(host)}`, "held", () => post("pause", { host })),
    grant,
  ]);
}

// What a person can do about an entry now. The row is made anew only when `key` changes.
export function actionsFor(entry) {
  const ticket = standing && isWaiting(entry) && entry.request.ticket;
  if (ticket) return { key: ticket.seal, answers: true, make: () => answerRow(ticket, entry) };
  if (standing && entry.undo?.restored.length) return { key: entry.undo.seal, make: () => undoRow(entry) };
  const running = standing && stoppable(entry);
  if (running?.length)
    return {
      key: "stop",
      make: () =>
        row(
          "",
          action("Stop", "bad", () => Promise.all(stoppable(entry).map(stop))),
        ),
    };
  return null;
}

function stoppable(entry) {
  if (entry.members) return entry.members.flatMap(stoppable);
  return entry.state === "job" || (entry.state === "running" && isLive(entry) && entry.isShell) ? [entry] : [];
}

const stop = (entry) =>
  isBackgroundJob(entry)
    ? post("end_job", { id: entry.job })
    : post("end_call", { server: entry.server, call: entry.call });

function answerRow({ id, seal, host }, { risk }) {
  const reason = Object.assign(element("input"), {
    placeholder: "Reason for a no (optional)",
    ariaLabel: "Reason for a no",
    maxLength: 1000,
  });
  const decline = action("Decline", "bad", () => post("decline", { id, seal, reason: reason.value }));
  reason.onkeydown = (event) => void (event.key === "Enter" && !event.isComposing && decline.click());
  const grant = element("button", "", "Grant…");
  grant.onclick = () => openGrant(host.includes(",") ? "" : host, risk);
  return row("answer", armed(action("Approve", "good", () => post("approve", { id, seal }))), reason, decline, grant);
}

// An undo that is turned down brings a new plan, and with that a new row, which must still say why.
function undoRow(entry) {
  const { seal } = entry.undo;
  const undo = async () => {
    entry.turnedDown = "";
    await post("undo", { id: entry.change.id, seal }).catch((error) => (entry.turnedDown = error.message));
    entry.undo &&= { ...entry.undo, asOf: null };
    if (entry.turnedDown) throw new Error(entry.turnedDown);
  };
  const node = row("answer", armed(action("Undo", "held", undo)));
  setText(node.lastChild, entry.turnedDown ?? "");
  return node;
}

function openGrant(host, risk = "change") {
  const form = $("granting").querySelector("form");
  form.reset();
  form.elements.host.value = host;
  form.elements.risk.value = risk === "destructive" ? risk : "change";
  setText(form.querySelector(".complaint"), "");
  form.elements.cancel.onclick = () => $("granting").close();
  form.onsubmit = (event) => {
    event.preventDefault();
    const values = { ...Object.fromEntries(new FormData(form)), root: form.elements.root.checked };
    attempt(form, () => post("grant", values).then(() => $("granting").close()));
  };
  $("granting").showModal();
}

const complaint = () => Object.assign(element("span", "complaint"), { role: "alert" });
const row = (kind, ...controls) => element("div", `actions ${kind}`, controls, complaint());
const banner = (tone, text, label, act) => row(tone, element("span", "terms", safeText(text)), action(label, "", act));

function action(label, tone, act) {
  const button = element("button", tone, label);
  button.onclick = async () => {
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true"; // unlike `disabled`, this keeps the focus
    await attempt(button.parentNode, act);
    button.ariaDisabled = null;
  };
  return button;
}

// A click that was meant for what stood here a moment ago must not count for this.
function armed(button) {
  button.ariaDisabled = "true";
  setTimeout(() => (button.ariaDisabled = null), ARMING_MS);
  return button;
}

async function attempt(place, act) {
  const said = place.querySelector(".complaint");
  setText(said, "");
  await act().catch((error) => setText(said, error.message));
}
