// A list that was looked up in an outage is looked up again after it.
(() => {
  // That would undo the reader's typing and ticks, so after any of those it is left to their button.
  let touched = false;
  for (const name of ["input", "click"]) {
    document.addEventListener(name, ({ target }) => (touched ||= target.matches("main :is(input, textarea, button)")));
  }
  document.addEventListener("htmx:afterSwap", () => {
    if (!touched) document.querySelector("#data-is-back button")?.click();
  });
})();
