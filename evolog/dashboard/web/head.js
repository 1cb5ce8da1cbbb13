// The top of a run's page: its state, the slider and the facts.

const SHORT_FACTS = ["Best", "Trials", "Budget", "State", "Goal", "Strategy"];
const FACTS_OF_A_TRIAL = ["Best", "Last error"];
const FACTS_IN_ITS_PANEL = ["Its folder", "Its files"];
const isRead = () => run.condition !== "reading";

function showHead() {
  const [slider, isLatest] = [$("slider"), view.seq === null];
  const isLive = !run.stops && ["running", "paused", "stopping"].includes(run.condition);
  slider.max = run.stops?.length ?? run.last;
  slider.value = run.stops ? run.stops.indexOf(moment()) + 1 : moment();
  slider.disabled = !isRead();
  update($("live"), isLive, () => [isLive ? "Live" : "Latest"]);
  $("live").ariaPressed = String(isLatest);
  document.body.classList.toggle("is-following", isLive && isLatest);
  document.body.classList.toggle("is-past", moment() < run.last);
  showCondition($("condition"), run.stops && run.condition === "running" ? "was running" : run.condition);
}

function showFacts(facts) {
  const names = Object.keys(facts).filter((name) => !FACTS_IN_ITS_PANEL.includes(name));
  const rows = arrange($("facts").querySelector("dl"), names, (name) => {
    const className = SHORT_FACTS.includes(name) ? "" : "long";
    return element("div", { className }, element("dt", {}, name), element("dd"));
  });
  names.forEach((name, place) => {
    const text = facts[name];
    update(rows[place].lastChild, text, () => (FACTS_OF_A_TRIAL.includes(name) ? linked(text) : [text]));
  });
}

function linked(text) {
  const [, before, id, after] = text.match(/^(.*?)trial (\d+)(.*)$/s) ?? [];
  return id
    ? [before, button(`trial ${id}`, () => openTrial(Number(id)), { className: "link" }), after]
    : [text];
}

function showMoment({ seq, moment }) {
  const text = `event ${count(seq)} of ${count(run.last)}: ${moment}`;
  $("moment").textContent = $("slider").ariaValueText = text;
}

addPart($("facts"), {
  lane: "head",
  isWanted: isRead,
  wish: () => view.seq !== null && run.last,
  async show(seq) {
    const overview = await ask("overview", { seq });
    showMoment(overview);
    showFacts(overview.facts);
    showCharts(overview);
  },
});

$("slider").oninput = ({ target }) => {
  const seq = run.stops?.[target.valueAsNumber - 1] ?? target.valueAsNumber;
  look({ seq: seq < run.last ? seq : null }, { isPassing: true });
};
$("live").onclick = () => look({ seq: view.seq === null && !run.stops ? run.last : null });
onLook.push(showHead);
