// Sends the forms that lead to another page. One that comes back, with a problem or another row,
// is morphed into place, so that typed text and chosen files stay.
import { problemOf } from "./live.js";
import { morph } from "./morph.js";

function tell(message) {
  const toast = document.getElementById("toast");
  toast.firstElementChild.textContent = message;
  toast.hidden = !message;
}

function bodyOf(form, button) {
  const data = new FormData(form, button);
  const isEdit = button?.matches(".change");
  if (form.enctype === "multipart/form-data" && !isEdit) return data;
  return new URLSearchParams([...data].filter(([, value]) => typeof value === "string"));
}

function showAgain(form, fresh) {
  const known = new Set(form.elements);
  morph(form.firstElementChild, fresh.firstElementChild);
  const problem = form.querySelector(".problem");
  problem?.closest("details")?.setAttribute("open", "");
  const controls = [...(problem?.closest(".field") ?? form).querySelectorAll("textarea, select, input:not([type=hidden])")];
  (problem ? problem.closest(".field") && controls[0] : controls.find((each) => !known.has(each)))?.focus();
  problem?.scrollIntoView({ block: "nearest" });
}

// Says whether the browser is on its way to another page.
async function send(form, button) {
  const request = { method: "POST", body: bodyOf(form, button), headers: { "Rabbet-Script": "1" }, redirect: "manual" };
  const response = await fetch(form.getAttribute("action"), request);
  const next = response.headers.get("Rabbet-Location");
  if (next) {
    location.assign(next);
    return true;
  }
  const page = new DOMParser().parseFromString(await response.clone().text(), "text/html");
  const fresh = page.getElementById(form.getAttribute("id"));
  if (fresh) showAgain(form, fresh);
  else if (response.type === "opaqueredirect") tell("You have been signed out. Sign in again in another tab, and what you have typed here is kept.");
  else tell(await problemOf(response));
  return false;
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-leaves]")) return;
  event.preventDefault();
  event.stopPropagation();
  if ("busy" in form.dataset) return;
  form.dataset.busy = "";
  tell("");
  const isLeaving = await send(form, event.submitter).catch(() => tell("The dashboard does not answer. Is its server still running?"));
  if (!isLeaving) delete form.dataset.busy;
}, { capture: true });

addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("[data-leaves]")) delete form.dataset.busy;
});

// A chat follows its reply for as long as the reader stays at its end.
let wasAtEnd = false;
addEventListener("updating", () => {
  wasAtEnd = document.querySelector("#chat ~ #start")?.getBoundingClientRect().top < innerHeight;
});
addEventListener("updated", () => wasAtEnd && document.getElementById("start")?.scrollIntoView({ block: "nearest" }));
