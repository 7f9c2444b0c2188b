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
let alarm = null;

// Of several fetches under way, only the last one asked for is shown. A redirect, as to an
// application's sign-in page, counts as a failure.
export async function refresh() {
  const mine = ++latest;
  const response = await fetch(location.href, { redirect: "manual" });
  if (!response.ok) {
    await explain(response);
    return false;
  }
  const fresh = parse(await response.text());
  if (mine !== latest) return true;
  document.title = fresh.title;
  dispatchEvent(new Event("updating"));
  morph(page(), fresh.getElementById("page"));
  dispatchEvent(new Event("updated"));
  notify("");
  watchClock();
  return true;
}

function notify(message) {
  const notice = document.getElementById("notice");
  if (notice.textContent !== message) notice.textContent = message;
}

// Says why the page can no longer be had. No response means that no server answered.
async function explain(response) {
  const kept = "What you have typed is kept.";
  showState(response?.status === 404 ? "gone" : "offline");
  if (!response) notify(`The dashboard does not answer, so this page may be out of date. ${kept}`);
  else if (response.type === "opaqueredirect") notify(`You have been signed out. Reload the page to sign in. ${kept}`);
  else if (response.status === 401) notify(`This page is no longer let in. ${await problemOf(response)} ${kept}`);
  else if (response.status === 404) notify("What this page shows is no longer in the store: it was pruned or erased.");
  else notify(await problemOf(response));
}

// A question that times out writes nothing to the store, so the page says when to look again.
function watchClock() {
  clearTimeout(alarm);
  const seconds = page().dataset.changesIn;
  if (seconds) alarm = setTimeout(lookAgain, 1000 * seconds + 50);
}

function lookAgain() {
  heard = "tick";
  catchUp();
}

export async function problemOf(response) {
  const text = await response.text();
  return parse(text).getElementById("problem")?.textContent ?? text;
}

async function catchUp() {
  if (catchingUp) return;
  catchingUp = true;
  while (heard) {
    const stale = heard !== page().dataset.pulse || document.getElementById("notice").textContent;
    heard = null;
    if (!stale) continue;
    const began = performance.now();
    await refresh().catch(() => explain(null));
    // A page that is slow to draw is drawn less often.
    await pause(2 * (performance.now() - began));
  }
  catchingUp = false;
}

function showState(state) {
  const light = document.getElementById("live");
  light.dataset.state = state;
  light.textContent = { live: "Live", offline: "Offline", gone: "Gone" }[state];
}

// A browser allows six connections to a host, so a hidden tab closes its event stream.
function listen() {
  source?.close();
  if (document.hidden || !page().dataset.events) return;
  source = new EventSource(page().dataset.events);
  source.onerror = () => {
    showState("offline");
    // The stream does not say why it ended, but the page's own response does. Leaving the page
    // ends it too, and then the timer never fires.
    setTimeout(lookAgain, 300);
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
  if (!document.hidden && document.querySelector("#run-status .is-running")) lookAgain();
}, 2000);

document.addEventListener("visibilitychange", listen);
listen();
watchClock();
