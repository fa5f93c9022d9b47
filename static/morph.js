// Makes a part of the page equal to a fresh copy with the smallest changes, so that focus, selection, scroll and
// open panels all stay. An element with an id is the same element wherever it moves.

const KEPT_ATTRIBUTES = new Set(["open", "style", "data-loaded", "data-linked"]);

export function morph(current, fresh) {
  const focused = document.activeElement;
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = getSelection();
  const known = new Map(Array.from(current.querySelectorAll("[id]"), (element) => [element.id, element]));
  const parents = new Map(Array.from(fresh.querySelectorAll("[id]"), (element) => [element.id, element.parentNode]));
  const placed = new Set();
  const leftovers = [];

  function update(node, model) {
    if (node.nodeType !== Node.ELEMENT_NODE) {
      if (node.data !== model.data) node.data = model.data;
    } else if (!model.hasAttribute("data-keep") && !node.isEqualNode(model)) {
      if (node.hasAttribute("data-src") !== model.hasAttribute("data-src")) node.removeAttribute("data-loaded");
      copyAttributes(node, model);
      if (!model.hasAttribute("data-src")) updateChildren(node, model);
    }
  }

  function updateChildren(parent, model) {
    let next = parent.firstChild;
    for (const child of Array.from(model.childNodes)) {
      // Skip the nodes that are leaving, so that the nodes after them need not be moved.
      const staysHere = child.id && known.get(child.id)?.parentNode === parent;
      while (next && (next.id ? parents.get(next.id) !== model : staysHere)) next = next.nextSibling;
      let match = child.id ? known.get(child.id) : isAlike(next, child) ? next : null;
      if (match?.nodeName !== child.nodeName) match = null;
      const node = match ?? (child.querySelector?.("[id]") ? child.cloneNode() : child);
      if (node === next) next = next.nextSibling;
      else place(parent, node, next);
      placed.add(node);
      if (node !== child) update(node, child);
    }
    leftovers.push(...parent.childNodes);
  }

  update(current, fresh);
  for (const node of leftovers) if (!placed.has(node)) node.remove();
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
  // Moving an element empties a selection in it.
  const canSelect = (node, offset) => node.isConnected && offset <= (node.length ?? node.childNodes.length);
  const wasEmptied = !isCollapsed && getSelection().isCollapsed;
  if (wasEmptied && canSelect(anchorNode, anchorOffset) && canSelect(focusNode, focusOffset)) {
    getSelection().setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  }
}

const isAlike = (node, model) => node && !node.id && node.nodeName === model.nodeName;

function place(parent, node, before) {
  if (parent.moveBefore && parent.isConnected && node.isConnected) parent.moveBefore(node, before);
  else parent.insertBefore(node, before);
}

function copyAttributes(element, model) {
  for (const name of element.getAttributeNames()) {
    if (!KEPT_ATTRIBUTES.has(name) && !model.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}
