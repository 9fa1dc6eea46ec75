// An input[data-local-time] shows and takes the reader's time, as the rest of the page does, and sends UTC.
(() => {
  const FIELDS = "input[data-local-time]";
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

  function prepare() {
    for (const input of document.querySelectorAll(`${FIELDS}:not([data-prepared])`)) {
      const time = new Date(input.dataset.localTime);
      // A value that is no time stays as it was typed.
      if (input.dataset.localTime && isNaN(time)) continue;
      input.toggleAttribute("data-prepared", true);
      input.type = "datetime-local";
      if (!isNaN(time)) input.value = new Date(time - time.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
    }
    for (const label of document.querySelectorAll("[data-local-zone]")) label.textContent = `${zone} time`;
  }

  function sendUtc(form, data) {
    for (const input of form?.querySelectorAll(`${FIELDS}[type=datetime-local]:enabled`) ?? []) {
      const time = new Date(input.value);
      if (input.value) data.set(input.name, isNaN(time) ? input.value : time.toISOString());
      else data.delete(input.name);
    }
  }

  prepare();
  document.addEventListener("htmx:afterSwap", prepare);
  document.addEventListener("formdata", (event) => sendUtc(event.target, event.formData), true);
  document.addEventListener("htmx:configRequest", ({ detail }) => {
    if (detail.verb !== "get" || detail.elt.matches("form")) sendUtc(detail.elt.closest("form"), detail.formData);
  });
})();
