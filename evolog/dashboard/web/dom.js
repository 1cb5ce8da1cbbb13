// Small means to build the page and to change no more of it than has changed.

const $ = (id) => document.getElementById(id);
const count = (n) => n.toLocaleString("en");
const sleep = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
const button = (text, onclick, more = {}) => element("button", { type: "button", onclick, ...more }, text);
const badge = (word) => element("span", { className: `badge ${word.replaceAll(" ", "-")}` }, word);
const meanings = new WeakMap();

// What says the same is left alone, so that a live page keeps selected text, scrolling and the focus.
function update(parent, meaning, makeChildren) {
  const text = JSON.stringify(meaning);
  if (meanings.get(parent) !== text) parent.replaceChildren(...makeChildren());
  meanings.set(parent, text);
}

// Give a parent a child for each key, in order. One that stays in its place is not touched.
function arrange(parent, keys, make) {
  const known = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const children = keys.map((key) => known.get(String(key)) ?? make(key));
  const focused = document.activeElement;
  for (const child of known.values()) if (!children.includes(child)) child.remove();
  children.forEach((child, place) => {
    child.dataset.key = keys[place];
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
  if (parent.contains(focused)) focused.focus({ preventScroll: true });
  return children;
}

// A table's heading. Its buttons outlast a sort, so the keyboard keeps its place.
function showHeadings(head, columns, { sort, descending }, onSort) {
  const row = head.rows[0] ?? head.insertRow();
  const cells = arrange(
    row,
    columns.map(({ key }) => key),
    () => element("th", { scope: "col" }, button("")),
  );
  columns.forEach((column, place) => {
    const cell = cells[place];
    update(cell.firstChild, column.title, () => [column.title]);
    cell.firstChild.onclick = () => onSort(column);
    cell.classList.toggle("goal", Boolean(column.goal));
    cell.title = column.goal ? `A goal: ${column.goal}` : "";
    cell.ariaSort = column.key === sort ? (descending ? "descending" : "ascending") : null;
  });
}

// A cell as text. Numbers have six digits, as everywhere in evolog.
function shown(cell) {
  if (typeof cell !== "number") return cell ?? "";
  if (Number.isSafeInteger(cell)) return String(cell);
  const rounded = Number(cell.toPrecision(6));
  if (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e6) return String(rounded);
  return rounded.toExponential().replace(/(?<=e.)\d$/, "0$&");
}

function showCondition(node, word) {
  update(node, word, () => [word]);
  node.dataset.condition = word;
}

function complain(error) {
  update($("trouble"), error?.message, () => [error?.message ?? ""]);
  $("trouble").hidden = !error;
}

$("name").textContent = data.name;
