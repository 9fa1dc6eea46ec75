// Keeps each [data-live] region current, and says so when it cannot. Pairs with pools/web/live/pages.py.
// It polls a region unless the stream vouches for it, so whatever goes wrong with the stream, polls take over.
// A region that seldom changes polls slowly, and at once when the page around it changes its data-cue.
(() => {
  const main = document.getElementById("main");
  const dueAt = new WeakMap();
  const lastCue = new WeakMap();
  const byTimer = new WeakSet();
  const isLive = (element) => element.hasAttribute?.("data-live");
  const liveRegions = () => [...document.querySelectorAll("[data-live]")];

  // A revision is the digests of a region's sections, with dots between.
  let streamed = new WeakMap();
  const isStreamed = (region) => streamed.has(region) && streamed.get(region) === region.dataset.revision;
  const isAsking = (region) => dueAt.get(region) === Infinity;
  const isFailing = (region) =>
    region === main ? document.body.classList.contains("offline") : region.hasAttribute("data-failing");
  const latestNews = new Map();
  let received = new Map();
  let unpacking = Promise.resolve();

  function addressOf(region) {
    const url = new URL(region.getAttribute("hx-get"), location.href);
    return url.pathname + url.search;
  }

  const { follow, postpone } = openChangeStream(document.currentScript.dataset.stream, {
    onLost() {
      streamed = new WeakMap();
      received = new Map();
    },
    onSilent: () => streamed.has(main) && report("unreachable"),
    onNews(news) {
      const stream = received;
      latestNews.set(news.url, news);
      const take = async () => {
        // The stream sends each section once, so those that the new revision still has are kept.
        const known = { ...stream.get(news.url), ...(news.sections && (await unpack(news.sections))) };
        const sections = Object.fromEntries(news.revision.split(".").map((digest) => [digest, known[digest]]));
        stream.set(news.url, sections);
        // A busy browser skips to the latest, and does not fall ever further behind.
        if (stream !== received || latestNews.get(news.url) !== news) return;
        latestNews.delete(news.url);
        for (const region of liveRegions()) if (addressOf(region) === news.url) show(region, news.revision, sections);
      };
      unpacking = unpacking.then(take).catch((error) => {
        streamed = new WeakMap();
        reportError(error);
      });
    },
  });

  function unpack(packed) {
    const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  function show(region, revision, sections) {
    streamed.set(region, revision);
    if (revision === region.dataset.revision || isAsking(region)) return;
    const shown = region.dataset.revision?.split(".") ?? [];
    const parts = revision
      .split(".")
      .map((digest) => (shown.includes(digest) ? `<div data-unchanged="${digest}"></div>` : sections[digest]));
    // The server could not draw the region, or a poll has replaced a section that the stream counts on.
    if (!parts.every(Boolean)) return refresh(region);
    region.dataset.revision = revision;
    settle(region, null);
    htmx.swap(region, parts.join(""), { swapStyle: "morph" }, { contextElement: region });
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
    // The answer leaves out the sections that are shown now, so the stream must not replace them meanwhile.
    dueAt.set(region, Infinity);
    event.detail.headers["X-Revision"] = region.dataset.revision ?? "none";
    event.detail.headers["X-Keeps-Sections"] = "true";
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
  // A shared section has no CSRF token. The cookie is the newest one, even after signing in again.
  document.addEventListener("formdata", ({ target, formData }) => {
    const token = /(?:^|; )csrftoken=(\w+)/.exec(document.cookie)?.[1];
    if (token && target.closest("[data-digest]") && formData.has("csrfmiddlewaretoken")) {
      formData.set("csrfmiddlewaretoken", token);
    }
  });
  document.addEventListener("htmx:afterSwap", refreshDue);
  document.addEventListener("visibilitychange", refreshDue);
  document.addEventListener("DOMContentLoaded", refreshDue);
  setInterval(refreshDue, 200);
})();
