// Prints the page. Plotly sizes a chart for the screen, so each is fitted to the paper first.
(() => {
  const PAPER_WIDTH = 660;
  const resize = (width) => {
    for (const chart of document.querySelectorAll(".js-plotly-plot")) Plotly.relayout(chart, { width, autosize: !width });
  };
  addEventListener("beforeprint", () => resize(PAPER_WIDTH));
  addEventListener("afterprint", () => resize(null));
  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-print]")) drawEveryChart().then(() => print());
  });
})();
