// The table of trials.

const $ = (id) => document.getElementById(id);
const ROWS_PER_PAGE = 25;
const listing = { sort: "trial", descending: true, status: "", page: 0 };
const opened = new Set();

// What the server would answer, from a report's own rows.
function trialsIn(report, { sort, descending, status, page }) {
  const [ranked, blank] = report.orders[sort];
  const listed = [...(descending ? ranked.toReversed() : ranked), ...blank].map((id) => report.rows[id]);
  const rows = listed.filter((row) => !status || row.status === status);
  const first = page * ROWS_PER_PAGE;
  const thinned = listed.length < report.trials;
  return {
    columns: report.columns,
    rows: rows.slice(first, first + ROWS_PER_PAGE),
    first,
    total: rows.length,
    remark: thinned ? ` listed. The run has ${report.trials.toLocaleString("en")}: evolog export gives all.` : "",
  };
}

function showTrials({ columns, rows, first, total, remark = "" }, relist) {
  const heading = ({ key, title }) => {
    const isSorted = key === listing.sort;
    const onclick = () => relist({ sort: key, descending: isSorted && !listing.descending, page: 0 });
    const ariaSort = isSorted ? (listing.descending ? "descending" : "ascending") : null;
    return element("th", { ariaSort }, element("button", { type: "button", onclick }, title));
  };
  // Rows that say the same are left alone, so that a live page keeps selected text and the focus.
  const head = element("tr", {}, ...columns.map(heading));
  update(document.querySelector("thead"), [columns, listing.sort, listing.descending], [head]);
  update(document.querySelector("tbody"), rows, rows.flatMap(trialRows));

  const numbers = [first + 1, first + rows.length, total].map((n) => n.toLocaleString("en"));
  $("range").textContent = total ? `${numbers[0]} to ${numbers[1]} of ${numbers[2]}${remark}` : "No trials.";
  $("previous").disabled = first === 0;
  $("next").disabled = first + rows.length >= total;
  $("previous").onclick = () => relist({ page: first / ROWS_PER_PAGE - 1 });
  $("next").onclick = () => relist({ page: first / ROWS_PER_PAGE + 1 });
  $("status").onchange = () => relist({ status: $("status").value, page: 0 });
}

function trialRows({ id, status, cells, details }) {
  const row = element("tr", { tabIndex: 0 }, ...cells.map((cell) => element("td", {}, cell)));
  const more = element("tr", {}, element("td", { colSpan: cells.length }, element("pre", {}, details)));
  const show = () => {
    more.hidden = !opened.has(id);
    row.ariaExpanded = String(opened.has(id));
  };
  row.dataset.status = status;
  row.onclick = () => {
    if (!opened.delete(id)) opened.add(id);
    show();
  };
  row.onkeydown = (event) => event.key === "Enter" && row.click();
  show();
  return [row, more];
}

const contents = new WeakMap();

function update(parent, meaning, children) {
  const text = JSON.stringify(meaning);
  if (contents.get(parent) !== text) parent.replaceChildren(...children);
  contents.set(parent, text);
}

