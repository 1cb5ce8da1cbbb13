// The page is made of parts: the overview, each chart, and the table. One loop brings the parts in
// sight up to date, a request at a time, so a dragged slider never builds up a queue.

const POLL_MILLISECONDS = 1000;
const REST_FACTOR = 4; // a live page rests this many times as long as it worked, to spare the run
const { report } = data;
const state = { last: 1, pinned: null, traced: false, pair: {} };
const parts = new Map();
const inSight = new Set();
const wishedSeq = () => state.pinned ?? state.last;
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

async function ask(view, query = {}) {
  if (report) {
    if (view === "trials") return trialsIn(report, query);
    return view === "chart" ? report.charts[query.name] : report.overview;
  }
  const given = Object.entries(query).filter(([, value]) => value !== "");
  const response = await fetch(`${view}?${new URLSearchParams(given)}`).catch(() => {
    throw new Error("The dashboard's server doesn't answer. This is what it last said.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const watcher = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) inSight[isIntersecting ? "add" : "delete"](target);
  refresh();
});

// `query` says what to ask for, and `also` what else calls for showing the part again.
function addPart(node, view, query, show, also = () => null) {
  parts.set(node, { view, query, show, also, shown: null, turn: 0 });
  watcher.observe(node);
}

function addChart(name) {
  const figure = element("figure");
  const card = element("div", { id: `chart-${name}`, className: "card" }, figure);
  if (name === "landscape" && !report) card.append(element("div", { id: "pickers", className: "pickers" }));
  const needsTrace = ["progress", "population", "schedules"].includes(name);
  const query = () => ({ name, ...(name === "landscape" && state.pair) });
  const also = () => [figure.clientWidth, needsTrace && state.traced];
  $("charts").append(card);
  const show = (spec) => {
    if (spec.columns > 1) card.classList.add("wide");
    return draw(figure, spec);
  };
  addPart(card, "chart", query, show, also);
}

function showOverview({ seq, moment, facts, charts, parameters }) {
  const [now, last] = [seq, report ? seq : state.last].map((n) => n.toLocaleString("en"));
  $("moment").textContent = `event ${now} of ${last}: ${moment}`;
  const fact = ([name, text]) => element("div", {}, element("dt", {}, name), element("dd", {}, text));
  update($("facts"), facts, Object.entries(facts).map(fact));
  charts.filter((name) => !$(`chart-${name}`)).forEach(addChart);
  if ($("pickers") && parameters.length > 2) update($("pickers"), parameters, pickers(parameters));
}

function pickers(parameters) {
  return ["across", "up"].map((direction, index) => {
    if (!parameters.includes(state.pair[direction])) state.pair[direction] = parameters[index];
    const options = parameters.map((name) => new Option(name, name, false, name === state.pair[direction]));
    const onchange = ({ target }) => {
      state.pair[direction] = target.value;
      refresh();
    };
    return element("select", { ariaLabel: `Parameter ${direction}`, onchange }, ...options);
  });
}

function relist(wishes) {
  Object.assign(listing, wishes);
  refresh();
}

const wish = (part) => JSON.stringify([wishedSeq(), part.query(), part.also()]);
let working = null;
let turns = 0;

// The part that has waited longest goes first, so that none starves while the slider moves.
function due() {
  const wanted = ([node, part]) => report || part.view === "overview" || inSight.has(node);
  const stale = ([node, part]) => part.shown !== wish(part) && !node.querySelector(".playing");
  return [...parts].filter(wanted).filter(stale).sort(([, a], [, b]) => a.turn - b.turn)[0];
}

async function work() {
  for (let next; (next = due()); ) {
    const [node, part] = next;
    const seq = wishedSeq();
    Object.assign(part, { shown: wish(part), turn: ++turns });
    try {
      await part.show(await ask(part.view, { seq, ...part.query() }));
      node.dataset.seq = seq;
    } catch (error) {
      complain(error);
    }
    await pause(0);
  }
}

function refresh() {
  return (working ??= work().finally(() => (working = null)));
}

function complain(error) {
  Object.assign($("trouble"), { hidden: !error, textContent: error?.message ?? "" });
}

function pin(seq) {
  state.pinned = seq;
  $("slider").max = state.last;
  $("slider").value = wishedSeq();
  $("live").ariaPressed = String(seq === null);
  return refresh();
}

async function follow() {
  for (let lost = !$("trouble").hidden; ; ) {
    const began = performance.now();
    if (!document.hidden) {
      try {
        Object.assign(state, await ask("poll"));
        if (lost) {
          for (const part of parts.values()) part.shown = null;
          complain(null);
        }
        lost = false;
        await pin(state.pinned);
      } catch (error) {
        complain(error);
        lost = true;
      }
    }
    const catchingUp = !state.traced && !lost && !document.hidden;
    await pause(catchingUp ? 0 : Math.max(POLL_MILLISECONDS, REST_FACTOR * (performance.now() - began)));
  }
}

$("name").textContent = data.name;
$("replay").hidden = Boolean(report);
$("slider").oninput = ({ target }) => pin(target.valueAsNumber < state.last ? target.valueAsNumber : null);
$("live").onclick = () => pin(state.pinned === null ? state.last : null);
addEventListener("resize", refresh);
if (report) state.last = report.overview.seq;
else Object.assign(state, await ask("poll").catch(complain));
addPart($("facts"), "overview", () => ({}), showOverview, () => [state.last, state.condition]);
await refresh();
addPart($("trials"), "trials", () => listing, (page) => showTrials(page, relist));
if (!report) follow();
