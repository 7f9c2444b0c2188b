// Keeps what is typed into an answer until it is sent or discarded. It is in the browser's own
// storage, since a restarted dashboard is opened by a new URL, often in a new tab.

const KEPT_MILLISECONDS = 7 * 24 * 3600 * 1000;
const PREFIX = `rabbet-draft ${new URL("..", import.meta.url).pathname} `;

const boxes = () => [...document.querySelectorAll("textarea[data-draft]")];
const keyOf = (box) => PREFIX + box.form.getAttribute("id");
const isEdited = (box) => box.value !== box.defaultValue && box.value.trim();
const draftOf = (box) => ({ text: box.value, about: box.dataset.draft, time: Date.now() });

// A browser may refuse its storage, or find it full. The text is still on the page then.
function store(key, draft) {
  try {
    if (draft) localStorage.setItem(key, JSON.stringify(draft));
    else localStorage.removeItem(key);
  } catch {}
}

function stored() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    return new Map(keys.map((key) => [key, JSON.parse(localStorage.getItem(key))]));
  } catch {
    return new Map();
  }
}

const seen = new WeakSet();
const left = new Map();

function restore() {
  const drafts = stored();
  for (const box of boxes().filter((box) => !seen.has(box))) {
    seen.add(box);
    const draft = drafts.get(keyOf(box));
    if (!draft || isEdited(box)) continue;
    box.value = draft.text;
    box.closest("details")?.setAttribute("open", "");
    left.get(keyOf(box))?.remove();
    left.delete(keyOf(box));
    store(keyOf(box), { ...draft, isLeft: false });
  }
}

// Shows a draft whose form has gone.
function showLeft(key, draft) {
  store(key, { ...draft, isLeft: true });
  const note = document.getElementById("left-draft").content.firstElementChild.cloneNode(true);
  note.querySelector("strong").textContent = draft.about;
  note.querySelector("textarea").value = draft.text;
  note.querySelector("button").onclick = () => {
    store(key, null);
    note.remove();
  };
  left.get(key)?.remove();
  left.set(key, note);
  document.querySelector(".notices").prepend(note);
}

// While a card's own answer is on its way, only the reply can tell why the card has gone.
function rescue(some) {
  for (const box of some) {
    if (!box.isConnected && isEdited(box) && !box.closest("[data-busy]")) showLeft(keyOf(box), draftOf(box));
  }
}

export function settleDrafts(card, wasTaken) {
  const own = [...card.querySelectorAll("textarea[data-draft]")];
  if (!wasTaken) return rescue(own);
  for (const box of own) {
    store(keyOf(box), null);
    box.value = box.defaultValue;
  }
}

addEventListener("input", ({ target }) => {
  if (target.matches("textarea[data-draft]")) store(keyOf(target), isEdited(target) && draftOf(target));
});

let before = [];
addEventListener("updating", () => (before = boxes()));
addEventListener("updated", () => {
  rescue(before);
  restore();
});

for (const [key, draft] of stored()) {
  if (Date.now() - draft.time > KEPT_MILLISECONDS) store(key, null);
  else if (draft.isLeft) showLeft(key, draft);
}
restore();
