// Talking to the server.

const POLL_MILLISECONDS = 1000;
const POLL_PATIENCE_MILLISECONDS = 10_000;
const PATIENCE_MILLISECONDS = 60_000;
const KEY = "evolog-key";
const ownQuery = new URLSearchParams(location.search);

class Refused extends Unreachable {}

// The key to steer with comes once, in exchange for the token. Unlike a cookie, storage is this port's own.
let key = ownQuery.get("key");
if (key) {
  ownQuery.delete("key");
  history.replaceState(null, "", Object.assign(new URL(location), { search: ownQuery }));
  try {
    localStorage.setItem(KEY, key);
    key = null; // a restart's key will then reach this tab too
  } catch {}
}

function urlOf(path, query = {}) {
  const pairs = Object.entries({ run: ownQuery.get("run"), ...query });
  const given = pairs.flatMap(([name, value]) => [value ?? []].flat().map((each) => [name, each]));
  return `${path}?${new URLSearchParams(given)}`;
}

async function request(url, options, patience = PATIENCE_MILLISECONDS) {
  let response, text;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.timeout(patience) });
    text = await response.text();
  } catch {
    throw new Unreachable("The dashboard's server doesn't answer. This is what it last said.");
  }
  if (response.status === 401)
    throw new Refused("This page lacks the token. Open the address that evolog printed.");
  if (!response.ok) throw new Error(text);
  return JSON.parse(text);
}

const ask = (path, query, patience) => request(urlOf(path, query), {}, patience);

function send(order) {
  const headers = { "Content-Type": "application/json", "Evolog-Key": key ?? localStorage.getItem(KEY) };
  return request(urlOf("steer"), { method: "POST", headers, body: JSON.stringify(order) });
}

// `poll` says whether there is more to fetch at once. A page that nobody sees asks for nothing.
async function keepPolling(poll, onLoss) {
  for (;;) {
    let hasMore = false;
    try {
      if (!document.hidden) {
        hasMore = await poll();
        complain(null);
      }
    } catch (error) {
      complain(error);
      onLoss();
    }
    await sleep(hasMore ? 0 : POLL_MILLISECONDS);
  }
}
