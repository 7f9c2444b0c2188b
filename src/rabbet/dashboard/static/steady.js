// A click counts only on a button that the person has had time to see where it now is. Otherwise
// the second half of a double click would land on whatever has taken the first one's place.

const HOLD_MILLISECONDS = 700;
const ACTS = "form[method=post] button";

const timers = new WeakMap();
let before = new Map();

// An update may keep an element and give it another meaning, so that is compared too.
function survey() {
  return new Map([...document.querySelectorAll(ACTS)].map((button) => {
    const { x, y } = button.getBoundingClientRect();
    const { form, value, textContent } = button;
    return [button, [Math.round(x), Math.round(y), form.id, form.action, value, textContent].join()];
  }));
}

function hold(button) {
  button.setAttribute("aria-disabled", "true");
  clearTimeout(timers.get(button));
  timers.set(button, setTimeout(() => button.removeAttribute("aria-disabled"), HOLD_MILLISECONDS));
}

addEventListener("updating", () => (before = survey()));
addEventListener("updated", () => {
  for (const [button, place] of survey()) if (before.get(button) !== place) hold(button);
});

addEventListener("click", (event) => {
  const button = event.target.closest(ACTS);
  if (button && (event.detail > 1 || button.hasAttribute("aria-disabled"))) event.preventDefault();
}, { capture: true });
