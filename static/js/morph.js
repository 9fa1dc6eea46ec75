// hx-swap="morph": edits the page in place, so that focus, scroll, selection and typed text survive an update.
// Give repeated things (rows, graph nodes) an id, so that each keeps its own element when the order changes.
(() => {
  // The user or a script sets these, so the server's value must not overwrite them.
  const OWN_ATTRIBUTES = new Set(["open", "data-revision", "data-failing"]);

  const keyOf = (node) => (node.nodeType === Node.ELEMENT_NODE && node.getAttribute("id")) || null;

  function alike(old, fresh) {
    if (old.nodeName !== fresh.nodeName || keyOf(old) !== keyOf(fresh)) return false;
    // Never reuse a checkbox or button for another machine: the user may have selected it or be about to.
    const identity = old.type === "checkbox" || old.matches?.("button, option") ? ["name", "value", "hx-get"] : ["name"];
    return old.nodeType !== Node.ELEMENT_NODE || identity.every((name) => old.getAttribute(name) === fresh.getAttribute(name));
  }

  function update(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    if (old.isEqualNode(fresh)) return;
    // Such a field says what the reader saw when they opened its form.
    if (old.matches("details[open] [data-as-opened]")) return;
    if (old.hasAttribute("data-figure")) {
      old.dataset.figure = fresh.dataset.figure;
      old.setAttribute("aria-label", fresh.getAttribute("aria-label"));
      return;
    }
    for (const { name } of [...old.attributes]) {
      if (!fresh.hasAttribute(name) && !OWN_ATTRIBUTES.has(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value && !OWN_ATTRIBUTES.has(name)) old.setAttribute(name, value);
    }
    if (!old.matches("[data-live], [data-keep], textarea")) updateChildren(old, fresh);
  }

  function updateChildren(parent, source) {
    const spare = [...parent.childNodes].filter((node) => !node.hasAttribute?.("data-stays"));
    const keyed = new Map(spare.filter(keyOf).map((node) => [keyOf(node), node]));
    const unkeyed = spare.filter((node) => !keyOf(node));
    const wanted = [...source.childNodes].map((fresh) => {
      // The server sends a placeholder for a section that the page has already.
      const digest = fresh.dataset?.unchanged;
      if (digest) return spare.find((node) => node.dataset?.digest === digest) ?? fresh;
      const place = keyOf(fresh) ? -1 : unkeyed.findIndex((node) => alike(node, fresh));
      const old = place >= 0 ? unkeyed.splice(place, 1)[0] : keyed.get(keyOf(fresh));
      keyed.delete(keyOf(fresh));
      if (!old || !alike(old, fresh)) return fresh;
      update(old, fresh);
      return old;
    });
    const kept = new Set(wanted);
    spare.filter((node) => !kept.has(node)).forEach((node) => node.remove());
    arrange(parent, wanted, spare.filter((node) => kept.has(node)));
  }

  // Moving an element resets its scroll and focus, so as few as possible move: text never displaces one.
  function arrange(parent, wanted, present) {
    const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;
    if (wanted.length === present.length && wanted.every((node, index) => node === present[index])) return;
    const inPlace = present.filter(isElement);
    let next = null;
    for (const node of wanted.reverse()) {
      if (node === inPlace.at(-1) || node.contains(document.activeElement)) {
        inPlace.length = Math.min(inPlace.length, Math.max(inPlace.indexOf(node), 0));
      } else {
        if (inPlace.includes(node)) inPlace.splice(inPlace.indexOf(node), 1);
        if (node.parentNode !== parent || node.nextSibling !== next) parent.insertBefore(node, next);
      }
      next = node;
    }
  }

  // A finding that appears above must not push away the field or box that the reader is using.
  function keepingFocusStill(change) {
    const control = document.activeElement.closest("main :is(input, select, textarea)");
    const before = control?.getBoundingClientRect().top;
    change();
    if (control?.isConnected && before >= 0 && before < innerHeight) {
      scrollBy(0, control.getBoundingClientRect().top - before);
    }
  }

  htmx.defineExtension("morph", {
    handleSwap(style, target, fragment) {
      if (style !== "morph") return false;
      target.dispatchEvent(new CustomEvent("morph:before", { bubbles: true, detail: fragment }));
      keepingFocusStill(() => updateChildren(target, fragment));
      htmx.process(target);
      return [];
    },
  });
})();
