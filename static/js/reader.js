// Knows what the reader is looking at, so that morph.js can keep it still, and tells them of a fault out of view.
const reader = (() => {
  const main = document.getElementById("main");
  const news = document.getElementById("news");
  // After this long a pointer has been left lying there, and must not hold a list back.
  const IDLE_MS = 60000;
  const BLOCKS = "h1, h2, h3, p, tr, li, form, .stat, .chart";
  const ALARMS = `.notice:not(.status):is(.warn, .bad), a[data-faults], :is(li, tr, .page-head)
    .status:is(.degraded, .not-ready, .stalled, .stale, .warn, .failed, .unreachable, .diverged, .unknown, .bad)`;
  const slack = { top: 0, bottom: 0 };
  let pointer = null;
  let activeAt = -Infinity;
  let unseen = [];

  const isActive = () => performance.now() - activeAt < IDLE_MS;
  const isMoving = () => main.hasAttribute("aria-busy");
  const within = (element) => (element !== main && main.contains(element) ? element : null);
  const pointed = () => pointer && isActive() && within(document.elementFromPoint(pointer.x, pointer.y));
  const keyed = () => isActive() && within(document.querySelector(":focus-visible"));
  const topOf = (element) => element.getBoundingClientRect().top;

  function inView(element) {
    const { top, bottom, height } = element.getBoundingClientRect();
    return height > 0 && bottom > 0 && top < innerHeight;
  }

  // The lists whose rows must keep their places, since the reader may be about to press something in one.
  function heldLists() {
    const lists = new Set();
    for (let element of isMoving() ? [] : [pointed(), keyed()]) {
      while ((element = element && element.parentElement?.closest("main :is(tbody, ul, ol)"))) lists.add(element);
    }
    return lists;
  }

  // Gives a function that says how far the element has moved, or null if it has left its neighbours.
  function follow(element) {
    const row = element.closest("tr, li");
    const neighbours = () => [row?.previousElementSibling, row?.nextElementSibling];
    const [top, [above, below]] = [topOf(element), neighbours()];
    return () => {
      const [nowAbove, nowBelow] = neighbours();
      const jumped = above !== nowAbove && below !== nowBelow && !heldLists().has(row.parentElement);
      return element.isConnected && element.getClientRects().length && !jumped ? topOf(element) - top : null;
    };
  }

  function commonest(shifts) {
    const counts = new Map();
    for (const shift of shifts) counts.set(Math.round(shift), (counts.get(Math.round(shift)) ?? 0) + 1);
    return shifts.find((shift) => counts.get(Math.round(shift)) === Math.max(...counts.values())) ?? 0;
  }

  // Where the page is too short to scroll that far, it is padded.
  function scrollFurther(shift, mayPadTop) {
    const goal = scrollY + shift - slack.top;
    const end = main.getBoundingClientRect().bottom + scrollY - slack.top - slack.bottom;
    const top = mayPadTop ? Math.max(-goal, 0) : 0;
    const bottom = goal > 0 ? Math.max(Math.floor(goal + innerHeight - end), 0) : 0;
    if (Math.abs(shift) < 0.5 && top === slack.top && bottom === slack.bottom) return;
    pad(top, bottom);
    scrollTo(scrollX, Math.max(goal, 0));
  }

  function pad(top, bottom) {
    Object.assign(slack, { top, bottom });
    for (const side in slack) main.style.setProperty(`--slack-${side}`, `${slack[side]}px`);
  }

  const isAtWork = () => !isMoving() && [pointed(), keyed()].some((each) => each && each.closest(".card"));

  // What stays put is what is under the pointer, or else has the focus, or else most of what is on the screen.
  function keepStill(change) {
    // A graph's vertices and a pool's tiles change places, and the page must not go after them.
    const whole = (element) => element.closest("#graph, .tiles, .chart") ?? element;
    const row = (element) => element.closest("tr") ?? element;
    const used = [pointed(), within(document.activeElement)].filter(Boolean).map(whole).map(row).filter(inView);
    // The top of a large element may be far from the part that is being read.
    const exact = used.filter((each) => each.offsetHeight < innerHeight / 2);
    const others = scrollY > 0 || used.length ? [...main.querySelectorAll(BLOCKS)].filter(inView) : [];
    const [first, rest, atWork] = [exact.map(follow), others.map(follow), isAtWork()];
    change();
    const shifts = (followed) => followed.map((shift) => shift()).filter((shift) => shift !== null);
    scrollFurther(shifts(first)[0] ?? commonest(shifts(rest)), atWork);
  }

  // An alarm that stands for several machines is news again when another joins them.
  function watchForFaults(change) {
    const alarms = () => [...main.querySelectorAll(ALARMS)];
    const faultsOf = (alarm) => Number(alarm.closest("[data-faults]")?.dataset.faults ?? 0);
    const before = new Map(alarms().map((each) => [each, { look: each.className, faults: faultsOf(each) }]));
    const isNew = (each) => before.get(each)?.look !== each.className || before.get(each).faults < faultsOf(each);
    change();
    if (isMoving()) unseen = [];
    else unseen.unshift(...alarms().filter(isNew));
    showNews();
  }

  function showNews() {
    const isAlarm = (each) => each.matches(ALARMS) && !each.closest("[data-ended]");
    const isUnseen = (each) => isAlarm(each) && each.getClientRects().length && !inView(each);
    unseen = [...new Set(unseen)].filter(isUnseen);
    news.hidden = !unseen.length;
    if (news.hidden) return;
    const alarm = unseen.find((each) => each.closest("#findings, .notice")) ?? unseen[0];
    const whole = alarm.closest("li, tr, [data-faults], .notice:not(.status)") ?? alarm.parentElement;
    const words = whole.innerText.replace(/\s+/g, " ").trim();
    const text = `New ${topOf(alarm) < 0 ? "above" : "below"}: ${words.slice(0, 200)}`;
    const [show] = news.children;
    if (show.textContent !== text) show.textContent = text;
    show.onclick = () => alarm.scrollIntoView({ block: "center" });
  }

  news.addEventListener("click", () => {
    unseen = [];
    showNews();
  });
  for (const name of ["pointermove", "pointerdown", "wheel"]) {
    addEventListener(name, (event) => {
      pointer = { x: event.clientX, y: event.clientY };
      activeAt = performance.now();
    }, { passive: true });
  }
  addEventListener("keydown", (event) => {
    activeAt = performance.now();
    if (event.key === "Tab") pointer = null;
  });
  addEventListener("input", ({ target }) => target.type === "checkbox" || (pointer = null));
  document.documentElement.addEventListener("mouseleave", () => (pointer = null));
  addEventListener("scroll", () => unseen.length && showNews(), { passive: true });
  setInterval(() => slack.top && !isAtWork() && keepStill(() => {}), 250);

  return { heldLists, keepStill, watchForFaults, dropSlack: () => pad(0, 0) };
})();
