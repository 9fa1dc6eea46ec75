// Draws each [data-figure] with Plotly, which is fetched only when a page has one. Pairs with pools/web/charts.py.
(() => {
  const source = document.currentScript.dataset.plotly;
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const UTC_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)$/;
  const CONFIG = { displayModeBar: false, displaylogo: false, showSendToCloud: false, responsive: true };
  // A figure this large takes the page a second to draw, so it waits until it is nearly in view.
  const LARGE_FIGURE = 30000;
  const drawn = new WeakMap();
  let loading;

  function loadPlotly() {
    return (loading ??= new Promise((resolve, reject) => {
      const script = Object.assign(document.createElement("script"), { src: source, onload: resolve });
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
    const version = dark.matches + element.dataset.figure;
    if (drawn.get(element) === version) return;
    drawn.set(element, version);
    try {
      if (!window.Plotly) await loadPlotly();
    } catch {
      return drawn.delete(element);
    }
    const { data, layout } = JSON.parse(element.dataset.figure, localise);
    layout.font = { ...layout.font, family: getComputedStyle(document.body).fontFamily };
    if (element.clientWidth < 500 && layout.xaxis?.type === "date") layout.xaxis.nticks = 3;
    if (layout.height) element.style.height = `${layout.height}px`;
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

  const nearView = new IntersectionObserver(
    (entries) => entries.filter((each) => each.isIntersecting).forEach((each) => draw(each.target)),
    { rootMargin: "100px" },
  );
  const charts = () => document.querySelectorAll("[data-figure]");

  function drawAll() {
    // Observing afresh reports at once on those that are in view already.
    nearView.disconnect();
    // Printing cannot wait for it.
    if (charts().length) loadPlotly().catch(() => {});
    for (const each of charts()) each.dataset.figure.length > LARGE_FIGURE ? nearView.observe(each) : draw(each);
  }

  addEventListener("beforeprint", () => charts().forEach(draw));
  addEventListener("load", drawAll);
  document.addEventListener("htmx:afterSwap", drawAll);
  dark.addEventListener("change", () => {
    colours.clear();
    drawAll();
  });
})();
