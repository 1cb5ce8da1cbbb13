// A card for each chart. Progress leads the page, and the others follow the table.

const TRACED_CHARTS = ["progress", "population", "schedules"];

function chartCard(name) {
  const figure = element("figure");
  const card = element("section", { id: `chart-${name}`, className: "card" }, figure);
  const pair = () => (name === "landscape" ? landscapePair() : {});
  let drawnAs = null;
  const part = addPart(card, {
    lane: "charts",
    ...(run.stops && { isWanted: () => part.isInSight || moment() === run.last }), // ready to print
    wish: () => [pair(), figure.clientWidth, TRACED_CHARTS.includes(name) && run.isTraced],
    isHeld: () => isBeingRead(figure),
    async show(seq) {
      const wasHeld = isBeingRead(figure);
      const isWanted = () => wasHeld || !isBeingRead(figure); // the reader may take hold meanwhile
      const spec = await ask("chart", { seq, name, ...pair() });
      if (spec.columns > 1) card.classList.add("wide");
      const meaning = JSON.stringify([spec, figure.clientWidth]);
      if (meaning === drawnAs) return;
      if (await draw(figure, spec, { onTrial: openTrial, isWanted })) drawnAs = meaning;
      else part.seq = null;
    },
  });
  return card;
}

const landscapePair = () => (view.across && view.up ? { across: view.across, up: view.up } : {});

function showCharts({ charts, parameters }) {
  const names = charts.filter((name) => name !== "progress");
  for (const card of [...$("charts").children]) if (!names.includes(card.dataset.key)) removePart(card);
  arrange($("charts"), names, chartCard);
  if ($("chart-landscape") && !run.stops) showPickers($("chart-landscape"), parameters);
}

function showPickers(card, parameters) {
  const holder = card.querySelector(".pickers") ?? card.appendChild(element("div", { className: "pickers" }));
  const onchange = () => look({ across: holder.firstChild.value, up: holder.lastChild.value });
  const picker = (direction) =>
    element(
      "select",
      { ariaLabel: `Parameter ${direction}`, onchange },
      ...parameters.map((x) => new Option(x, x)),
    );
  update(holder, parameters, () => (parameters.length > 2 ? ["across", "up"].map(picker) : []));
  setPickers();
}

function setPickers() {
  const pickers = [...document.querySelectorAll(".pickers select")];
  pickers.forEach((picker, place) => {
    picker.value = [view.across, view.up][place];
    if (picker.selectedIndex < 0) picker.selectedIndex = place;
  });
}

const addLeadChart = () => $("lead").append(chartCard("progress"));
onLook.push(setPickers);
