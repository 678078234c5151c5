// Logged text reaches the page only as text nodes, through these.

export const $ = (id) => document.getElementById(id);

// Control, direction and zero-width characters, with which one command could pass for another.
const HIDDEN = /((?:(?![\t\n\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])+|\[REDACTED:[\w-]+\])/u;

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

// Hidden characters are spelt out, and masks and matches of the search are marked.
export function safeText(text, pattern) {
  const nodes = document.createDocumentFragment();
  text.split(HIDDEN).forEach((run, index) => {
    if (index % 2 === 0) {
      (pattern ? run.split(pattern) : [run]).forEach((bit, at) =>
        nodes.append(at % 2 ? element("mark", "", bit) : bit),
      );
    } else {
      nodes.append(
        run[0] === "[" ? element("span", "mask", run) : element("span", "control", [...run].map(spell).join("")),
      );
    }
  });
  return nodes;
}

function spell(character) {
  const hex = character.codePointAt(0).toString(16);
  if (character === "\r") return "\\r";
  return hex.length <= 2 ? `\\x${hex.padStart(2, "0")}` : `\\u{${hex}}`;
}

// Makes `nodes` the children and leaves those in place that already are, so focus and selections survive.
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
