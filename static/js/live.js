// Keeps each [data-live] region current, and says so when it cannot. Pairs with pools/web/live/rendering.py.
// It polls a region unless the stream vouches for it, so whatever goes wrong with the stream, polls take over.
// A region that seldom changes polls slowly, and at once when the page around it changes its data-cue.
(() => {
  const main = document.getElementById("main");
  const dueAt = new WeakMap();
  const lastCue = new WeakMap();
  const byTimer = new WeakSet();
  const isLive = (element) => element.hasAttribute?.("data-live");
  const liveRegions = () => [...document.querySelectorAll("[data-live]")];

  // A revision is "state.period.seal". The stream may skip periods in which nothing would look different.
  const stateOf = (revision) => revision?.split(".")[0];
  let streamed = new WeakMap();
  const isStreamed = (region) => streamed.has(region) && streamed.get(region) === stateOf(region.dataset.revision);
  const isAsking = (region) => dueAt.get(region) === Infinity;
  const isFailing = (region) =>
    region === main ? document.body.classList.contains("offline") : region.hasAttribute("data-failing");
  const latestNews = new Map();
  let unpacking = Promise.resolve();

  function addressOf(region) {
    const url = new URL(region.getAttribute("hx-get"), location.href);
    return url.pathname + url.search;
  }

  const { follow, postpone } = openChangeStream(document.currentScript.dataset.stream, {
    onLost: () => (streamed = new WeakMap()),
    onSilent: () => streamed.has(main) && report("unreachable"),
    onNews(name, news) {
      const current = streamed;
      latestNews.set(news.url, news);
      const take = async () => {
        // A busy browser skips to the latest, and does not fall ever further behind.
        if (latestNews.get(news.url) !== news) return;
        latestNews.delete(news.url);
        const html = news.html && (await unpack(news.html));
        if (current !== streamed) return;
        for (const region of liveRegions()) if (addressOf(region) === news.url) takeNews(region, name, news, html);
      };
      unpacking = unpacking.then(take).catch((error) => {
        streamed = new WeakMap();
        reportError(error);
      });
    },
  });

  function unpack(packed) {
    const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  }

  function takeNews(region, name, { revision }, html) {
    if (revision) streamed.set(region, stateOf(revision));
    else streamed.delete(region);
    if (name === "current" || revision === region.dataset.revision || isAsking(region)) return;
    if (!html) return refresh(region);
    region.dataset.revision = revision;
    settle(region, null);
    htmx.swap(region, html, { swapStyle: "morph" }, { contextElement: region });
  }

  function refresh(region, { timed = false } = {}) {
    timed ? byTimer.add(region) : byTimer.delete(region);
    dueAt.set(region, Infinity);
    lastCue.set(region, region.dataset.cue);
    htmx.process(region);
    region.dispatchEvent(new Event("refresh")); // not htmx.trigger: that would bubble up to outer regions
  }

  function refreshDue() {
    if (document.hidden) return follow([]);
    for (const region of liveRegions()) {
      if (!dueAt.has(region) && region.dataset.revision) rest(region);
      const cued = lastCue.get(region) !== region.dataset.cue;
      const due = (dueAt.get(region) ?? 0) <= Date.now() && (isFailing(region) || !isStreamed(region));
      // After a cue the region is drawn afresh: the server may not yet have heard of the change behind it.
      if (cued) delete region.dataset.revision;
      if (cued || due) refresh(region, { timed: !cued && Boolean(region.dataset.revision) });
    }
    // The stream is opened once the regions have loaded, and not again for each letter that is typed.
    if (liveRegions().some((region) => isAsking(region) && !region.dataset.revision)) return follow();
    const regions = isFailing(main) ? [] : liveRegions().filter((region) => region.dataset.revision);
    follow(regions.map((each) => ({ url: addressOf(each), every: each.dataset.live, revision: each.dataset.revision })));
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
    // An outage ends for every tab at once, and a long one has used up the wait that spreads them.
    if (!trouble && isFailing(main)) postpone();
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
    // The server may give these an update that it has just made for another tab.
    if (byTimer.delete(region)) event.detail.headers["X-Timed-Poll"] = "true";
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

  // navigation.js has changed the address.
  main.addEventListener("live:moved", () => {
    delete main.dataset.revision;
    refresh(main);
  });
  document.addEventListener("htmx:afterSwap", refreshDue);
  document.addEventListener("visibilitychange", refreshDue);
  document.addEventListener("DOMContentLoaded", refreshDue);
  setInterval(refreshDue, 200);
})();
