// The page of a graph or a call tree: the timeline, the log, search and selection.
const isTree = data.isTree;
// What each kind of step is called, and the state that it leaves its node in.
const STEPS = {
  set: ["set", "input"],
  edited: ["edited", "invalidated"],
  invalidated: ["invalidated", "invalidated"],
  computed: ["computed", "computed"],
  unchanged: ["same value", "computed"],
  kept: ["kept", "kept"],
  failed: ["failed", "failed"],
  called: ["called", "running"],
  returned: ["returned", "computed"],
};
const ROW_HEIGHT = 24;
const MOST_LINKS = 40;

const nodes = data.nodes.map(([name, formula, detail, lastState, lastValue, inputs]) => {
  return { name, formula, detail, lastState, lastValue, inputs, users: [], longestValue: lastValue ?? "" };
});
for (const node of nodes) {
  node.inputs = node.inputs.map((place) => nodes[place]);
  for (const input of new Set(node.inputs)) input.users.push(node);
}
for (const node of nodes) node.sharing = node.users.length;
for (const places of data.repeats) {
  const repeats = places.map((place) => nodes[place]);
  for (const node of repeats) Object.assign(node, { repeats, sharing: repeats.length });
}
const steps = data.steps.map(([kind, place, value]) => ({ kind, node: nodes[place], value }));
for (const { kind, node, value } of steps) {
  node.firstStep ??= kind;
  node.hasLoggedValue ||= value !== null && kind !== "failed";
  if (kind !== "failed" && value?.length > node.longestValue.length) node.longestValue = value;
}

const scene = new Scene($("canvas"), nodes, isTree);
let position = 0;

// A log may start late, so a node that it says little about starts with what is known of it.
function restart() {
  position = 0;
  for (const node of nodes) {
    const wasComputed = node.firstStep === "invalidated";
    node.state = node.firstStep ? (wasComputed ? "computed" : "pending") : node.lastState;
    node.value = node.hasLoggedValue ? null : node.lastValue;
    node.error = null;
  }
}

function seek(target, follows = true) {
  target = clamp(target, 0, steps.length);
  if (target < position) restart();
  for (; position < target; position++) {
    const { kind, node, value } = steps[position];
    node.state = STEPS[kind][1];
    node.error = kind === "failed" ? value : null;
    if (kind !== "failed") node.value = value ?? node.value;
  }
  scene.current = steps[position - 1]?.node ?? null;
  if (follows && scene.current) scene.reveal(scene.current);
  scene.redraw();
  $("position").value = position;
  $("counter").textContent = `${position} / ${steps.length}`;
  $("position").ariaValueText = position ? `${STEPS[steps[position - 1].kind][0]} ${scene.current.name}` : "start";
  const log = $("log");
  log.scrollTop = clamp(log.scrollTop, (position + 1) * ROW_HEIGHT - log.clientHeight, (position - 2) * ROW_HEIGHT);
  showLog();
  showDetails();
  if (scene.hovered) $("tooltip").replaceChildren(...describe(scene.hovered, false));
}

let playing = 0;

function pause() {
  cancelAnimationFrame(playing);
  playing = 0;
  $("play").textContent = "Play";
}

function playOrPause() {
  if (playing) return pause();
  if (position === steps.length) seek(0);
  let [due, before] = [1, null];
  const tick = (now) => {
    due += (Math.min(now - (before ?? now), 250) / 1000) * Number($("speed").value);
    before = now;
    if (due >= 1) seek(position + Math.floor(due));
    due %= 1;
    if (position < steps.length) playing = requestAnimationFrame(tick);
    else pause();
  };
  playing = requestAnimationFrame(tick);
  $("play").textContent = "Pause";
}

function goTo(target) {
  pause();
  seek(target);
}

// Only the rows in sight exist.
function showLog() {
  const first = Math.floor($("log").scrollTop / ROW_HEIGHT);
  const rows = steps.slice(first, first + Math.ceil($("log").clientHeight / ROW_HEIGHT) + 1).map((step, offset) => {
    const [number, [verb, state]] = [first + offset + 1, STEPS[step.kind]];
    const time = number === position ? "current" : number > position ? "future" : "";
    const value = step.value === null ? null : element("span", "dim", `${step.kind === "failed" ? ":" : " ="} ${step.value}`);
    const text = element("span", "clipped", step.node.name, value);
    const row = element("div", `entry ${time} ${STATES[state].colour}`, element("span", "verb", verb), text);
    row.style.top = `${(number - 1) * ROW_HEIGHT}px`;
    row.onclick = () => goTo(number);
    return row;
  });
  $("log-rows").replaceChildren(...rows);
}

