// Keeps each [data-live] region current, and says so when it cannot. Pairs with pools/web/live.py.
// A region that seldom changes polls slowly, and at once when the page around it changes its data-cue.
(() => {
  const main = document.getElementById("main");
  const dueAt = new WeakMap();
  const lastCue = new WeakMap();
  const isLive = (element) => element.hasAttribute?.("data-live");

  function refresh(region) {
    dueAt.set(region, Infinity);
    lastCue.set(region, region.dataset.cue);
    htmx.process(region);
    region.dispatchEvent(new Event("refresh")); // not htmx.trigger: that would bubble up to outer regions
  }

  function refreshDue() {
    if (document.hidden) return;
    for (const region of document.querySelectorAll("[data-live]")) {
      if (!dueAt.has(region) && region.dataset.revision) rest(region);
      const cued = lastCue.get(region) !== region.dataset.cue;
      if (cued || (dueAt.get(region) ?? 0) <= Date.now()) refresh(region);
    }
  }

  // A little under the interval, to leave time for the request itself.
  const rest = (region) => dueAt.set(region, Date.now() + Number(region.dataset.live) * 1000 - 300);
  const retry = (region) => dueAt.set(region, Date.now() + 2000);

  function settle(region, trouble) {
    if (region === main) report(trouble);
    else region.toggleAttribute("data-failing", Boolean(trouble));
    if (trouble) retry(region);
    else rest(region);
  }

  function report(trouble) {
    document.body.classList.toggle("offline", Boolean(trouble));
    for (const note of document.querySelectorAll("#connection [data-when]")) {
      note.hidden = note.dataset.when !== trouble;
    }
  }

  function onLive(name, handle) {
    document.addEventListener(name, (event) => isLive(event.target) && handle(event.target, event));
  }

  onLive("htmx:configRequest", (region, event) => {
    event.detail.headers["X-Revision"] = region.dataset.revision ?? "none";
  });
  onLive("htmx:beforeOnLoad", (region, event) => {
    const { xhr } = event.detail;
    // A proxy's own sign-in page answers 200, but without a revision.
    const revision = xhr.getResponseHeader("X-Revision");
    const trouble = { 401: "signed-out", 403: "gone", 404: "gone" }[xhr.status] ?? "unreachable";
    const good = xhr.status < 300 && (revision || region !== main);
    settle(region, good ? null : trouble);
    if (!good) event.preventDefault();
    else if (revision) region.dataset.revision = revision;
  });
  for (const name of ["htmx:sendError", "htmx:timeout"]) onLive(name, (region) => settle(region, "unreachable"));
  // The browser's Stop button, or a download, can cut a poll short.
  onLive("htmx:sendAbort", retry);

  // Filters, sorting and expanded groups live in the URL, and change the page without moving it.
  function go(url, method) {
    history[method](null, "", url);
    delete main.dataset.revision;
    refresh(main);
  }

  function applyFilter(event) {
    const form = event.target.closest("form[data-filter]");
    if (!form || !isLive(main)) return;
    event.preventDefault();
    const query = new URLSearchParams(location.search);
    query.delete("page");
    for (const [name, value] of new FormData(form)) value ? query.set(name, value) : query.delete(name);
    go(query.size ? `?${query}` : location.pathname, "replaceState");
  }

  document.addEventListener("input", applyFilter);
  document.addEventListener("submit", applyFilter);
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-stay]");
    if (!link || !isLive(main) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.getAttribute("href"), "pushState");
  });
  let shownQuery = location.search;
  document.addEventListener("htmx:afterSwap", () => {
    shownQuery = location.search;
    refreshDue();
  });
  addEventListener("popstate", () => location.search === shownQuery || location.reload());
  document.addEventListener("visibilitychange", refreshDue);
  document.addEventListener("DOMContentLoaded", refreshDue);
  setInterval(refreshDue, 200);
})();
