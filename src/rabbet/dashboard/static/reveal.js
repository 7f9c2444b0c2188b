// Brings the visit that a link names into view: its row in the outline, and its transcript.

let revealed = null;

function revealRow() {
  const row = document.querySelector("#outline [aria-current]");
  if (!row || row.href === revealed) return;
  revealed = row.href;
  const outline = row.closest("#outline");
  const top = row.getBoundingClientRect().top - outline.getBoundingClientRect().top;
  if (top < row.offsetHeight || top > outline.clientHeight - row.offsetHeight) outline.scrollTop += top - outline.clientHeight / 2;
}

// After a reload or Back, the browser puts the page where the reader had it.
const isNew = performance.getEntriesByType("navigation")[0]?.type === "navigate" && !location.hash;
const scope = document.getElementById("scope");
if (isNew && scope?.getBoundingClientRect().top > innerHeight / 2) scope.scrollIntoView();

if (document.getElementById("outline")) {
  revealRow();
  new MutationObserver(revealRow).observe(document.getElementById("outline"), { subtree: true, childList: true, attributeFilter: ["aria-current"] });
}
