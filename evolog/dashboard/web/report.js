// A report has no server. It answers from the moments that it holds.

const { report } = data;
const unpacked = new Map();

function unpack(text) {
  if (!unpacked.has(text)) {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    unpacked.set(
      text,
      new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json(),
    );
  }
  return unpacked.get(text);
}

async function ask(path, query) {
  const held = await unpack(report.moments[query.seq]);
  if (path === "trials") return trialsIn(held, query);
  if (path === "trial") return query.id < held.trials ? trialIn(query) : null;
  return path === "chart" ? held.charts[query.name] : held.overview;
}

async function trialIn({ id, seq }) {
  const trial = (await unpack(report.details))[id];
  if (!trial)
    throw new Error(
      "This report holds only some of the trials. To see any, open the run with evolog dashboard.",
    );
  return seq === run.last
    ? trial
    : { ...trial, about: [...trial.about, ["Shown as of", "the report's end"]] };
}

// As `Table.page` in table.py.
function trialsIn({ columns, rows, orders, trials }, { where, sort, descending, page }) {
  const filters = JSON.parse(where);
  const places = new Map(columns.map(({ key }, place) => [key, place]));
  const passes = (row) =>
    filters.every(([key, ...test]) => matches(row.cells[places.get(key)] ?? null, ...test));
  const byId = new Map(rows.filter(passes).map((row) => [row.id, row]));
  const groups = orders[places.has(sort) ? sort : "trial"];
  const ids = groups
    .flatMap((group) => (descending ? group.toReversed() : group))
    .filter((id) => byId.has(id));
  const first = Math.max(Math.min(page, Math.floor((ids.length - 1) / ROWS_PER_PAGE)), 0) * ROWS_PER_PAGE;
  const isUsed = (key) => key === sort || filters.some(([filtered]) => filtered === key);
  const keys = columns.filter(({ key, isShown }) => isShown || isUsed(key)).map(({ key }) => key);
  const narrowed = (row) => ({ ...row, cells: keys.map((key) => row.cells[places.get(key)]) });
  const remark =
    rows.length < trials
      ? `. This report lists ${count(rows.length)} of the run's ${count(trials)} trials.`
      : "";
  const listed = ids.slice(first, first + ROWS_PER_PAGE).map((id) => narrowed(byId.get(id)));
  return { columns, keys, rows: listed, first, total: ids.length, remark };
}

// As `Filter.test` in table.py.
function matches(cell, relation, text) {
  const [number, own] = [
    numberIn(text),
    typeof cell === "number" ? cell : /^-?inf$/.test(cell) ? numberIn(cell) : NaN,
  ];
  const equals =
    own === number || (typeof cell === "number" ? Number(shown(cell)) === number : (cell ?? "") === text);
  const contains = Number.isNaN(own) && isText(cell) && cell.toLowerCase().includes(text.toLowerCase());
  const compared = { "<": own < number, "<=": own <= number, ">": own > number, ">=": own >= number };
  return { is: equals, "is not": !equals, contains, ...compared }[relation];
}

Object.assign(run, { last: report.stops.at(-1), stops: report.stops, condition: report.condition });
addLeadChart();
showHead();
showPanel();
refresh();
