// The search shortcut, copy buttons, the account menu and sections that load when opened.
document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, textarea, select, dialog");
  if (event.key === "/" && !typing && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.getElementById("search").focus();
    document.getElementById("search").select();
  }
  if (event.key === "Escape") document.querySelector(".menu[open]")?.removeAttribute("open");
});

document.addEventListener("click", async (event) => {
  if (!event.target.closest(".menu")) document.querySelector(".menu[open]")?.removeAttribute("open");
  const button = event.target.closest("button[data-copy]");
  if (!button) return;
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.textContent = "Copied";
  } catch {
    // Browsers deny clipboard access to pages served over plain HTTP.
    prompt("Copy this:", button.dataset.copy);
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
});

// Lets hx-trigger="opened" load a <details> each time it opens. The toggle event also fires on closing.
document.addEventListener("toggle", (event) => event.target.open && htmx.trigger(event.target, "opened"), true);
