// Adds navigation without reloads, keyboard shortcuts and chart readings. Pages work without it.
import { settleDrafts } from "./drafts.js";
import { problemOf, refresh } from "./live.js";
import "./steady.js";

const toast = document.getElementById("toast");

// The cookie has taken over, so the token leaves the address bar and any link copied from it.
const address = new URL(location.href);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

function tell(message) {
  toast.firstElementChild.textContent = message;
  toast.hidden = !message;
}

const show = () => refresh().then((ok) => ok || location.reload(), () => location.reload());

async function act(form, button) {
  // A card takes one answer at a time, whichever of its forms that comes from.
  const card = form.closest(".wait") ?? form;
  if ("busy" in card.dataset) return;
  let wasTaken = false;
  const body = new URLSearchParams(new FormData(form, button));
  card.dataset.busy = "";
  tell("");
  const beside = form.querySelector(".refusal");
  beside?.replaceChildren();
  try {
    const response = await fetch(form.action, { method: "POST", body, redirect: "manual" });
    const redirected = response.type === "opaqueredirect";
    const problem = redirected ? "" : await problemOf(response);
    tell(beside ? "" : problem);
    // A redirect means success, unless it leads to a sign-in page. Then the refresh fails too.
    const isShown = await refresh();
    // The card is gone if somebody else has answered it.
    if (beside?.isConnected) beside.textContent = problem;
    else tell(problem);
    wasTaken = redirected ? isShown : response.headers.get("Rabbet-Answer") === "kept";
    if (redirected && !isShown) tell("That may not have been done. Reload the page: you may have to sign in again.");
  } catch {
    tell("The dashboard does not answer. Is its server still running?");
  } finally {
    delete card.dataset.busy;
    settleDrafts(card, wasTaken);
  }
}

function filter(form) {
  if (!form.checkValidity()) return; // A tag that is half typed.
  const given = [...new FormData(form)].filter(([, value]) => value);
  const url = new URL(form.action);
  url.search = new URLSearchParams(given);
  history.replaceState(null, "", url);
  show();
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[method=post], .filters")) return;
  event.preventDefault();
  if (form.method === "post") act(form, event.submitter);
  else filter(form);
});

let typing;
addEventListener("input", ({ target }) => {
  if (!target.form?.matches(".filters")) return;
  clearTimeout(typing);
  typing = setTimeout(filter, target.matches("select") ? 0 : 200, target.form);
});

addEventListener("click", async (event) => {
  if (event.target.closest("#toast button")) tell("");
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const url = new URL(link.href);
  const target = url.hash.slice(1);
  url.hash = "";
  history.pushState(null, "", url);
  await show();
  const panel = document.getElementById(target);
  const top = panel?.getBoundingClientRect().top;
  if (top < 0 || top > innerHeight - 120) panel.scrollIntoView();
});

addEventListener("popstate", show);

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) target.form?.requestSubmit();
  if (key === "Escape") tell("");
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select, textarea")) return;
  const search = document.querySelector("[type=search]");
  if (key === "/" && search) {
    event.preventDefault();
    search.focus();
  } else if (key === "j" || key === "k") {
    const rows = [...document.querySelectorAll("[data-row]")].filter((row) => row.checkVisibility());
    rows[Math.max(0, rows.indexOf(target) + (key === "j" ? 1 : -1))]?.focus();
  }
});

addEventListener("pointerover", ({ target }) => {
  const reading = target.closest(".chart")?.querySelector(".reading");
  if (reading) reading.textContent = target.closest(".slot")?.textContent ?? "";
});
