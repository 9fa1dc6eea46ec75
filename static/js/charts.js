// Draws each [data-figure] with Plotly. Pairs with pools/web/charts.py.
// Plotly holds up live updates while it loads or draws, so it does so only for a chart that is nearly in view,
// one chart at a time, and when the page has nothing else to do.
(() => {
  const source = document.currentScript.dataset.plotly;
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const UTC_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)$/;
  const CONFIG = { displayModeBar: false, displaylogo: false, showSendToCloud: false, responsive: true };
  // A page that is never idle still gets its charts.
  const LONGEST_WAIT_MS = 1000;
  const known = new Map(); // element -> { figure, near, stale }
  let loading;
  let working = false;

  function loadPlotly() {
    return (loading ??= new Promise((resolve, reject) => {
      const script = Object.assign(document.createElement("script"), { src: source, onload: resolve });
      script.fetchPriority = "low";
      script.onerror = () => reject((loading = undefined));
      document.head.append(script);
    }));
  }

  // Plotly knows neither CSS variables nor time zones.
  function localise(key, value) {
    if (typeof value !== "string") return value;
    if (/^var\(--[a-z-]+\)$/.test(value)) return colour(value);
    if (!UTC_TIME.test(value)) return value;
    const time = new Date(value);
    return new Date(time - time.getTimezoneOffset() * 60000).toISOString().slice(0, -1);
  }

  const colours = new Map();
  function colour(variable) {
    if (!colours.has(variable)) {
      const probe = document.body.appendChild(document.createElement("i"));
      probe.style.color = variable;
      colours.set(variable, getComputedStyle(probe).color);
      probe.remove();
    }
    return colours.get(variable);
  }

  async function draw(element) {
    known.get(element).stale = false;
    const { data, layout } = JSON.parse(element.dataset.figure, localise);
    layout.font = { ...layout.font, family: getComputedStyle(document.body).fontFamily };
    if (element.clientWidth < 500 && layout.xaxis?.type === "date") layout.xaxis.nticks = 3;
    const first = !element.on;
    await Plotly.react(element, data, layout, CONFIG);
    if (first) {
      const event = data[0]?.type === "treemap" ? "plotly_treemapclick" : "plotly_click";
      element.on(event, follow);
    }
  }

  // A point whose customdata is a path on this site is a link.
  function follow({ points }) {
    const path = points[0]?.customdata;
    if (typeof path === "string" && /^\/(?![/\\])/.test(path)) location.assign(withSelector(path));
    return false;
  }

  const idle = () =>
    new Promise((resolve) =>
      window.requestIdleCallback ? requestIdleCallback(resolve, { timeout: LONGEST_WAIT_MS }) : setTimeout(resolve, 50),
    );
  const stale = () => [...known.keys()].filter((element) => known.get(element).stale);
  const next = () => stale().find((element) => known.get(element).near);

  async function drawNear() {
    if (working) return;
    working = true;
    try {
      while (next()) {
        await idle();
        if (!window.Plotly) await loadPlotly();
        else if (next()) await draw(next()).catch(reportError);
      }
    } catch {
      // Plotly could not be fetched. The next update or scroll tries again.
    }
    working = false;
  }

  const nearView = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) if (known.has(target)) known.get(target).near = isIntersecting;
      drawNear();
    },
    { rootMargin: "200px" },
  );

  function findChanges() {
    for (const element of known.keys()) {
      if (element.isConnected) continue;
      known.delete(element);
      nearView.unobserve(element);
      window.Plotly?.purge(element); // or its resize listener keeps it in memory
    }
    for (const element of document.querySelectorAll("[data-figure]")) {
      const { figure } = element.dataset;
      if (known.get(element)?.figure === figure) continue;
      known.set(element, { ...known.get(element), figure, stale: true });
      nearView.observe(element);
      // It takes its room at once, so that drawing it moves nothing.
      const { height } = JSON.parse(figure).layout;
      if (height) element.style.height = `${height}px`;
    }
    drawNear();
  }

  // Draws those that are out of view too. Once Plotly is loaded, that is done before it returns.
  window.drawEveryChart = async () => {
    if (stale().length && !window.Plotly) await loadPlotly().catch(() => {});
    if (window.Plotly) await Promise.all(stale().map(draw));
  };

  // The browser's own Print cannot wait for Plotly, and a chart that is not drawn is printed as its description.
  addEventListener("beforeprint", drawEveryChart);
  document.addEventListener("keydown", (event) => {
    if (event.key !== "p" || !(event.ctrlKey || event.metaKey) || event.altKey || window.Plotly || !known.size) return;
    event.preventDefault();
    drawEveryChart().then(() => print());
  });

  document.addEventListener("DOMContentLoaded", findChanges);
  document.addEventListener("htmx:afterSwap", findChanges);
  dark.addEventListener("change", () => {
    colours.clear();
    for (const state of known.values()) state.stale = true;
    drawNear();
  });
})();
