// Events and figures in words.

const ROUTES = { page: "on the control page", terminal: "in a terminal", dialog: "in the client's dialog" };
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const person = ({ by, who }) => `${who ?? "a person"}, ${ROUTES[by] ?? by}`;
export const hostsNamed = (host) => (!host || host === "*" ? "all hosts" : host);

// Only a person's yes is green.
export function approval(answer) {
  const { by, grant } = answer;
  if (Object.hasOwn(ROUTES, by)) return { kind: "approved", label: "Approved by", text: person(answer) };
  if (by === "client")
    return { kind: "unasked quiet", label: "Let through", text: "by the client's own prompt or rules" };
  if (by === "argument")
    return { kind: "unasked held", label: "Confirmed by the model", text: "with confirm=true, not by a person" };
  return { kind: "unasked quiet", label: "Allowed by", text: [by, grant].filter(Boolean).join(" ") };
}

export function grantTerms({ host, risk, command, root, expires }) {
  return `${command ? `${command} …` : "any call"} on ${host}, up to ${risk}${root ? ", also as root" : ""}, until ${moment(expires * 1000)}`;
}

export function notice(event) {
  switch (event.event) {
    case "session_opened":
      return "Session opened";
    case "session_closed":
      return `Session closed: ${event.why}`;
    case "granted":
      return `Granted by ${person(event)}: ${grantTerms(event)}`;
    case "revoked":
      return `Grant ${event.grant} revoked by ${person(event)}`;
    case "paused":
      return `Paused ${hostsNamed(event.host)}: ${person(event)}`;
    case "resumed":
      return `Resumed ${hostsNamed(event.host)}: ${person(event)}`;
    case "settings_reloaded":
      return `Settings reloaded: ${event.keys}`;
    case "notify_failed":
      return `notify_command failed for request ${event.request}: ${event.message}`;
  }
}

export function moment(ms) {
  const date = new Date(ms);
  if (Number.isNaN(date.getTime())) return "";
  return date.toDateString() === new Date().toDateString()
    ? clock.format(date)
    : `${calendar.format(date)}, ${clock.format(date)}`;
}

export function duration(ms) {
  if (!(ms >= 0)) return "";
  if (ms < 999.5) return `${Math.max(1, Math.round(ms))} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(1))} s`;
  const minutes = Math.floor(ms / 60_000);
  return minutes < 60
    ? `${minutes} m ${Math.floor(ms / 1000) % 60} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} m`;
}
