// The page's line to the viewer: one stream of events, and questions and actions beside it.

const RETRY_MS = 500;
const PATIENCE_MS = 3000;
const GONE =
  "The viewer no longer answers at this address. If it was started again, open the address that it printed; else run `shellkeep watch`.";
const EXPIRED = "This address has expired. Open the one that the viewer printed last.";

// `on` has a handler for `lines`, `down` and each named event. After a break it goes on where it left off.
export function follow(everything, on) {
  let [position, trouble, downSince] = ["", "", null];

  function connect() {
    const source = new EventSource(`events?${everything ? "all&" : ""}after=${position}`);
    source.onmessage = ({ data, lastEventId }) => {
      position = lastEventId;
      on.lines(data);
    };
    for (const name of ["alive", "earlier", "standing"])
      source.addEventListener(name, ({ data }) => on[name](JSON.parse(data)));
    source.addEventListener("alive", () => ([trouble, downSince] = ["", null]));
    source.addEventListener("trouble", ({ data }) => (trouble = JSON.parse(data)));
    source.onerror = () => {
      source.close();
      retry();
    };
  }

  // A stream does not say why it failed, so a plain request finds out.
  async function retry() {
    downSince ??= performance.now();
    const response = await fetch("events", { method: "HEAD" }).catch(() => null);
    if (response?.status === 403) return on.down("Disconnected", EXPIRED);
    if (!response && performance.now() - downSince > PATIENCE_MS) on.down("Disconnected", GONE);
    else on.down("Reconnecting", trouble);
    setTimeout(response ? connect : retry, RETRY_MS);
  }

  connect();
}

// Throws an error whose message is fit to show.
export async function ask(path, options) {
  const response = await fetch(path, options).catch(() => Promise.reject(new Error("The viewer does not answer.")));
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

// Under the page's own referrer policy, a browser may give the origin of a POST as "null".
export const post = (action, values) =>
  ask(action, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(values),
    referrerPolicy: "strict-origin",
  });
