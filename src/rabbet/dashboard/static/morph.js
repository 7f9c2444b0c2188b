// Makes one tree look like another in place, so that focus, selection, scrolling, open panels
// and typed text all stay as the reader left them. Elements with an id keep their identity, and
// one that is marked `data-kept` is left as it is.

// The reader controls these, so an update from the server leaves them alone.
const READERS = new Set(["open", "data-busy", "data-said", "aria-disabled"]);

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.hasAttribute("data-kept") && !old.isEqualNode(fresh)) {
    copyAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

const idOf = (node) => node.getAttribute?.("id") ?? null;

// The node at `next` if it is of the same kind, or for an element, the one after any text there.
function alike(child, next) {
  while (next?.nodeType === Node.TEXT_NODE && child.nodeType === Node.ELEMENT_NODE) next = next.nextSibling;
  return next?.nodeName === child.nodeName && !idOf(next) ? next : null;
}

function morphChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map(idOf));
  const kept = new Map();
  for (const child of [...old.children].filter(idOf)) {
    if (wanted.has(idOf(child))) kept.set(idOf(child), child);
    else child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const twin = idOf(child) ? kept.get(idOf(child)) : alike(child, next);
    if (!twin) {
      old.insertBefore(child, next);
      continue;
    }
    // Moving an element would take its focus, so what stands before it gives way instead.
    while (next !== twin) next = dropped(next);
    kept.delete(idOf(twin));
    next = twin.nextSibling;
    morph(twin, child);
  }
  while (next) next = dropped(next);

  function dropped(node) {
    const after = node.nextSibling;
    kept.delete(idOf(node));
    node.remove();
    return after;
  }
}
