// History records a fault within a second or so. "Not recorded yet" would flash above the open problems for each
// one, so it comes only if it lasts. The line under the heading counts those faults at once.
(() => {
  const PATIENCE_MS = 3000;
  let waiting = null;
  let timer;

  function show() {
    reader.watchForFaults(() => reader.keepStill(() => document.getElementById("open").before(waiting)));
    waiting = null;
  }

  document.addEventListener("morph:before", ({ detail: fresh }) => {
    if (!fresh.querySelector("#summary")) return; // The list has not changed.
    const card = document.getElementById("unrecorded") ? null : fresh.querySelector("#unrecorded:has(+ #open)");
    card?.remove();
    if (!card) clearTimeout(timer);
    else if (!waiting) timer = setTimeout(show, PATIENCE_MS);
    waiting = card;
  });
})();