const stateLabel = (state) => (isTree && { pending: "not called", computed: "returned" }[state]) || STATES[state].label;

function describe(node, hasLinks) {
  const shared = node.sharing > 1 ? `${isTree ? "repeated" : "shared"} ×${node.sharing}` : null;
  const heading = element(
    "div",
    "heading",
    element("span", "name", node.name),
    element("span", `tag ${STATES[node.state].colour}`, stateLabel(node.state)),
    shared && element("span", "tag violet", shared),
  );
  const facts = element("dl", "facts");
  const add = (term, ...content) => facts.append(element("dt", "", term), element("dd", "", ...content));
  add("formula", node.formula);
  add(["invalidated", "failed"].includes(node.state) ? "old value" : "value", node.value ?? "none");
  if (node.error) add("error", node.error);
  add(isTree ? "at" : "type", node.detail);
  const link = (other) => Object.assign(element("button", "clipped", other.name), { onclick: () => select(other) });
  const lists = [[isTree ? "calls" : "reads", [...new Set(node.inputs)]], [isTree ? "caller" : "read by", node.users]];
  for (const [term, others] of hasLinks ? lists : []) {
    const more = others.length > MOST_LINKS ? `and ${others.length - MOST_LINKS} more` : null;
    if (others.length) add(term, ...others.slice(0, MOST_LINKS).map(link), more);
  }
  return [heading, facts];
}

function showDetails() {
  const node = scene.selected ?? scene.current;
  const hint = element("span", "dim", "Click a node, or move between nodes with the arrow keys.");
  $("details").replaceChildren(...(node ? describe(node, true) : [hint]));
}

function select(node, reveals = true) {
  scene.selected = node;
  if (node && reveals) scene.reveal(node, true);
  hover(null);
  showDetails();
}

function hover(node, x, y) {
  const tooltip = $("tooltip");
  if (node && node !== scene.hovered) tooltip.replaceChildren(...describe(node, false));
  scene.hovered = node;
  scene.redraw();
  tooltip.hidden = !node;
  $("canvas").classList.toggle("over", Boolean(node));
  if (!node) return;
  const { clientWidth, clientHeight } = $("canvas");
  const isLow = y + 18 + tooltip.offsetHeight > clientHeight;
  tooltip.style.left = `${Math.max(0, Math.min(x + 14, clientWidth - tooltip.offsetWidth - 6))}px`;
  tooltip.style.top = `${Math.max(0, isLow ? y - 14 - tooltip.offsetHeight : y + 18)}px`;
}

// Sideways, the nearest neighbour by an edge comes before the nearest node of the next layer.
function move(across, down) {
  const from = scene.selected;
  if (!from) return select(scene.current ?? nodes[0] ?? null);
  const layer = scene.layers[from.layer];
  if (down) return select(layer[layer.indexOf(from) + down] ?? from);
  const linked = (across > 0) !== isTree ? from.users : from.inputs;
  const choices = linked.length ? linked : (scene.layers[from.layer + across] ?? []);
  const distance = (node) => Math.abs(node.y - from.y) + Math.abs(node.x - from.x);
  select(choices.reduce((best, node) => (distance(node) < distance(best) ? node : best), choices[0] ?? from));
}

let found = [];

// Exact names come first, then parts of names, then formulas and values.
function search() {
  const wanted = $("search").value.trim().toLowerCase();
  const has = (text) => text?.toLowerCase().includes(wanted);
  const tests = [(node) => node.name.toLowerCase() === wanted, (node) => has(node.name), (node) => has(node.formula) || has(node.value)];
  scene.matches = wanted ? new Set(tests.flatMap((test) => nodes.filter(test))) : null;
  found = [...(scene.matches ?? [])];
  $("found").textContent = wanted && "no match";
  scene.redraw();
  showMatch(0);
}

function showMatch(place) {
  if (!found.length) return;
  place = (place + found.length) % found.length;
  $("found").textContent = `${place + 1} of ${found.length}`;
  select(found[place]);
}

