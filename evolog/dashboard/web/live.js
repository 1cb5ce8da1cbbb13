// Following a run. The poll waits for no part, so the page knows within seconds that a run has died.

let polls = 0;

async function poll() {
  const turn = ++polls;
  const answer = await ask("poll", {}, POLL_PATIENCE_MILLISECONDS);
  const { last, condition, trials, commands, reading, born } = answer;
  if (turn < polls) return; // a command has asked since
  const isAnotherRun = run.born !== undefined && born !== run.born;
  if (reading !== run.reading) run.isTraced = false;
  Object.assign(run, { last, condition, reading, born });
  if (isAnotherRun) look({ seq: null, trial: null, page: 0 });
  if (!isRead()) showFacts({ Reading: `This is the run's beginning: ${count(trials)} trials so far.` });
  if (!$("chart-progress")) addLeadChart();
  showCommands(commands);
  showHead();
  refresh();
  return !isRead();
}

function showLoss() {
  run.condition = "unknown";
  showCommands([]);
  showHead();
}

// The population and the rates come from replaying the strategy. The first chart doesn't wait for that.
const tracePart = addPart($("lead"), {
  lane: "charts",
  isWanted: () => isRead() && [...parts.values()].some(({ lane, turn }) => lane === "charts" && turn),
  async show() {
    run.isTraced = await ask("trace");
    if (!run.isTraced) tracePart.wished = null;
  },
});

$("home").hidden = !data.isListed;
showPanel();
keepPolling(poll, showLoss);
