// Drawing a chart's specification at the width that the page has for it.

const data = JSON.parse(document.getElementById("data").textContent);

const NARROWEST_PANEL = 250;
const PADDING = { top: 6, right: 2, bottom: 2, left: 2 };
const AXIS_ROOM = 68;
const PANEL_GAP = 20;
const FRAME_MILLISECONDS = 250;
const REACH = 12; // pixels
const drawn = new WeakMap();

// Strings among the children become text, never markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fitted({ title, ...spec }, width, excess = 0) {
  const gradientLength = Math.min(spec.config.legend.gradientLength, width / 2);
  const legend = { ...spec.config.legend, gradientLength, columns: Math.max(2, Math.floor(width / 130)) };
  const axisY = { minExtent: AXIS_ROOM - 22, maxExtent: 100 };
  spec = { ...spec, padding: PADDING, config: { ...spec.config, legend, axisY } };
  const autosize = { type: "fit-x", contains: "padding" };
  if (!spec.concat) return { ...spec, width: Math.max(width, spec.usermeta?.narrowest ?? 0), autosize };
  const most = spec.columns === 1 ? 1 : Math.max(1, Math.floor(width / NARROWEST_PANEL));
  const rows = Math.ceil(spec.concat.length / most);
  const columns = Math.ceil(spec.concat.length / rows);
  const each = Math.floor((width - excess) / columns) - AXIS_ROOM - (columns > 1 ? PANEL_GAP : 0);
  return { ...spec, columns, concat: spec.concat.map((panel) => ({ ...panel, width: each })) };
}

function playButton(view, last) {
  const button = element("button", { type: "button" }, "Play");
  let presses = 0;
  const setPlaying = (playing) => {
    button.textContent = playing ? "Pause" : "Play";
    return button.classList.toggle("playing", playing);
  };
  button.onclick = async () => {
    if (!setPlaying(!button.classList.contains("playing"))) return;
    const press = ++presses;
    const goesOn = () => press === presses && button.isConnected && button.classList.contains("playing");
    for (let frame = view.signal("frame") % last; frame <= last && goesOn(); frame++) {
      await view.signal("frame", frame).runAsync();
      await new Promise((resume) => setTimeout(resume, FRAME_MILLISECONDS));
    }
    if (press === presses) setPlaying(false);
  };
  return button;
}

// An animation that plays, or has been taken back, says so: a live page then leaves it alone.
function addControls(holder, view, last) {
  const controls = holder.querySelector(".vega-bindings");
  controls.prepend(playButton(view, last));
  view.addSignalListener("frame", (_, frame) => controls.classList.toggle("is-back", frame < last));
}

const isBeingRead = (figure) => Boolean(figure.querySelector(".playing, .is-back, input:active"));

// The trial whose mark was hit, or else the nearest within reach: dots are small, and lines cover them.
function trialAt(view, event, hit) {
  if (hit?.datum?.trial !== undefined) return hit.datum.trial;
  const [left, top] = view.origin();
  let nearest = { distance: REACH };
  const visit = (item, x, y) => {
    [x, y] = [x - (item.x ?? 0), y - (item.y ?? 0)];
    const distance = Math.hypot(x, y);
    if (item.datum?.trial !== undefined && distance <= nearest.distance) nearest = { distance, item };
    for (const child of item.items ?? []) visit(child, x, y);
  };
  visit(view.scenegraph().root, event.offsetX - left - PADDING.left, event.offsetY - top - PADDING.top);
  return nearest.item?.datum.trial;
}

function makeClickable(view, canvas, onTrial) {
  view.addEventListener("click", (event, hit) => {
    const trial = trialAt(view, event, hit);
    if (trial !== undefined) onTrial(trial);
  });
  view.addEventListener("pointermove", (event, hit) => {
    canvas.style.cursor = trialAt(view, event, hit) === undefined ? "" : "pointer";
  });
}

async function embedded(holder, spec, width) {
  const options = { mode: "vega-lite", actions: false, renderer: "canvas" };
  const chart = await vegaEmbed(holder, fitted(spec, width), options);
  // Vega can't fit panels to a width, and long labels take more room than they were given.
  const excess = Math.ceil(holder.querySelector("canvas").width / devicePixelRatio - width);
  if (!spec.concat || excess <= 0) return chart;
  chart.finalize();
  return vegaEmbed(holder, fitted(spec, width, excess), options);
}

// The new chart is drawn aside and then swapped in, so that a live page doesn't flicker.
async function draw(figure, spec, { onTrial, isWanted = () => true } = {}) {
  const { paddingLeft, paddingRight } = getComputedStyle(figure);
  const width = figure.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight);
  const holder = element("div", { role: "img", ariaLabel: spec.title.text });
  const chart = await embedded(holder, spec, width);
  if (!isWanted()) return chart.finalize();
  const slider = spec.params?.[0].bind;
  if (slider) addControls(holder, chart.view, slider.max);
  if (onTrial) makeClickable(chart.view, holder.querySelector("canvas"), onTrial);
  if (figure.matches(":hover")) document.getElementById("vg-tooltip-element")?.classList.remove("visible");
  const heading = [element("h2", {}, spec.title.text), element("p", {}, spec.title.subtitle)];
  const scrolled = figure.lastChild?.scrollLeft ?? 0;
  figure.replaceChildren(element("figcaption", {}, ...heading), holder);
  holder.scrollLeft = scrolled;
  drawn.get(figure)?.finalize();
  drawn.set(figure, chart);
  return chart;
}
