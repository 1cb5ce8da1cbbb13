// What the reader has chosen to look at. The address keeps it, so it outlasts a reload, can be
// passed on, and Back undoes it.

const RELATIONS = ["is", "is not", "<", "<=", ">", ">=", "contains"];
const SETTLING_MILLISECONDS = 300;

const isText = (x) => typeof x === "string";
const isCount = (x) => Number.isSafeInteger(x) && x >= 0;
const isFilter = (x) => Array.isArray(x) && x.length === 3 && x.every(isText) && RELATIONS.includes(x[1]);
const allOf = (test) => (x) => Array.isArray(x) && x.every(test);

// Each choice's default, and what else it may be.
const CHOICES = {
  seq: [null, isCount],
  trial: [null, isCount],
  sort: ["trial", isText],
  descending: [true, (x) => x === false],
  page: [0, isCount],
  where: [[], allOf(isFilter)],
  across: ["", isText],
  up: ["", isText],
  compare: [[], allOf(isText)],
  search: ["", isText],
};
const view = {};
const onLook = [];
let settling = null;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, [usual, isValid]] of Object.entries(CHOICES)) {
    const value = isText(usual) ? given.get(name) : parsed(given.get(name));
    view[name] = isValid(value) ? value : usual;
  }
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

function writeAddress(method) {
  const spelled = (value) => (isText(value) ? value : JSON.stringify(value));
  const unusual = Object.entries(view).filter(
    ([name, value]) => spelled(value) !== spelled(CHOICES[name][0]),
  );
  const address = new URL(location);
  address.hash = new URLSearchParams(unusual.map(([name, value]) => [name, spelled(value)]));
  try {
    if (address.href !== location.href) history[method](null, "", address);
  } catch {} // a report inside a frame may have no address of its own
}

// While the reader drags or types, the address waits: browsers limit how often it may change.
function look(changes, { isPassing = false } = {}) {
  Object.assign(view, changes);
  clearTimeout(settling);
  if (isPassing) settling = setTimeout(() => writeAddress("replaceState"), SETTLING_MILLISECONDS);
  else writeAddress("pushState");
  for (const follow of onLook) follow();
}

addEventListener("hashchange", () => {
  readAddress();
  for (const follow of onLook) follow();
});
readAddress();
