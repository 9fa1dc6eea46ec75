// Runs on a page that turns a form down. It gives the page an ordinary address, so that Back and Reload do not send
// the form again. controls.js then puts back what was typed, except for a password or a typed confirmation.
(() => {
  const { address } = document.currentScript.dataset;
  const from = document.referrer.startsWith(`${location.origin}/`) ? document.referrer : location.href;
  const FIELDS = "main form[method=post] :is(input, select, textarea)";

  function remember() {
    const typed = [...document.querySelectorAll(FIELDS)]
      .filter(({ type, name }) => !["hidden", "password", "checkbox", "radio"].includes(type) && name !== "confirm")
      .map(({ form, name, value }) => ({ action: form.getAttribute("action"), name, value }));
    history.replaceState({ typed }, "", address ?? from);
  }

  remember();
  document.addEventListener("change", remember);
})();
