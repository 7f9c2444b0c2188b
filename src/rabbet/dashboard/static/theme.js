// Not a module, so that it runs before the first paint and a chosen theme never flashes.
document.documentElement.classList.add("scripted");
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

addEventListener("click", ({ target }) => {
  if (!target.closest("#theme")) return;
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Back at the system's own theme, the page follows the system again.
  if (root.dataset.theme === system) localStorage.removeItem("theme");
  else localStorage.theme = root.dataset.theme;
});
