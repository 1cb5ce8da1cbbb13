// Asking questions of the table: the usual ones at a click, and a filter on any column.

const ON_THE_FRONT = ["front", "is", "yes"];
const WITH_AN_ERROR = ["error", "is not", ""];
const GROUPS = { metrics: "Metrics", params: "Parameters" };
let knownColumns = [];

const columnOf = (key) => knownColumns.find((column) => column.key === key);
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const hasFilter = (filter) => view.where.some((each) => isSame(each, filter));
const without = (filter) => view.where.filter((each) => !isSame(each, filter));
const toggled = (filter) => (hasFilter(filter) ? without(filter) : [...view.where, filter]);
const bestFirst = ({ key, goal }) => ({ sort: key, descending: goal === "maximize" });
const relist = (changes) => look({ page: 0, ...changes });

// Each with whether it is in force, and what a click changes.
function presets() {
  const goal = knownColumns.find((column) => column.goal);
  const sorting = (wish) => [isSame(wish, { sort: view.sort, descending: view.descending }), wish];
  const best = goal && bestFirst(goal);
  return {
    Newest: sorting({ sort: "trial", descending: true }),
    ...(goal && { Best: sorting(best) }),
    ...(columnOf("front") && { Front: [hasFilter(ON_THE_FRONT), { ...best, where: toggled(ON_THE_FRONT) }] }),
    Errors: [hasFilter(WITH_AN_ERROR), { where: toggled(WITH_AN_ERROR) }],
  };
}

function showFilters(columns = knownColumns) {
  knownColumns = columns;
  const offers = presets();
  const make = (name) => button(name, () => relist(presets()[name][1]));
  for (const each of arrange($("presets"), Object.keys(offers), make)) {
    each.ariaPressed = String(offers[each.dataset.key][0]);
  }
  update($("filters"), [view.where, view.where.map(phrase)], () => view.where.map(chip));
  showFilterForm();
}

const phrase = ([key, relation, text]) => `${columnOf(key)?.title ?? key} ${relation} ${text || "empty"}`;

function chip(filter) {
  const remove = () => {
    relist({ where: without(filter) });
    $("filter-column").focus({ preventScroll: true });
  };
  return element("li", {}, phrase(filter), button("×", remove, { ariaLabel: `Remove ${phrase(filter)}` }));
}

function showFilterForm() {
  offer($("filter-column"), knownColumns, () => {
    const groups = Map.groupBy(knownColumns, ({ key }) => GROUPS[key.split(".")[0]] ?? "Trial");
    const group = ([label, columns]) =>
      element(
        "optgroup",
        { label },
        ...columns.map((x) => new Option(x.title, x.key, false, x.key === "status")),
      );
    return [...groups].map(group);
  });
  const options = columnOf($("filter-column").value)?.options ?? [];
  const isWords = options.some((option) => Number.isNaN(Number(option)));
  const relations = options.length ? RELATIONS.slice(0, isWords ? 2 : -1) : RELATIONS;
  offer($("filter-relation"), relations, () => relations.map((x) => new Option(x, x)));
  offer($("filter-option"), options, () => options.map((x) => new Option(x, x)));
  $("filter-option").hidden = !options.length;
  $("filter-text").hidden = options.length > 0;
}

// New options keep what was chosen, if they can.
function offer(select, meaning, makeOptions) {
  const chosen = select.value;
  update(select, meaning, makeOptions);
  if ([...select.options].some((option) => option.value === chosen)) select.value = chosen;
}

$("filter-column").onchange = showFilterForm;
$("filter-text").oninput = $("filter-relation").onchange = () => $("filter-text").setCustomValidity("");
$("filter").onsubmit = (event) => {
  event.preventDefault();
  const text = $("filter-text").hidden ? $("filter-option").value : $("filter-text").value.trim();
  const filter = [$("filter-column").value, $("filter-relation").value, text];
  if (/^[<>]/.test(filter[1]) && Number.isNaN(numberIn(text))) {
    $("filter-text").setCustomValidity("Give a number, such as 0.01 or 1e-3.");
    return $("filter-text").reportValidity();
  }
  $("filter-text").value = "";
  relist({ where: [...without(filter), filter] });
};
onLook.push(() => showFilters());

function numberIn(text) {
  const infinite = { inf: Infinity, "-inf": -Infinity };
  if (Object.hasOwn(infinite, text)) return infinite[text];
  return /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text) ? Number(text) : NaN;
}
