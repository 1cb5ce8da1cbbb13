// The page is made of parts, such as a chart or the table. Each lane brings its parts in sight up to
// date, one at a time, so a dragged slider builds up no queue and a slow chart holds up no table.

// After an update a part rests this many times as long as it worked, to spare the run. That only
// delays news of more trials: what the reader asks for, and a change of state, show at once.
const REST_FACTOR = 5;
const LONGEST_REST_MILLISECONDS = 20_000;
const RETRY_MILLISECONDS = 1000;

// What is known of the run. A live page learns it from each poll.
const run = { last: 1, condition: "reading", reading: null, stops: null, isTraced: false };
const parts = new Map();
const busyLanes = new Set();
let turns = 0;

class Unreachable extends Error {}

// The event that the page is to show. A report has only some.
function moment() {
  const seq = Math.max(1, Math.min(view.seq ?? run.last, run.last));
  return run.stops?.find((stop) => stop >= seq) ?? seq;
}

const sight = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    if (parts.has(target)) parts.get(target).isInSight = isIntersecting;
  }
  refresh();
});

// `show(seq)` fetches and draws. `wish()` is what else calls for that again. While `isHeld()`, the
// reader is busy with what is there, and only the slider changes it.
function addPart(node, options) {
  const usual = { wish: () => null, isHeld: () => false, isWanted: () => part.isInSight };
  const part = { node, turn: 0, restsUntil: 0, ...usual, ...options };
  parts.set(node, part);
  sight.observe(node);
  return part;
}

function removePart(node) {
  parts.delete(node);
  sight.unobserve(node);
  node.remove();
}

const place = () => JSON.stringify([view.seq, run.reading]);
const wishOf = (part) => JSON.stringify([run.condition, part.wish()]);

function isDue(part) {
  if (!part.isWanted()) return false;
  if (part.place !== place()) return true;
  const isBehind = part.seq !== moment() && performance.now() >= part.restsUntil;
  return !part.isHeld() && (isBehind || part.wished !== wishOf(part));
}

async function bringUpToDate(part) {
  const [seq, began] = [moment(), performance.now()];
  Object.assign(part, { seq, place: place(), wished: wishOf(part), turn: ++turns });
  try {
    await part.show(seq);
    part.node.dataset.seq = seq;
    part.failure?.remove();
    const rest = Math.min(REST_FACTOR * (performance.now() - began), LONGEST_REST_MILLISECONDS);
    part.restsUntil = performance.now() + rest;
  } catch (error) {
    Object.assign(part, { seq: null, restsUntil: performance.now() + RETRY_MILLISECONDS });
    if (error instanceof Unreachable) return complain(error);
    part.node.prepend((part.failure ??= element("p", { className: "failure" })));
    part.failure.textContent = error.message;
  }
}

// The part that has waited longest goes first, so that none starves while the slider moves.
async function work(lane) {
  const isOurs = (part) => part.lane === lane && isDue(part);
  const due = () => [...parts.values()].filter(isOurs).sort((a, b) => a.turn - b.turn)[0];
  busyLanes.add(lane);
  for (let next = due(); next; next = due()) {
    await bringUpToDate(next);
    await sleep(0);
  }
  busyLanes.delete(lane);
}

function refresh() {
  for (const { lane } of parts.values()) if (!busyLanes.has(lane)) work(lane);
}

onLook.push(refresh);
addEventListener("resize", refresh);
