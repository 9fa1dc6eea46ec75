// hx-swap="morph": edits the page in place, so that focus, scroll, selection and typed text survive an update.
// Give repeated things (rows, graph nodes) an id or a data-key, so that each keeps its own element when the order
// changes. A row with neither is known by its first link.
(() => {
  // The user or a script sets these, so the server's value must not overwrite them.
  const OWN_ATTRIBUTES = new Set(["open", "data-revision", "data-failing", "tabindex"]);
  // For each list that is held in its old order, the list as the server last sent it.
  const postponed = new Map();
  let held = new Set();

  const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;

  function keyOf(node) {
    if (!isElement(node)) return "";
    const key = node.getAttribute("id") ?? node.getAttribute("data-key");
    if (key || !node.matches("tbody > tr, li")) return key ?? "";
    // selector.js adds the selector to a link that is pressed.
    return node.querySelector("a[href^='/']:not([data-stay])")?.getAttribute("href").split("?")[0] ?? "";
  }

  // A node is reused only for one with the same identity.
  function identityOf(node) {
    if (!isElement(node)) return node.nodeName;
    // Never reuse a checkbox or button for another machine: the user may have selected it or be about to.
    const names = node.matches("[type=checkbox], button, option") ? ["name", "value", "hx-get"] : ["name"];
    return [node.nodeName, keyOf(node), ...names.map((name) => node.getAttribute(name))].join("\n");
  }

  // Among those, a card must find its own successor, and not a notice that has appeared above it.
  const kindOf = (node) => node.classList?.[0];
  const landmarkOf = (node) => node.matches?.("section, div, form, details") && node.querySelector("h2, summary");
  const LIKENESSES = [(node) => `${kindOf(node)} ${landmarkOf(node)?.textContent}`, kindOf, () => ""];

  // For each fresh node, the old one that it updates, if any.
  function pair(olds, freshes) {
    const pairs = new Map();
    const identities = new Map([...olds, ...freshes].map((node) => [node, identityOf(node)]));
    const spare = new Set(olds);
    for (const likeness of LIKENESSES) {
      const queues = new Map();
      const queueOf = (node) => {
        const name = `${identities.get(node)}\n${likeness(node)}`;
        return queues.get(name) ?? queues.set(name, []).get(name);
      };
      for (const old of spare) queueOf(old).push(old);
      for (const fresh of freshes) {
        const old = !pairs.has(fresh) && queueOf(fresh).shift();
        if (old && spare.delete(old)) pairs.set(fresh, old);
      }
      if (!spare.size || pairs.size === freshes.length) break;
    }
    return pairs;
  }

  function update(old, fresh) {
    if (!isElement(old)) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    if (old.isEqualNode(fresh)) {
      for (const list of postponed.keys()) if (old.contains(list)) postponed.delete(list);
      return;
    }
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
    if (old.matches("[data-live], [data-keep], textarea")) return;
    postponed.delete(old);
    if (held.has(old)) updateInPlace(old, fresh);
    else updateChildren(old, fresh);
  }

  function updateChildren(parent, source) {
    const olds = [...parent.childNodes].filter((node) => !node.hasAttribute?.("data-stays"));
    const pairs = pair(olds, [...source.childNodes].filter((node) => !node.dataset?.unchanged));
    const wanted = [...source.childNodes].map((fresh) => {
      // The server sends a placeholder for a section that the page has already.
      const digest = fresh.dataset?.unchanged;
      if (digest) return olds.find((node) => node.dataset?.digest === digest) ?? fresh;
      if (pairs.has(fresh)) update(pairs.get(fresh), fresh);
      return pairs.get(fresh) ?? fresh;
    });
    const kept = new Set(wanted);
    olds.filter((node) => !kept.has(node)).forEach((node) => node.remove());
    arrange(parent, wanted, olds.filter((node) => kept.has(node)));
  }

  // Rows are updated and added, but none changes places or goes until the reader leaves the list.
  function updateInPlace(list, source) {
    postponed.set(list, source.cloneNode(true));
    const [olds, freshes] = [[...list.children], [...source.children]];
    const pairs = pair(olds, freshes);
    let previous = null;
    for (const fresh of freshes) {
      if (pairs.has(fresh)) update(pairs.get(fresh), fresh);
      else if (previous) previous.after(fresh);
      else list.prepend(fresh);
      previous = pairs.get(fresh) ?? fresh;
    }
    const kept = new Set(pairs.values());
    for (const row of olds.filter((each) => !kept.has(each))) keyOf(row) ? markAsLeft(row) : row.remove();
  }

  // Nothing more is heard of this row, so it must not go on showing a state.
  function markAsLeft(row) {
    row.toggleAttribute("data-left", true);
    const status = row.querySelector(".status");
    if (status) Object.assign(status, { className: "status", textContent: "No longer here" });
  }

  // Moving an element resets its scroll and focus, so as few as possible move: text never displaces one.
  function arrange(parent, wanted, present) {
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

  // If the focused control goes, the next Tab starts from where it was, and not from the top of the page.
  function keepingFocus(change) {
    const around = [];
    for (let each = document.activeElement; each; each = each.parentElement) around.push(each);
    change();
    if (around[0].isConnected) return;
    const nearest = around.find((each) => each.isConnected && each.getClientRects().length);
    if (!nearest.hasAttribute("tabindex")) nearest.tabIndex = -1;
    nearest.focus({ preventScroll: true });
  }

  function morph(target, source) {
    held = reader.heldLists();
    const change = () => {
      keepingFocus(() => updateChildren(target, source));
      target.dispatchEvent(new Event("morph:after", { bubbles: true }));
    };
    // A part that is still loading has nothing new in it, and must not scroll a page that has just opened.
    if (!target.querySelector(":scope > .loading")) reader.watchForFaults(() => reader.keepStill(change));
    else if (scrollY > 0) reader.keepStill(change);
    else change();
    htmx.process(target);
  }

  setInterval(() => {
    for (const [list, source] of postponed) {
      if (reader.heldLists().has(list)) continue;
      postponed.delete(list);
      if (list.isConnected) morph(list, source);
    }
  }, 250);

  htmx.defineExtension("morph", {
    handleSwap(style, target, fragment) {
      if (style !== "morph") return false;
      target.dispatchEvent(new CustomEvent("morph:before", { bubbles: true, detail: fragment }));
      morph(target, fragment);
      return [];
    },
  });
})();
