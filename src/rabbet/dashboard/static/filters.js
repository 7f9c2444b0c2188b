// The run list's filters: a new choice of time replaces the old one, and Escape leaves the search.

addEventListener("input", ({ target }) => {
  if (!target.matches(".filters [data-time]")) return;
  for (const other of target.form.querySelectorAll("[data-time]")) {
    if (other.dataset.time !== target.dataset.time) other.value = "";
  }
});

addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing || !event.target.matches(".filters input")) return;
  event.preventDefault(); // Browsers would empty the box, and with it the search.
  event.target.blur();
});
