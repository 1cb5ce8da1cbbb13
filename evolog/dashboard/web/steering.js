// Steering the run. What can't be undone is confirmed first.

const NOTICE_MILLISECONDS = 6000;
const QUESTIONS = {
  stop: () => ["Stop the search?", "The trials in flight finish, and then it ends.", "Stop the search"],
  cancel: (id) => [
    `Cancel trial ${id}?`,
    "Its work stops, and its point is not proposed again.",
    "Cancel the trial",
  ],
  retract: (id) => [
    `Retract trial ${id}?`,
    "Its result no longer counts. This can't be undone.",
    "Retract the result",
  ],
};
let noticeEnds = null;

function showCommands(offered) {
  const hadFocus = $("commands").contains(document.activeElement);
  $("commands").hidden = !data.steers || ["reading", "unknown"].includes(run.condition);
  for (const name of ["pause", "resume", "stop"]) $(name).hidden = !offered.includes(name);
  if (hadFocus && !$("commands").querySelector(":focus:not([hidden])"))
    $("commands").querySelector(":not([hidden])").focus();
}

// The outcome goes to `output`. The page then shows the present, where the command has its effect.
async function command(order, output = $("notice")) {
  let isDone = false;
  try {
    output.value = await send({ reading: run.reading, ...order });
    isDone = true;
  } catch (error) {
    const isLost = error instanceof Unreachable && !(error instanceof Refused);
    output.value = isLost
      ? "The server didn't answer. The command may or may not have got there."
      : error.message;
  }
  output.classList.toggle("failure", !isDone);
  output.hidden = false;
  clearTimeout(noticeEnds);
  noticeEnds = setTimeout(() => ($("notice").hidden = true), NOTICE_MILLISECONDS * (isDone ? 1 : 3));
  if (isDone) await poll().then(() => look({ seq: null }), complain);
  return isDone;
}

function confirmed(name, id) {
  const [dialog, reading] = [$("confirming"), run.reading];
  [$("question").textContent, $("consequence").textContent, $("confirm").textContent] = QUESTIONS[name](id);
  $("why").hidden = name !== "retract";
  $("reason").value = dialog.returnValue = "";
  dialog.onclose = () => {
    const reason = name === "retract" ? $("reason").value : undefined;
    if (dialog.returnValue === "yes") command({ command: name, id, reason, reading });
  };
  dialog.showModal();
}

function showActions(id, status) {
  const [isOpen, isVoid] = [UNFINISHED.includes(status), ["retracted", "abandoned"].includes(status)];
  const ending = isOpen
    ? button("Cancel", () => confirmed("cancel", id))
    : button("Retract", () => confirmed("retract", id));
  const actions = () => [
    button("Try a point like this", () => openSteering(id)),
    ...(isVoid ? [] : [ending]),
  ];
  update($("trial-actions"), [id, status], () => (status ? actions() : []));
}

async function openSteering(like) {
  const settings = await ask("settings", { id: like }).catch(complain);
  if (!settings) return;
  for (const output of $("steering").querySelectorAll("output")) output.value = "";
  $("fields").replaceChildren(...settings.fields.map(field));
  showSettings(settings);
  $("steering").showModal();
  if (like !== undefined) $("fields").querySelector("input, select").focus();
}

function showSettings({ queued, queue, ...settings }) {
  for (const input of $("adjust").querySelectorAll("input")) {
    const value = settings[input.name];
    input.value = input.defaultValue = typeof value === "number" ? value : "";
    input.placeholder = value ?? "not set";
  }
  const list = element("ol", {}, ...queue.map((point) => element("li", {}, point)));
  $("queue").replaceChildren(...(queued ? [element("h3", {}, `In the queue: ${count(queued)}`), list] : []));
}

function field({ name, title, hint, options, text }) {
  const choices = options.map(([label, caption]) => new Option(caption, label));
  const input = options.length
    ? element("select", {}, new Option("", ""), ...choices)
    : element("input", { placeholder: hint });
  input.dataset.name = name;
  input.value = text;
  return element("label", {}, element("span", {}, title), input);
}

function onSubmit(form, order) {
  let isSending = false; // a double click must not enqueue twice
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    if (await command(order(), form.querySelector("output")))
      await ask("settings").then(showSettings, complain);
    isSending = false;
  };
}

onSubmit($("adjust"), () => {
  const changed = [...$("adjust").querySelectorAll("input")].filter(
    (x) => x.value && x.value !== x.defaultValue,
  );
  return { command: "adjust", ...Object.fromEntries(changed.map((x) => [x.name, x.valueAsNumber])) };
});
onSubmit($("enqueue"), () => {
  const given = [...$("fields").querySelectorAll("input, select")].filter((x) => x.value.trim());
  return { command: "enqueue", params: Object.fromEntries(given.map((x) => [x.dataset.name, x.value])) };
});
$("pause").onclick = () => command({ command: "pause" });
$("resume").onclick = () => command({ command: "resume" });
$("stop").onclick = () => confirmed("stop");
$("steer").onclick = () => openSteering();
$("steering-close").onclick = () => $("steering").close();
$("decline").onclick = () => $("confirming").close();
if (data.steers) onTrial.push(showActions);
