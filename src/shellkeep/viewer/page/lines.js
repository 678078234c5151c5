// Text as lines, each with a tone: diffs are coloured, and a preview leads with what is new to the reader.

const CHANGED = { "+": "added", "-": "removed" };
const LAST = new Set(["Risk", "Host", "User", "Folder", "Container", "File", "Why"]);

export const plainLines = (text) =>
  text
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => ({ text: line }));

// The deleted line `-- note` reads `--- note`, so a file's header is known only by the hunk that follows it.
export function diffLines(text) {
  const lines = plainLines(text);
  const starts = (index, prefix) => lines[index]?.text.startsWith(prefix);
  const isHeader = (index) => starts(index, "--- ") && starts(index + 1, "+++ ") && starts(index + 2, "@@ ");
  let inHunk = false;
  lines.forEach((line, index) => {
    if (isHeader(index) || isHeader(index - 1) || starts(index, "diff --git ")) [line.tone, inHunk] = ["file", false];
    else if (starts(index, "@@ ")) [line.tone, inHunk] = ["hunk", true];
    else if (inHunk) line.tone = CHANGED[line.text[0]];
  });
  return lines;
}

// Effects, then the diff, then the rest. Only what the card says in the very same words is left out.
export function previewLines(text, entry, hasDiff) {
  const said = {
    Risk: entry.risk,
    Host: entry.host,
    User: entry.user,
    Folder: entry.folder,
    Container: entry.container,
    Command: entry.command,
  };
  const [effects, diffs, rest] = [[], [], []];
  for (const item of text.split(/\n(?! {4})/)) {
    const [, name, quoted = ""] = /^([^:\n]+):(?: |\n {4})(.*)$/s.exec(item) ?? [];
    const value = quoted.replaceAll("\n    ", "\n");
    if (Object.hasOwn(said, name) && said[name] === value) continue;
    if (name === "Diff") diffs.push(hasDiff ? [] : diffLines(value));
    else if (LAST.has(name)) rest.push(plainLines(item).map((line) => ({ ...line, tone: "aside" })));
    else effects.push(plainLines(item));
  }
  return [...effects, ...diffs, ...rest].flat();
}
