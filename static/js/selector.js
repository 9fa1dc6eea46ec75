// Carries the label selector on to every page that is opened from this one, so that it stays until it is cleared.
function withSelector(address) {
  const { selector } = document.body.dataset;
  const url = new URL(address, location.href);
  if (!selector || url.origin !== location.origin || url.searchParams.has("selector")) return address;
  url.searchParams.set("selector", selector);
  return url.href;
}

for (const name of ["click", "auxclick", "contextmenu"]) {
  document.addEventListener(name, (event) => {
    const link = event.target.closest("a[href]:not([data-clears-selector], [href^='#'])");
    link?.setAttribute("href", withSelector(link.getAttribute("href")));
  }, true);
}
