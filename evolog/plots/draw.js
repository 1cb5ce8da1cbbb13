// Drawing a chart's specification at the width that the page has for it.

const data = JSON.parse(document.getElementById("data").textContent);

const NARROWEST_PANEL = 250;
const AXIS_ROOM = 68;
const PANEL_GAP = 20;
const FRAME_MILLISECONDS = 250;
const drawn = new WeakMap();

// Strings among the children become text, never markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fitted({ title, ...spec }, width) {
  const legend = { ...spec.config.legend, columns: Math.max(2, Math.floor(width / 130)) };
  const axisY = { minExtent: AXIS_ROOM - 22, maxExtent: 100 };
  spec = { ...spec, padding: 2, config: { ...spec.config, legend, axisY } };
  if (!spec.concat) return { ...spec, width, autosize: { type: "fit-x", contains: "padding" } };
  const most = spec.columns === 1 ? 1 : Math.max(1, Math.floor(width / NARROWEST_PANEL));
  const rows = Math.ceil(spec.concat.length / most);
  const columns = Math.ceil(spec.concat.length / rows);
  const each = Math.floor(width / columns) - AXIS_ROOM - (columns > 1 ? PANEL_GAP : 0);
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

// The new chart is drawn aside and then swapped in, so that a live page doesn't flicker.
async function draw(figure, spec) {
  const { paddingLeft, paddingRight } = getComputedStyle(figure);
  const width = figure.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight);
  const holder = element("div", { role: "img", ariaLabel: spec.title.text });
  const options = { mode: "vega-lite", actions: false, renderer: "canvas" };
  const chart = await vegaEmbed(holder, fitted(spec, width), options);
  const slider = spec.params?.[0].bind;
  if (slider) holder.querySelector(".vega-bindings").prepend(playButton(chart.view, slider.max));
  const heading = [element("h2", {}, spec.title.text), element("p", {}, spec.title.subtitle)];
  figure.replaceChildren(element("figcaption", {}, ...heading), holder);
  drawn.get(figure)?.finalize();
  drawn.set(figure, chart);
}

