// Builds the page's elements. Strings only ever become text nodes.

export const find = (selector) => document.querySelector(selector);

// Children that are null, false or "" are left out.
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// Leaves unchanged text alone, so that a selection survives and a screen reader does not repeat it.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Shows `text` in the node, or hides the node if there is none.
export function showText(node, text) {
  setText(node, text);
  node.hidden = !text;
}

const builtFrom = new WeakMap();

// Gives `parent` one child for each item. An unchanged item keeps its node, and with it the user's selection, focus
// and open details.
export function showItems(parent, items, build) {
  const keys = items.map((item) => JSON.stringify(item));
  const wanted = new Set(keys);
  for (const node of [...parent.children]) {
    if (!wanted.has(builtFrom.get(node))) node.remove();
  }
  keys.forEach((key, i) => {
    const present = parent.children[i] ?? null;
    if (builtFrom.get(present) === key) return;
    const node = build(items[i]);
    builtFrom.set(node, key);
    parent.insertBefore(node, present);
  });
  while (parent.children.length > items.length) parent.lastChild.remove();
}

// Fills a card's list, and the note above it.
export function showCard(id, items, build, note) {
  showText(find(`#${id} .note`), note);
  showItems(find(`#${id} ul`), items, build);
  find(`#${id} ul`).hidden = items.length === 0;
}
