// Building and updating elements. Text only ever enters the page as text nodes and attribute values.
"use strict";

const byId = (id) => document.getElementById(id);
const present = (part) => part !== null && part !== undefined && part !== false;

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(present));
  return node;
}

const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ") || null;

// Changes only what differs, so that an update keeps the reader's focus and selected text.
function fill(parent, ...children) {
  const focused = document.activeElement;
  const key = parent.contains(focused) && focused.dataset.key;
  morph(parent, el("div", {}, ...children));
  if (key && document.activeElement.dataset.key !== key) {
    [...parent.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key)?.focus({ preventScroll: true });
  }
}

function morph(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  wanted.forEach((node, at) => {
    const standing = old.childNodes[at];
    if (!standing) old.append(node);
    else if (standing.nodeName !== node.nodeName) standing.replaceWith(node);
    else if (standing.isEqualNode(node)) return;
    else if (node.nodeType === Node.TEXT_NODE) standing.data = node.data;
    else {
      for (const name of standing.getAttributeNames()) if (!node.hasAttribute(name)) standing.removeAttribute(name);
      for (const { name, value } of node.attributes) standing.setAttribute(name, value);
      morph(standing, node);
    }
  });
}

// Plotly needs plain colours, and a theme's variables resolve only on an element.
function colour(variable) {
  const swatch = byId("swatch");
  swatch.style.color = `var(--${variable})`;
  return getComputedStyle(swatch).color;
}

function rowsOf(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, at) => {
    const row = {};
    for (const name of names) row[name] = columns[name][at];
    return row;
  });
}

function queryOf(parameters) {
  return `?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => present(value) && value !== ""))}`;
}

// A link to the view that differs from `view` by `change`. main.js follows it without a reload.
function link(view, key, change, attributes, ...children) {
  const href = queryOf({ ...view, ...change });
  return el("a", { href, "data-key": key, "data-change": JSON.stringify(change), ...attributes }, ...children);
}
