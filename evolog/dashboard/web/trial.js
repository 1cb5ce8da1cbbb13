// The panel of one trial. It stands apart from the table, so it stays while the rows move on.

const UNFINISHED = ["running", "paused", "interrupted"];
const FILES_MILLISECONDS = 2000; // a running trial's output grows with no event to say so
const onTrial = [];
let opener = null;
let isUnfinished = false;

function openTrial(id) {
  if (!$("trial").contains(document.activeElement)) opener = document.activeElement;
  look({ trial: id });
  $("trial").focus({ preventScroll: true });
}

function closeTrial() {
  look({ trial: null });
  opener?.focus({ preventScroll: true });
}

// Another trial's details must never stand under this one's title, not even for a moment.
function showPanel() {
  const panel = $("trial");
  panel.hidden = view.trial === null;
  if (panel.dataset.trial === String(view.trial)) return;
  panel.dataset.trial = view.trial;
  trialPart.wished = null;
  $("trial-title").textContent = `Trial ${view.trial}`;
  showTrial(view.trial, null, "");
}

async function showTrial(id, trial, absence) {
  const {
    status,
    marks = [],
    about = [],
    params = [],
    metrics = [],
    headline,
    error,
    curve = [],
    outputs = [],
  } = trial ?? {};
  isUnfinished = UNFINISHED.includes(status);
  update($("trial-marks"), [status, marks], () =>
    status ? [element("span", { className: `status ${status}` }, status), ...marks.map(badge)] : [],
  );
  update($("trial-about"), [about, absence], () => [
    trial ? pairs(about, "inline") : element("p", {}, absence),
  ]);
  update($("trial-error"), error, () => (error ? errorOf(headline, error) : []));
  update($("trial-values"), [params, metrics], () => [
    ...section("Metrics", metrics),
    ...section("Parameters", params),
  ]);
  showOutputs(outputs);
  update($("trial-files"), [trial?.folder, trial?.files], () => (trial?.folder ? filesOf(id, trial) : []));
  for (const follow of onTrial) follow(id, status);
  await showCurve(curve);
}

const section = (title, entries) => (entries.length ? [element("h3", {}, title), pairs(entries)] : []);

function pairs(entries, className = "") {
  const pair = ([name, text]) => element("div", {}, element("dt", {}, name), element("dd", {}, text));
  return element("dl", { className }, ...entries.map(pair));
}

function errorOf(headline, error) {
  const whole = error === headline ? [] : [element("pre", { tabIndex: 0 }, error)];
  return [element("p", { className: "failure" }, headline), ...whole];
}

async function showCurve(curve) {
  const figure = $("trial-curve");
  const meaning = JSON.stringify(curve);
  figure.hidden = !curve.length;
  if (figure.hidden || figure.dataset.curve === meaning) return;
  figure.dataset.curve = meaning;
  const x = {
    field: "step",
    type: "quantitative",
    axis: { tickMinStep: 1, grid: false },
    scale: { zero: false },
  };
  const y = { field: "value", type: "quantitative", title: null, scale: { zero: false } };
  await draw(figure, {
    title: {
      text: "Curve",
      subtitle: `Last reported: ${shown(curve.at(-1)[1])}, at step ${curve.at(-1)[0]}.`,
    },
    config: data.theme,
    data: { values: curve.map(([step, value]) => ({ step, value })) },
    mark: { type: "line", point: curve.length < 60, tooltip: true },
    encoding: { x, y },
    height: 150,
  });
}

// Output follows its end, unless the reader has scrolled back or selected some of it.
function showOutputs(outputs) {
  const make = (name) => element("div", {}, element("h3", {}, name), element("pre", { tabIndex: 0 }));
  arrange(
    $("trial-outputs"),
    outputs.map(([name]) => name),
    make,
  ).forEach(({ lastChild: pre }, place) => {
    const isAtEnd = pre.scrollTop + pre.clientHeight >= pre.scrollHeight - 2;
    const isSelected = !getSelection().isCollapsed && pre.contains(getSelection().anchorNode);
    if (!isAtEnd || isSelected) return;
    update(pre, outputs[place], () => [outputs[place][1]]);
    pre.scrollTop = pre.scrollHeight;
  });
}

function filesOf(id, { folder, files = [], hasMoreFiles }) {
  const item = ([name, bytes]) => {
    const link = element("a", { href: urlOf("file", { id, name }), target: "_blank" }, name);
    return element("li", {}, link, element("span", {}, `${count(bytes)} bytes`));
  };
  const more = hasMoreFiles ? [element("p", {}, `These are its first ${files.length} files.`)] : [];
  return [
    element("h3", {}, "Folder"),
    element("code", {}, folder),
    element("ul", {}, ...files.map(item)),
    ...more,
  ];
}

const trialPart = addPart($("trial"), {
  lane: "trials",
  isWanted: () => isRead() && view.trial !== null,
  wish: () => [view.trial, isUnfinished && Math.floor(performance.now() / FILES_MILLISECONDS)],
  async show(seq) {
    const id = view.trial;
    const trial = await ask("trial", { seq, id });
    if (id === view.trial) await showTrial(id, trial, "At this moment of the run there is no such trial.");
  },
});

$("trial-close").onclick = closeTrial;
addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && view.trial !== null && !document.querySelector("dialog[open]")) closeTrial();
});
onLook.unshift(showPanel);
