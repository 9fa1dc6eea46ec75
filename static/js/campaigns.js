// Sends each of a campaign's forms once, and shows that a preview is being worked out.
(() => {
  const planning = document.getElementById("planning");
  let timer;

  function showPlanning() {
    const began = Date.now();
    const show = () => (planning.querySelector("span").textContent = `${Math.round((Date.now() - began) / 1000)} s`);
    show();
    timer = setInterval(show, 1000);
    planning.hidden = false;
  }

  // The server keeps what is sent under this key, so Back shows it whatever the browser remembers.
  function keepForBack(form) {
    const key = [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0"));
    const address = new URL(form.action);
    address.searchParams.set("kept", key.join(""));
    history.replaceState(history.state, "", (form.action = address));
  }

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!form.matches("[data-once]")) return;
    if (form.sent) return event.preventDefault();
    form.sent = true; // a live update would remove an attribute
    form.setAttribute("aria-busy", "true");
    if (!planning) return;
    keepForBack(form);
    if (!event.submitter?.name) showPlanning();
  });

  function release() {
    for (const form of document.querySelectorAll("[data-once]")) {
      form.sent = false;
      form.removeAttribute("aria-busy");
    }
    clearInterval(timer);
    if (planning) planning.hidden = true;
  }
  // Back, and the browser's Stop button, leave the page as it was when the form was sent.
  addEventListener("pageshow", ({ persisted }) => persisted && release());
  window.navigation?.addEventListener("navigateerror", release);

  document.addEventListener("click", (event) => {
    const { target } = event;
    if (target.name !== "control") return;
    // The page can come back between the two halves of a double click, with the next wave's button in that place.
    if (event.detail > 1) return event.preventDefault();
    target.form.elements.reason.required = "needsReason" in target.dataset;
  });

  // Enter in the reason would press the first button, whichever that is by now.
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.id === "campaign-reason") event.preventDefault();
  });

  const zones = document.getElementById("time-zones");
  if (zones) {
    zones.append(...Intl.supportedValuesOf("timeZone").map((zone) => new Option(zone)));
    zones.closest("form").elements.time_zone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  }

  document.addEventListener("change", ({ target }) => {
    if (target.name !== "what") return;
    for (const input of target.closest(".value-row").querySelectorAll("input")) {
      input.setAttribute("list", `known-${target.value}`);
    }
  });

  const arrival = [...document.querySelectorAll("[data-arrive] input:not([type=hidden])")];
  (arrival.find((input) => input.matches(".value-row *") && !input.value) ?? arrival[0])?.focus();
})();
