// Fills a wall screen, and keeps it current for weeks with nobody there.
// Pairs with pools/web/pages/fleet/wall.py.
(() => {
  const POLL_MS = 2000;
  const SILENT_MS = 10000;
  // During a rolling upgrade both versions answer, and a page from one may not find its files on the other.
  const SETTLED_MS = 60000;
  const main = document.querySelector("main");
  const updated = document.getElementById("updated");
  const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
  const tokenKey = `wall-token:${location.pathname.replace(/\/wall(\/rollouts)?$/, "")}`;
  let token = null;
  let revision = "none";
  let answeredAt = null;
  let buildMatchedAt = Date.now();

  // A link has the token after the #, which browsers never send. It is kept, and taken off the screen.
  function takeToken() {
    const given = /^#token=(?:%20)*([\w-]+)/.exec(location.hash)?.[1];
    token = given ?? token;
    try {
      if (given) localStorage.setItem(tokenKey, given);
      token = localStorage.getItem(tokenKey);
      if (given) history.replaceState(null, "", location.pathname + location.search);
    } catch {
      // Storage is turned off, so the token stays in the address.
    }
  }

  // After a reload, whoever is signed in at this browser can use the wall again.
  function forgetToken(refused) {
    try {
      if (localStorage.getItem(tokenKey) === refused) localStorage.removeItem(tokenKey);
    } catch {
      // Nothing was stored.
    }
  }

  function report(trouble) {
    document.body.classList.toggle("offline", Boolean(trouble));
    for (const note of document.querySelectorAll("[data-when]")) note.hidden = note.dataset.when !== trouble;
    fit();
  }

  function show(html) {
    main.innerHTML = html;
    main.dispatchEvent(new CustomEvent("morph:before", { bubbles: true, detail: main })); // for times.js
  }

  // Lists come worst first. Whatever does not fit is hidden and counted.
  function fit() {
    for (const list of main.querySelectorAll("[data-total]")) {
      const items = [...list.children];
      for (const item of items) item.hidden = false;
      const bottom = list.getBoundingClientRect().bottom + 1;
      const over = items.filter((item) => item.getBoundingClientRect().bottom > bottom);
      for (const item of over) item.hidden = true;
      const [shown, total] = [items.length - over.length, Number(list.dataset.total)];
      const note = list.parentElement.querySelector("[data-left-out]");
      note.textContent = shown < total ? `Showing ${shown} of ${total}` : "";
    }
  }

  function followUpgrade(build) {
    if (!build || build === document.body.dataset.build) buildMatchedAt = Date.now();
    else if (Date.now() - buildMatchedAt > SETTLED_MS) location.reload();
  }

  async function ask() {
    const stop = new AbortController();
    setTimeout(() => stop.abort(), SILENT_MS);
    const response = await fetch(main.dataset.source + location.search, {
      headers: { "X-Revision": revision, ...(token && { Authorization: `Bearer ${token}` }) },
      redirect: "manual",
      signal: stop.signal,
    });
    return [response, await response.text()];
  }

  async function poll() {
    const used = token;
    const [response, html] = await ask();
    // Only the dashboard sends this. A proxy's own page may well answer 200.
    const build = response.headers.get("X-Build");
    followUpgrade(build);
    if (build && response.ok) {
      if (response.status !== 204) show(html);
      revision = response.headers.get("X-Revision");
      answeredAt = Date.now();
      updated.hidden = false;
      updated.querySelector("time").textContent = clock.format(answeredAt);
      return null;
    }
    if (!build && response.type !== "opaqueredirect" && ![401, 403].includes(response.status)) return "unreachable";
    // Whoever may no longer see the fleet does not keep its last picture.
    show(build ? html : "");
    revision = "none";
    answeredAt = null;
    updated.hidden = true;
    if ((build && response.status === 403) || response.headers.get("WWW-Authenticate") === "Bearer") forgetToken(used);
    return build ? "refused" : "signed-out";
  }

  async function run() {
    report(await poll().catch(() => "unreachable"));
    setTimeout(run, POLL_MS);
  }

  takeToken();
  addEventListener("hashchange", takeToken);
  addEventListener("resize", fit);
  // A hung request, or a screen that has slept, must not leave an old picture looking live.
  setInterval(() => answeredAt && Math.abs(Date.now() - answeredAt) > SILENT_MS && report("unreachable"), 1000);
  run();
})();
