// Where a call stands, in a tone and in words.

export const SEVERAL_HOSTS = "several hosts";

const OPEN = { pending: "starting", running: "running", job: "job running", terminal: "program running" };
const UNANSWERED = { waiting: "held", approved: "held", declined: "bad", expired: "quiet", used: "quiet" };
const REQUEST_WORDS = { approved: "approved, not run yet", expired: "expired, not run", used: "not run by this call" };

export const isBackgroundJob = (entry) => Boolean(entry.job) && !entry.job.startsWith("fg-");
export const isWaiting = (entry) =>
  entry.request?.holder === entry && !entry.ran && requestState(entry.request) === "waiting";
export const isFailure = (entry) => !entry.note && outcome(entry).tone === "bad";

export function isLive(entry) {
  if (entry.state in OPEN && entry.tool !== "hook" && (!entry.orphaned || entry.seenRunning)) return true;
  return entry.members?.some(isLive) ?? false;
}

export function requestState({ state, ticket, expires, lasting, holder }) {
  const lapsed = !ticket && (Date.now() > expires || (holder.orphaned && !lasting));
  return lapsed && (state === "waiting" || state === "approved") ? "expired" : state;
}

export function outcome(entry) {
  const [tone, words] = ofRequest(entry) ?? ofGroup(entry) ?? ofCall(entry);
  return { tone, words };
}

function ofRequest(entry) {
  if (entry.ran || entry.request?.holder !== entry) return null;
  const state = requestState(entry.request);
  if (entry.state !== "previewed" && state !== "waiting" && state !== "declined") return null;
  return [UNANSWERED[state] ?? "quiet", REQUEST_WORDS[state] ?? state];
}

function ofGroup({ members, state, isRolling }) {
  if (!members || state !== "done") return null;
  const where = (count) => {
    // The hosts that a rolling change never came to are not among its members.
    if (isRolling) return count === 1 ? "1 host" : `${count} hosts`;
    return count === members.length ? "every host" : `${count} of ${members.length} hosts`;
  };
  const [live, failed] = [members.filter(isLive).length, members.filter(isFailure).length];
  if (live) return ["live", `running on ${where(live)}${failed ? `, failed on ${failed}` : ""}`];
  if (failed) return ["bad", `failed on ${where(failed)}`];
  const unsure = members.map(outcome).find(({ tone }) => tone !== "good");
  return unsure && [unsure.tone, unsure.words];
}

function ofCall(entry) {
  const { state, ending } = entry;
  if (state === "refused" || state === "failed") return ["bad", state];
  if (state === "listed") return ["quiet", ""];
  if (state !== "done") {
    if (isLive(entry)) return ["live", OPEN[state]];
    if (entry.tool === "hook") return ["quiet", "handed to the client"];
    return isBackgroundJob(entry) ? ["quiet", "job, end not seen"] : ["bad", "interrupted"];
  }
  if (ending.timed_out) return ["bad", "timed out"];
  if (ending.status === "stopped") return ["held", "stopped"];
  if (ending.status !== "done") return ["bad", String(ending.status)];
  if (ending.exit_code) return ["bad", `exit ${ending.exit_code}`];
  if (ending.left_running) return ["quiet", "left running"];
  if (ending.exit_code === 0) return ["good", entry.isShell || entry.tool === "session_terminal" ? "exit 0" : "done"];
  if (entry.tool === "hook") return ["quiet", "handed to the client"];
  // The first release logged no end of a terminal's program.
  return entry.tool === "session_terminal" ? ["quiet", "screen shown"] : ["good", "done"];
}
