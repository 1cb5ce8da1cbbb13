// The table of trials.

const ROWS_PER_PAGE = 15;
const listing = () => ({
  where: JSON.stringify(view.where),
  sort: view.sort,
  descending: view.descending,
  page: view.page,
});

function showTrials({ columns, keys, rows, first, total, remark = "" }) {
  showFilters(columns);
  const placed = inOrder(keys);
  const onSort = (column) =>
    relist(column.key === view.sort ? { descending: !view.descending } : bestFirst(column));
  showHeadings($("trials").querySelector("thead"), placed.map(columnOf), view, onSort);
  const nodes = arrange(
    $("trials").querySelector("tbody"),
    rows.map(({ id }) => id),
    trialRow,
  );
  rows.forEach((row, place) => fillRow(nodes[place], row, keys, placed));
  markOpenRow();
  const range = `${count(first + 1)} to ${count(first + rows.length)} of ${count(total)}`;
  $("range").textContent = (total ? range : view.where.length ? "No trial matches" : "No trials") + remark;
  showPaging($("previous"), first > 0, first / ROWS_PER_PAGE - 1);
  showPaging($("next"), first + rows.length < total, first / ROWS_PER_PAGE + 1);
}

// Whoever asks for errors wants to see them, without scrolling past every parameter.
function inOrder(keys) {
  if (!view.where.some(([key]) => key === "error")) return keys;
  return [...new Set(["trial", "status", "error", ...keys])];
}

function trialRow(id) {
  const onclick = () => getSelection().isCollapsed && openTrial(id);
  const onkeydown = ({ key }) => key === "Enter" && openTrial(id);
  return element("tr", { tabIndex: 0, onclick, onkeydown });
}

function fillRow(node, { cells, marks }, keys, placed) {
  const cell = (key) => {
    const text = shown(cells[keys.indexOf(key)]);
    if (key === "status")
      return element("td", {}, element("span", { className: `status ${text}` }, text), ...marks.map(badge));
    return element("td", { className: key === "error" ? "error" : columnOf(key).goal ? "goal" : "" }, text);
  };
  update(node, [cells, marks, placed], () => placed.map(cell));
  node.classList.toggle(
    "is-out",
    marks.some((mark) => !["best", "front"].includes(mark)),
  );
}

function markOpenRow() {
  for (const row of $("trials").querySelectorAll("tbody tr"))
    row.ariaCurrent = String(row.dataset.key === String(view.trial));
}

// A button that was really disabled would drop the keyboard's focus.
function showPaging(node, isPossible, page) {
  node.ariaDisabled = String(!isPossible);
  node.onclick = () => isPossible && look({ page });
}

const tablePart = addPart($("trials"), {
  lane: "trials",
  isWanted: () => isRead() && (tablePart.isInSight || Boolean(run.stops)),
  wish: listing,
  show: async (seq) => showTrials(await ask("trials", { seq, ...listing() })),
});
onLook.push(markOpenRow);
