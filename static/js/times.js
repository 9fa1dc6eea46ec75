// Shows times in the reader's zone, and keeps ages current between updates.
(() => {
  // Ages follow the server's clock: a laptop's may be minutes off.
  const skew = Number(document.body.dataset.now) * 1000 - Date.now();
  const UNITS = [["day", 86400, 2], ["hour", 3600, 2], ["minute", 60, 1], ["second", 1, 0]];
  // Always 24 hours, as on the charts' axes.
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const day = { day: "numeric", month: "short" };
  const formats = {
    clock: new Intl.DateTimeFormat(undefined, clock),
    moment: new Intl.DateTimeFormat(undefined, { ...day, ...clock }),
    full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" }),
  };

  // The same wording as pools/status/wording.py.
  function duration(seconds) {
    const [unit, size] = UNITS.find(([, length, least]) => seconds >= length * least);
    const count = Math.floor(seconds / size);
    return `${count} ${unit}${count === 1 ? "" : "s"}`;
  }

  function show(root, which = "time[data-show]") {
    for (const element of root.querySelectorAll(which)) {
      const time = new Date(element.dateTime);
      const kind = element.dataset.show;
      const age = duration(Math.max(0, (Date.now() + skew - time) / 1000));
      const text = { age, ago: `${age} ago` }[kind] ?? formats[kind].format(time);
      if (element.textContent !== text) element.textContent = text;
      element.title ||= formats.full.format(time);
    }
  }

  show(document);
  setInterval(() => document.hidden || show(document, "time[data-show=age], time[data-show=ago]"), 1000);
  document.addEventListener("morph:before", (event) => show(event.detail));
  document.addEventListener("htmx:afterSwap", (event) => show(event.target));
})();
