// Building elements. A string given as a child always becomes text, never markup.

export const byId = (id) => document.getElementById(id);

export function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

// show sets an element's children. It leaves alone those that are the same,
// which keeps a selection in place and a screen reader quiet.
export function show(id, ...children) {
  const element = byId(id);
  const next = element.cloneNode();
  next.append(...children);
  patch(element, next);
}

function patch(node, next) {
  if (node.isEqualNode(next)) {
    return;
  }
  const children = [...next.childNodes];
  if (!node.cloneNode().isEqualNode(next.cloneNode())) {
    node.replaceWith(next);
  } else if (node.childNodes.length === children.length) {
    [...node.childNodes].forEach((child, i) => patch(child, children[i]));
  } else {
    node.replaceChildren(...children);
  }
}

export const badge = (mood, text) => html("span", `badge ${mood}`, text);

export const figure = (name, ...value) => html("div", "", html("dt", "", name), html("dd", "", ...value));
