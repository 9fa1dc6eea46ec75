// Filters, sorting, paging and expanded groups live in the URL, and change the page without loading it again.
(() => {
  const main = document.getElementById("main");
  if (!main.hasAttribute("data-live")) return;
  const queryOf = (address) => String(new URL(address).searchParams);
  let shownQuery = queryOf(location.href);
  let onArrival = null;
  let saving;

  // The page is busy until it shows the new address. An update for the old one may come first.
  function load(arrive = () => {}) {
    shownQuery = queryOf(location.href);
    onArrival = arrive;
    main.setAttribute("aria-busy", "true");
    main.dispatchEvent(new Event("live:moved"));
  }

  main.addEventListener("htmx:afterRequest", ({ target, detail }) => {
    const { status, responseURL } = detail.xhr;
    if (target !== main || !onArrival || !status || status >= 300 || queryOf(responseURL) !== shownQuery) return;
    main.removeAttribute("aria-busy");
    onArrival();
    onArrival = null;
    savePlace();
  });

  function savePlace() {
    const place = { scroll: scrollY, focus: document.activeElement.id };
    if (!onArrival) history.replaceState({ ...history.state, place }, "");
  }

  function returnTo(place) {
    for (const form of main.querySelectorAll("form[data-filter]")) form.reset();
    if (!place) return;
    reader.dropSlack();
    document.getElementById(place.focus)?.focus({ preventScroll: true });
    scrollTo(scrollX, place.scroll);
  }

  // The list's heading and filters are shown too, if that leaves room for its first rows.
  function showStartOf(card) {
    const part = card?.isConnected ? card : main;
    const list = part.querySelector("table, ul, ol") ?? part;
    const topOf = (element) => element.getBoundingClientRect().top;
    reader.dropSlack();
    scrollBy(0, Math.max(topOf(part) - 16, topOf(list) - innerHeight / 2));
    list.tabIndex = -1;
    list.focus({ preventScroll: true });
  }

  function applyFilter(event) {
    const form = event.target.closest("form[data-filter]");
    if (!form) return;
    event.preventDefault();
    const query = new URLSearchParams(location.search);
    query.delete("page");
    for (const [name, value] of new FormData(form)) value ? query.set(name, value) : query.delete(name);
    history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
    load();
  }

  document.addEventListener("input", applyFilter);
  document.addEventListener("submit", applyFilter);
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-stay]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    savePlace();
    history.pushState(null, "", link.getAttribute("href"));
    const card = link.closest(".card");
    load(link.closest(".pager") ? () => showStartOf(card) : undefined);
  });
  addEventListener("popstate", ({ state }) => {
    if (queryOf(location.href) !== shownQuery) load(() => returnTo(state?.place));
  });
  // Back gives no warning, so the place that Forward returns to is saved as the reader scrolls.
  addEventListener("scroll", () => {
    clearTimeout(saving);
    saving = setTimeout(savePlace, 150);
  }, { passive: true });
})();