const nextMatch = (direction) => showMatch(found.indexOf(scene.selected) + direction);

function clearAll() {
  $("search").value = "";
  search();
  select(null);
  $("canvas").focus();
}

function bindPointer(canvas) {
  let drag = null;
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, y: event.clientY, distance: 0 };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = ({ clientX, clientY, offsetX, offsetY }) => {
    if (!drag) return hover(scene.nodeAt(offsetX, offsetY), offsetX, offsetY);
    const [x, y] = [clientX - drag.x, clientY - drag.y];
    drag = { x: clientX, y: clientY, distance: drag.distance + Math.hypot(x, y) };
    hover(null);
    scene.pan(x, y);
  };
  canvas.onpointerup = (event) => {
    if (drag?.distance < 4) select(scene.nodeAt(event.offsetX, event.offsetY), false);
    drag = null;
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = () => hover(null);
  const zoom = (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    scene.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), event.offsetX, event.offsetY);
  };
  canvas.addEventListener("wheel", zoom, { passive: false });
}

const commands = {
  rewind: () => goTo(0),
  back: () => goTo(position - 1),
  play: playOrPause,
  forward: () => goTo(position + 1),
  end: () => goTo(steps.length),
  "zoom-in": () => scene.zoom(1.4),
  "zoom-out": () => scene.zoom(1 / 1.4),
  fit: () => scene.fit(),
};
for (const [id, command] of Object.entries(commands)) $(id).onclick = command;
const arrows = Object.entries({ ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] });
bindKeys([
  ["Space", "Play or pause", { " ": commands.play }],
  [", .", "Step back, step", { ",": commands.back, ".": commands.forward }],
  ["Home End", "Rewind, go to the end", { Home: commands.rewind, End: commands.end }],
  ["Arrows", "Move between nodes", Object.fromEntries(arrows.map(([key, [x, y]]) => [key, () => move(x, y)]))],
  ["Shift+arrows", "Pan", Object.fromEntries(arrows.map(([key, [x, y]]) => [`Shift+${key}`, () => scene.pan(-90 * x, -90 * y)]))],
  ["+ - f", "Zoom in, zoom out, show all", { "+": commands["zoom-in"], "=": commands["zoom-in"], "-": commands["zoom-out"], f: commands.fit }],
  ["/", "Search", { "/": () => ($("search").focus(), $("search").select()) }],
  ["Enter n N", "Next match, previous match", { n: () => nextMatch(1), N: () => nextMatch(-1) }],
  ["Escape", "Clear the search and the selection", { Escape: clearAll }],
]);
bindPointer($("canvas"));
$("tools").append($("finder"));
$("search").oninput = search;
$("search").onkeydown = (event) => {
  if (event.key === "Enter") nextMatch(event.shiftKey ? -1 : 1);
  if (event.key === "Escape") clearAll();
  if (event.key === "ArrowDown") $("canvas").focus();
};
$("position").max = steps.length;
$("position").oninput = () => goTo(Number($("position").value));
$("log").onscroll = showLog;
new ResizeObserver(showLog).observe($("log"));
$("log-rows").style.height = `${steps.length * ROW_HEIGHT}px`;

const sharedCount = nodes.filter((node) => node.sharing > 1).length;
$("summary").textContent = [
  counted(nodes.length, isTree ? "call" : "node"),
  `${sharedCount.toLocaleString("en")} ${isTree ? "repeated" : "shared"}`,
  counted(steps.length, "step"),
].join(" · ");
const shownStates = isTree ? ["pending", "running", "computed", "failed"] : ["input", "pending", "computed", "invalidated", "kept", "failed"];
$("legend").append(
  ...shownStates.map((state) => element("span", `tag ${STATES[state].colour} ${STATES[state].isDashed ? "dashed" : ""}`, stateLabel(state))),
  element("span", "tag violet", isTree ? "×n repeated" : "×n shared"),
);

restart();
scene.fit();
seek(steps.length, false);
// A long chain that fits is a hairline, so it opens where the log ends.
if (nodes.length && (scene.box.bottom - scene.box.top) * scene.scale < 60 && scene.scale < READABLE_SCALE) {
  scene.reveal(scene.current ?? nodes[0], true);
}
