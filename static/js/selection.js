// Keeps the ticked machines while rows come and go with paging, filters and live updates.
(() => {
  const ticked = new Set();
  const form = () => document.getElementById("selection");
  const boxes = () => [...document.querySelectorAll("input[type=checkbox][form=selection]")];
  const matching = () => `${form().elements.filters?.value} ${document.body.dataset.selector}`;
  let allOf = null;

  function show() {
    const all = form().elements.all;
    // "All that match" meant the filters of that moment, so it ends when they change.
    if (allOf !== matching()) allOf = null;
    if (all) all.checked = allOf !== null;
    for (const box of boxes()) box.checked = allOf !== null || ticked.has(box.value);
    const here = boxes().filter((box) => box.checked).length;
    const heading = document.getElementById("tick-page");
    if (heading) Object.assign(heading, { checked: here === boxes().length, indeterminate: here % boxes().length > 0 });
    const elsewhere = ticked.size > here ? `, of which ${ticked.size - here} not shown here` : "";
    const text = ticked.size ? `${ticked.size.toLocaleString("en")} selected${elsewhere}` : "";
    const count = document.getElementById("selection-count");
    if (count.textContent !== text) count.textContent = text;
    for (const button of form().querySelectorAll("button")) button.disabled = allOf === null && !ticked.size;
  }

  function remember() {
    allOf = null;
    for (const box of boxes()) box.checked ? ticked.add(box.value) : ticked.delete(box.value);
  }

  document.addEventListener("change", ({ target }) => {
    if (target.id === "tick-page") for (const box of boxes()) box.checked = target.checked;
    else if (target.form !== form()) return;
    if (target.name === "all") {
      ticked.clear();
      allOf = target.checked ? matching() : null;
    } else remember();
    show();
  });
  document.addEventListener("click", ({ target }) => {
    if (target.id !== "selection-clear") return;
    ticked.clear();
    allOf = null;
    show();
  });
  document.addEventListener("formdata", ({ target, formData }) => {
    if (target !== form()) return;
    formData.delete("machine");
    for (const value of ticked) formData.append("machine", value);
  }, true);
  document.addEventListener("htmx:afterSwap", () => form() && show());
  if (form()) {
    remember();
    show();
  }
})();
