// Holds the tab's one stream of changes, for live.js. Pairs with pools/web/live/.
window.openChangeStream = (address, { onNews, onLost, onSilent }) => {
  const SILENT_MS = 10000;
  const LATE_MS = 4000;
  const LONGEST_ADDRESS = 4000;
  let source = null;
  let followed = "";
  let cookies = "";
  let openedAt = 0;
  let trustedUntil = 0;
  let failures = 0;
  let retryAt = 0;

  function close() {
    if (!source) return;
    source.close();
    source = null;
    onLost();
  }

  // After a restart every tab is here at once, so each waits a different time. They poll meanwhile.
  function postpone(spread = 10000) {
    retryAt = Math.max(retryAt, Date.now() + 1000 + Math.random() * spread);
  }

  function fail() {
    close();
    postpone(Math.min(10000 * 2 ** failures++, 300000));
  }

  // A beat says when it was sent. One that is late was held back by a proxy, or by a slow link.
  function onBeat(event) {
    const sentAt = openedAt + Number(event.data);
    if (Date.now() - sentAt > LATE_MS) return fail();
    trustedUntil = sentAt + SILENT_MS;
    if (sentAt - openedAt > SILENT_MS) failures = 0;
  }

  function open(regions) {
    const query = new URLSearchParams(regions.map((each) => ["region", `${each.every} ${each.revision} ${each.url}`]));
    const url = `${address}?${query}`;
    if (url.length > LONGEST_ADDRESS) return;
    source = new EventSource(url);
    openedAt = Date.now();
    trustedUntil = openedAt + LATE_MS;
    source.addEventListener("error", fail);
    source.addEventListener("beat", onBeat);
    source.addEventListener("update", (event) => onNews(JSON.parse(event.data)));
  }

  addEventListener("offline", fail);
  addEventListener("pagehide", close);

  // Call it often. With an empty list no connection is held, and with no list it follows what it did.
  function follow(regions) {
    const wanted = regions?.map((each) => `${each.every} ${each.url}`).join() ?? followed;
    // Signing in changes the CSRF cookie, and the stream must not go on as whoever was here before.
    if (wanted !== followed || document.cookie !== cookies) close();
    [followed, cookies] = [wanted, document.cookie];
    if (source && Date.now() > trustedUntil) {
      onSilent();
      fail();
    }
    if (!source && regions?.length && Date.now() >= retryAt) open(regions);
  }

  return { follow, postpone };
};
