// The ticked machines of a pool's table, of Machines or of a pasted list. Pairs with pools/web/selection.py.
// A tick holds a machine's UID. The tab's storage keeps each list's ticks apart, and only for the present account.
(() => {
  const CHECK_MS = 5000;
  const account = `ticks ${document.body.dataset.account} `;
  const SENT = `${account}sent`;
  const form = () => document.getElementById("selection");
  const boxes = () => [...document.querySelectorAll("input[type=checkbox][form=selection]")];
  const listed = () => boxes().filter((box) => !box.closest("[data-left]"));
  const number = (count) => count.toLocaleString("en");
  // A list that has no address of its own shares its ticks with no other.
  const listName = () => form().dataset.list || performance.timeOrigin;
  let key = null;
  let ticked = new Set();
  let allOf = null; // the digest of the list, while all of it is ticked
  let gone = new Set();
  let asking = null;
  let trouble = "";
  let check = { ticks: "", at: 0, busy: false };

  function load() {
    key = account + listName();
    const saved = JSON.parse(sessionStorage.getItem(key));
    // The server ticks a pasted list's matches. That counts once, so one that matches later is not ticked.
    ticked = new Set(saved?.ticks ?? boxes().filter((box) => box.defaultChecked).map((box) => box.value));
    allOf = saved?.allOf ?? null;
    if (!saved && ticked.size) save();
  }

  function save() {
    const text = JSON.stringify({ ticks: [...ticked], allOf });
    try {
      sessionStorage.setItem(key, text);
    } catch {
      // Older ticks must not come back in place of these.
      sessionStorage.setItem(key, '{"ticks": []}');
      trouble = "This browser has no room for so many ticks, so they last only while this page is open.";
    }
  }

  function summary() {
    const hidden = hiddenTicks();
    const lost = hidden.filter((tick) => gone.has(tick)).length;
    const parts = [[hidden.length - lost, "not shown here"], [lost, "gone"]].filter(([count]) => count);
    const which = parts.map(([count, what]) => `${number(count)} ${what}`).join(" and ");
    return ticked.size ? `${number(ticked.size)} selected${which && `, of which ${which}`}` : "";
  }

  function hiddenTicks() {
    const here = new Set(listed().map((box) => box.value));
    return [...ticked].filter((tick) => !here.has(tick));
  }

  function show() {
    if (!form()) return;
    if (key !== account + listName()) load();
    const { all, digest } = form().elements;
    if (all) all.checked = allOf === digest.value;
    for (const box of boxes()) box.checked = ticked.has(box.value);
    const here = listed().filter((box) => box.checked).length;
    const heading = document.getElementById("tick-page");
    const whole = here > 0 && here === listed().length;
    if (heading) Object.assign(heading, { checked: whole, indeterminate: here > 0 && !whole });
    const text = [asking ? "Selecting…" : summary(), trouble].filter(Boolean).join(". ");
    const count = document.getElementById("selection-count");
    if (count.textContent !== text) count.textContent = text;
    for (const button of document.querySelectorAll(".selection-actions button:not([aria-disabled])")) {
      button.disabled = !ticked.size || Boolean(asking);
      button.hidden = ticked.size <= Number(button.dataset.beyond ?? -1);
    }
  }

  function change(edit) {
    trouble = "";
    edit();
    save();
    reader.keepStill(show);
  }

  function clear() {
    ticked = new Set();
    allOf = asking = null;
  }

  async function ask(fields) {
    const response = await fetch(form().dataset.check, {
      method: "POST",
      headers: { "X-CSRFToken": new FormData(form()).get("csrfmiddlewaretoken") },
      body: new URLSearchParams(fields),
      signal: AbortSignal.timeout(20000),
    });
    if (!response.ok) throw new Error(response.statusText);
    return response.json();
  }

  // The rows on other pages are fetched now, and only if they are still those that this page counted.
  async function selectAll() {
    const { filters, pool, digest } = form().elements;
    const fields = { all: "true", filters: filters.value, pool: pool.value, digest: digest.value };
    const [earlier, here] = [ticked, new Set(listed().map((box) => box.value))];
    [ticked, allOf, asking, trouble] = [new Set(here), digest.value, fields, ""];
    reader.keepStill(show);
    const { ticks, refusal } = await ask(fields).catch(() => ({}));
    if (asking !== fields) return;
    change(() => {
      asking = null;
      if (ticks) return ticks.forEach((tick) => here.has(tick) || ticked.add(tick));
      [ticked, allOf] = [earlier, null];
      trouble = refusal ?? "The dashboard did not answer, so they were not all selected. Try again.";
    });
  }

  // Only the server can tell a machine that is gone from one on another page.
  async function checkHidden() {
    if (!form() || document.hidden || check.busy) return;
    const ticks = hiddenTicks().join("\n");
    // A large selection is asked about less often.
    if (!ticks || (ticks === check.ticks && performance.now() - check.at < CHECK_MS + ticks.length / 20)) return;
    check = { ticks, at: performance.now(), busy: true };
    gone = new Set((await ask({ machine: ticks }).catch(() => ({ gone }))).gone);
    check.busy = false;
    reader.keepStill(show);
  }

  document.addEventListener("change", ({ target }) => {
    const isHeading = target.id === "tick-page";
    if (!isHeading && (!form() || target.form !== form())) return;
    if (target.name === "all") return target.checked ? selectAll() : change(clear);
    change(() => {
      // The heading never ticks a row that has left the list, but unticks one, which is still on the screen.
      const changed = !isHeading ? [target] : target.checked ? listed() : boxes();
      for (const box of changed) ticked[target.checked ? "add" : "delete"](box.value);
      if (!target.checked) allOf = null;
    });
  });
  document.addEventListener("click", ({ target }) => target.id === "selection-clear" && change(clear));
  document.addEventListener("selection:used", () => change(clear));

  // What is sent is the ticks, and never the filters, which may match other machines by then.
  function putTicks(data) {
    data.delete("all");
    data.set("machine", [...ticked].join("\n"));
  }
  document.addEventListener("formdata", ({ target, formData }) => target === form() && putTicks(formData), true);
  document.addEventListener("htmx:configRequest", ({ target, detail }) => {
    if (target.closest(".selection-actions")) putTicks(detail.formData);
  });
  // Ticks that went to a campaign's form stay until it is started, so that Back finds them.
  document.addEventListener("submit", ({ target, submitter }) => {
    if (submitter?.id === "selection-campaign") sessionStorage.setItem(SENT, key);
    if (!submitter?.hasAttribute("data-uses-ticks") || !sessionStorage.getItem(SENT)) return;
    sessionStorage.setItem(sessionStorage.getItem(SENT), '{"ticks": []}');
    sessionStorage.removeItem(SENT);
  });

  for (const name of Object.keys(sessionStorage)) {
    if (name.startsWith("ticks ") && !name.startsWith(account)) sessionStorage.removeItem(name);
  }
  document.addEventListener("morph:after", show);
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) key = null;
    show();
  });
  setInterval(checkHidden, 500);
  show();
})();
