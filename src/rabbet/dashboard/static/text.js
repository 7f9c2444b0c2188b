// The Copy button of each value. An exported run has this script too.

async function textOf(box) {
  const all = box.querySelector(":scope > .rest a");
  if (!all) return (box.querySelector(".source > pre") ?? box.querySelector(".value")).textContent;
  const response = await fetch(all.href, { redirect: "error" });
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

// A page that came over plain HTTP from another machine has no `navigator.clipboard`.
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  addEventListener("copy", fill);
  const done = document.execCommand("copy");
  removeEventListener("copy", fill);
  if (!done) throw new Error("The browser refused.");
}

addEventListener("click", async ({ target }) => {
  const button = target.closest("button.copy");
  if (!button) return;
  button.dataset.said = await textOf(button.closest(".text")).then(copy).then(() => "Copied", () => "Not copied");
  setTimeout(() => delete button.dataset.said, 1500);
});
