// The list of a folder's runs, and the comparison of those that are ticked.

const MOST_COMPARED = 10;
const RUN_COLUMNS = ["Run", "State", "Best", "Trials", "Goal", "Strategy", "Last event"];
let runs = [];

const sorting = () => (RUN_COLUMNS.includes(view.sort) ? view : { sort: "Run", descending: false });
const textOf = (row, title) =>
  ({ Run: row.name, State: row.condition, Best: row.trouble, ...row.facts })[title] ?? "";
const compared = () => runs.filter(({ name, facts }) => facts && view.compare.includes(name));

// Runs that lack a value come last either way.
function byColumn({ sort, descending }) {
  const keyOf = (row) =>
    (sort === "Best" || sort === "Trials" ? row.numbers?.[sort] : textOf(row, sort) || null) ?? null;
  return (one, other) => {
    const [a, b] = [keyOf(one), keyOf(other)];
    if (a === null || b === null) return (a === null) - (b === null);
    return (descending ? -1 : 1) * (isText(a) ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  };
}

function showRuns() {
  const onSort = ({ key }) =>
    look({ sort: key, descending: key === sorting().sort && !sorting().descending });
  showHeadings(
    $("runs").querySelector("thead"),
    RUN_COLUMNS.map((key) => ({ key, title: key })),
    sorting(),
    onSort,
  );
  const listed = runs
    .filter(({ name }) => name.toLowerCase().includes(view.search.toLowerCase()))
    .sort(byColumn(sorting()));
  const nodes = arrange(
    $("runs").querySelector("tbody"),
    listed.map(({ name }) => name),
    runRow,
  );
  listed.forEach((row, place) => fillRun(nodes[place], row));
  $("search").value = view.search;
  $("hint").textContent = hint(listed);
  $("comparison").hidden = !compared().length;
}

function hint(listed) {
  if (!listed.length)
    return runs.length
      ? "No run's name matches."
      : "There are no runs here yet. A new one will appear by itself.";
  return `Tick up to ${MOST_COMPARED} runs to compare them.`;
}

function runRow(name) {
  const others = () => view.compare.filter((other) => other !== name);
  const onchange = ({ target }) => look({ compare: target.checked ? [...others(), name] : others() });
  const tick = element("input", { type: "checkbox", ariaLabel: `Compare ${name}`, onchange });
  const link = element("a", { href: `./?${new URLSearchParams({ run: name })}` }, name);
  const state = element("td", {}, element("span", { className: "condition" }));
  return element(
    "tr",
    {},
    element("td", {}, tick, link),
    state,
    ...RUN_COLUMNS.slice(2).map(() => element("td")),
  );
}

function fillRun(node, row) {
  const tick = node.querySelector("input");
  tick.checked = view.compare.includes(row.name);
  tick.disabled = !tick.checked && (!row.facts || compared().length >= MOST_COMPARED);
  showCondition(node.querySelector(".condition"), row.condition);
  RUN_COLUMNS.slice(2).forEach((title, place) =>
    update(node.cells[place + 2], textOf(row, title), () => [textOf(row, title)]),
  );
  node.cells[2].className = row.trouble ? "error" : "goal";
  node.cells[2].title = row.trouble ?? "";
}

const comparing = addPart($("comparison"), {
  lane: "charts",
  isWanted: () => compared().length > 0,
  wish: () => [
    compared().map(({ name, condition, reading }) => [name, condition, reading]),
    $("comparison").clientWidth,
  ],
  async show() {
    const { chart, table, isWhole } = await ask("comparison", { of: compared().map(({ name }) => name) });
    if (!isWhole) comparing.wished = null;
    const row = (cells, n) =>
      element("tr", {}, ...cells.map((cell, m) => element(n && m ? "td" : "th", {}, cell)));
    update($("comparison").querySelector("table"), table, () => table.map(row));
    await draw($("comparison").querySelector("figure"), chart);
  },
});

async function poll() {
  runs = await ask("runs");
  run.last = compared().reduce((sum, { seq }) => sum + seq, 1); // it grows when any of them does
  showRuns();
  refresh();
  return runs.some(({ condition }) => condition === "reading");
}

function showLoss() {
  runs = runs.map((row) => ({ ...row, condition: "unknown" }));
  showRuns();
}

$("search").oninput = ({ target }) => look({ search: target.value }, { isPassing: true });
onLook.unshift(showRuns);
keepPolling(poll, showLoss);
