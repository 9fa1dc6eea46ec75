// An input[data-local-time] shows and takes the reader's time, as the rest of the page does, and sends UTC.
(() => {
  for (const input of document.querySelectorAll("input[data-local-time]")) {
    if (!input.dataset.localTime) continue;
    const time = new Date(input.dataset.localTime);
    input.value = new Date(time - time.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
  }

  document.addEventListener("formdata", (event) => {
    for (const input of event.target.querySelectorAll("input[data-local-time]")) {
      if (input.value) event.formData.set(input.name, new Date(input.value).toISOString());
      else event.formData.delete(input.name);
    }
  }, true);
})();
