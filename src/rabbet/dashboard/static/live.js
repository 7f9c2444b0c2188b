// Keeps the page in step with the store: an event says that it changed, and the page is fetched
// again and morphed into place.
import { morph } from "./morph.js";

const page = () => document.getElementById("page");
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

let latest = 0;
let heard = null;
let catchingUp = false;
let source = null;

// Of several fetches under way, only the last one asked for is shown. A redirect, as to an
// application's sign-in page, counts as a failure.
export async function refresh() {
  const mine = ++latest;
  const response = await fetch(location.href, { redirect: "manual" });
  const fresh = parse(await response.text());
  if (mine !== latest || !response.ok) return response.ok;
  document.title = fresh.title;
  morph(page(), fresh.getElementById("page"));
  return true;
}

export async function problemOf(response) {
  const text = await response.text();
  return parse(text).getElementById("problem")?.textContent ?? text;
}

async function catchUp() {
  if (catchingUp) return;
  catchingUp = true;
  while (heard) {
    const stale = heard !== page().dataset.pulse;
    heard = null;
    if (!stale) continue;
    const began = performance.now();
    if (!(await refresh().catch(() => false))) showState("offline");
    // A page that is slow to draw is drawn less often.
    await pause(2 * (performance.now() - began));
  }
  catchingUp = false;
}

function showState(state) {
  const light = document.getElementById("live");
  light.dataset.state = state;
  light.textContent = state === "live" ? "Live" : "Offline";
}

// A browser allows six connections to a host, so a hidden tab closes its event stream.
function listen() {
  source?.close();
  if (document.hidden || !page().dataset.events) return;
  source = new EventSource(page().dataset.events);
  source.onerror = () => {
    showState("offline");
    if (source.readyState === EventSource.CLOSED) setTimeout(listen, 5000);
  };
  source.addEventListener("again", listen);
  source.onmessage = ({ data }) => {
    showState("live");
    heard = data;
    catchUp();
  };
}

// A long model call writes nothing to the store, so a timer keeps its bar growing.
setInterval(() => {
  if (document.hidden || !document.querySelector("#run-status .is-running")) return;
  heard = "tick";
  catchUp();
}, 2000);

document.addEventListener("visibilitychange", listen);
listen();
