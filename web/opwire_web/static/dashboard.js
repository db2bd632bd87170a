// Pages are whole without this script. It keeps them fresh, by swapping in the server's latest
// rendering of each [data-region] for as long as <main> is [data-live].

const POLL_MS = 1000;
const TYPING_PAUSE_MS = 150;

const main = document.querySelector("main");
const filters = document.querySelector("[data-filters]");
const offline = document.getElementById("offline");
const rendered = new Map([...main.querySelectorAll("[data-region]")].map((it) => [it.id, it.innerHTML]));
let latestRequest = 0;

async function refresh() {
  const request = ++latestRequest;
  const response = await fetch(main.dataset.live || location.href).catch(() => null);
  const html = response?.ok ? await response.text().catch(() => null) : null;
  if (request !== latestRequest) return;
  offline.hidden = html !== null;
  if (html === null) return;
  if (response.redirected) {
    delete main.dataset.live;
    return location.replace(response.url);
  }
  const page = new DOMParser().parseFromString(html, "text/html");
  document.title = page.title;
  page.querySelectorAll("[data-region]").forEach(swapIn);
  if (!page.querySelector("main[data-live]")) delete main.dataset.live;
}

// Keeps the reader's place: what they have unfolded, and where their focus is.
function swapIn(fresh) {
  const region = document.getElementById(fresh.id);
  if (!region || rendered.get(fresh.id) === fresh.innerHTML) return;
  rendered.set(fresh.id, fresh.innerHTML);
  const folds = new Map([...region.querySelectorAll("details")].map((it) => [it.id, it.open]));
  const focusedId = region.contains(document.activeElement) && document.activeElement.closest("[id]").id;
  region.replaceChildren(...fresh.childNodes);
  for (const fold of region.querySelectorAll("details")) fold.open = folds.get(fold.id) ?? fold.open;
  const focused = focusedId && document.getElementById(focusedId);
  if (focused) (focused.querySelector("summary") ?? focused).focus({ preventScroll: true });
}

async function poll() {
  while ("live" in main.dataset) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (!document.hidden) await refresh();
  }
}

function applyFilters() {
  const url = new URL(filters.action);
  url.search = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  history.replaceState(null, "", url);
  refresh();
}

if (filters) {
  let pause;
  filters.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(applyFilters, TYPING_PAUSE_MS);
  });
  filters.addEventListener("submit", (event) => {
    event.preventDefault();
    applyFilters();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target === filters.elements.q) return;
    event.preventDefault();
    filters.elements.q.select();
  });
}

poll();
