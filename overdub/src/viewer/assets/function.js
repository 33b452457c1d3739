// The page of a compiled function: its source, its IR after each pass, its machine code and its loops.
const ROW_HEIGHT = 20;
const CHANGES = { added: ["+", "green"], removed: ["−", "red"], changed: ["~", "amber"], moved: ["↕", "teal"] };
const TYPES = String.raw`\b(?:[iuf](?:8|16|32|64|128|size)|bool|char|str)\b`;
const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
const NUMBER = String.raw`\b\d[\w]*(?:\.\d\w*)?(?:(?<=e)-\d+)?`;
const grammar = (kinds) => new RegExp(Object.entries(kinds).map(([kind, pattern]) => `(?<${kind}>${pattern})`).join("|"), "g");
const GRAMMARS = {
  rust: grammar({
    comment: String.raw`//.*|#\[.*\]`,
    literal: `${STRING}|${NUMBER}|\\b(?:true|false)\\b`,
    keyword: String.raw`\b(?:as|break|const|continue|else|fn|for|if|impl|in|let|loop|match|move|mut|pub|ref|return|self|where|while)\b`,
    type: `${TYPES}|\\b[A-Z]\\w*`,
  }),
  ir: grammar({
    register: String.raw`%\d+`,
    literal: `${STRING}|${NUMBER}`,
    keyword: String.raw`\b(?:fn|host|if|else|for|loop|yield|mut)\b`,
    type: TYPES,
    mnemonic: String.raw`(?<== |^ +)[a-z][\w.]*`,
  }),
  assembly: grammar({
    offset: String.raw`^ +[\da-f]+:`,
    comment: String.raw`(?://|; ).*`,
    keyword: String.raw`^\S+:$|(?<=^\s*)\.\w+`,
    register: String.raw`%[\w.]+|\b(?:[xyz]mm\d+|k[0-7]|r\d+[dwb]?|[re](?:[a-d]x|[sd]i|[sb]p)|[a-d]l)\b`,
    literal: `${STRING}|${NUMBER}`,
    mnemonic: String.raw`(?<=^\s+(?:@\S+ |[\da-f]+:\s+)?)[a-z][\w.]*\b(?!:)`,
  }),
};

function highlighted(text, language) {
  const span = element("span", "text");
  let end = 0;
  for (const match of text.matchAll(GRAMMARS[language])) {
    const kind = Object.keys(match.groups).find((kind) => match.groups[kind] !== undefined);
    span.append(text.slice(end, match.index), element("span", kind, match[0]));
    end = match.index + match[0].length;
  }
  span.append(text.slice(end));
  return span;
}

const sources = data.sources.map(([file, number, text]) => ({ file, number, text }));
const stages = data.stages.map(([group, name, language, lines, message]) => {
  lines &&= lines.map(([text, source, column, note]) => ({ text, source, column, note }));
  return { group, name, language, lines, message };
});
let latest = null;
for (const stage of stages) {
  if (stage.language === "ir" && stage.lines) analyse(stage.lines);
  stage.isIdle = !stage.lines;
  stage.isCompared = stage.language === "ir" && latest !== null;
  stage.rows = stage.isIdle ? (stage.message ? [] : latest) : stage.isCompared ? compare(latest, stage.lines) : stage.lines;
  if (stage.language === "ir") latest = stage.lines ?? latest;
  const changes = Map.groupBy(stage.rows, (row) => row.change);
  stage.changes = Object.keys(CHANGES).filter((change) => changes.has(change)).map((change) => [change, changes.get(change).length]);
}

let [stage, rows, selected] = [null, [], null];
const isOp = (row) => row.change !== "removed" && !/^ *(\}|yield)/.test(row.text);
const isLit = (row) => selected !== null && row.source === selected && row.change !== "removed";

function showStage(chosen) {
  if (!chosen) return;
  const isSameLanguage = stage?.language === "ir" && chosen.language === "ir";
  stage = chosen;
  rows = stage.rows.filter((row) => row.change !== "removed" || $("show-removed").checked);
  for (const other of stages) other.button.ariaCurrent = String(other === stage);
  stage.button.scrollIntoView({ block: "nearest" });
  $("stage-name").textContent = stage.isCompared ? `after ${stage.name}` : stage.name;
  const tags = stage.changes.map(([change, count]) => {
    return Object.assign(element("span", `tag ${CHANGES[change][1]}`, `${CHANGES[change][0]}${count}`), { title: change });
  });
  $("changes").replaceChildren(...(stage.isCompared && stage.isIdle ? [element("span", "tag", "no change")] : tags));
  $("removed-switch").hidden = !stage.isCompared;
  const ops = Map.groupBy(rows.filter(isOp), (row) => row.source);
  sources.forEach((line, place) => (line.ops.textContent = ops.get(place)?.length ?? ""));
  const sheet = element("div", "rows");
  const longest = rows.reduce((most, row) => Math.max(most, row.text.length + (row.note?.length ?? 0)), 0);
  Object.assign(sheet.style, { height: `${rows.length * ROW_HEIGHT + 8}px`, width: `calc(${longest}ch + 110px)` });
  $("listing").replaceChildren(stage.message ? element("pre", "message", stage.message) : sheet);
  if (!isSameLanguage) $("listing").scrollTo(0, 0);
  if (selected === null) reveal((row) => row.change);
  select(selected);
}

// Only the rows in sight exist.
function showRows() {
  const first = Math.floor($("listing").scrollTop / ROW_HEIGHT);
  const shown = rows.slice(first, first + Math.ceil($("listing").clientHeight / ROW_HEIGHT) + 1).map((row, offset) => {
    const [sign, colour] = CHANGES[row.change] ?? ["", ""];
    const line = sources[row.source];
    const made = element(
      "div",
      `row ${colour} ${isLit(row) ? "lit" : ""} ${line ? "linked" : ""}`,
      element("span", "gutter", line?.number ?? ""),
      element("span", "sign", sign),
      highlighted(row.text, stage.language),
      row.note ? element("span", "comment", `  // ${row.note}`) : null,
    );
    made.style.top = `${(first + offset) * ROW_HEIGHT}px`;
    if (line) made.onclick = () => getSelection().isCollapsed && select(row.source, false);
    return made;
  });
  $("listing").querySelector(".rows")?.replaceChildren(...shown);
}

// Scrolls to the first row that passes the test, unless one is in sight.
function reveal(test) {
  const { scrollTop, clientHeight } = $("listing");
  const inSight = rows.slice(Math.ceil(scrollTop / ROW_HEIGHT), Math.floor((scrollTop + clientHeight) / ROW_HEIGHT));
  const place = rows.findIndex(test);
  if (place >= 0 && !inSight.some(test)) $("listing").scrollTop = (place - 4) * ROW_HEIGHT;
}

// Scrolls to the next run of rows that pass the test.
function jump(test, direction) {
  const here = Math.round($("listing").scrollTop / ROW_HEIGHT) + 4;
  const starts = [...rows.keys()].filter((place) => test(rows[place]) && !(place && test(rows[place - 1])));
  const place = direction > 0 ? starts.find((place) => place > here) : starts.findLast((place) => place < here);
  if (place !== undefined) $("listing").scrollTop = (place - 4) * ROW_HEIGHT;
}

function select(place, scrolls = true) {
  selected = place;
  sources.forEach(({ row }, other) => {
    row.classList.toggle("lit", other === place);
    row.ariaSelected = String(other === place);
  });
  for (const loop of loops) loop.card.classList.toggle("lit", place !== null && loop.source === place);
  $("source").setAttribute("aria-activedescendant", sources[place]?.row.id ?? "");
  sources[place]?.row.firstChild.scrollIntoView({ block: "nearest" });
  const count = rows.filter((row) => isLit(row) && isOp(row)).length;
  const noun = stage.language === "ir" ? "op" : "instruction";
  $("lit").textContent = place === null ? "" : `${counted(count, noun)} from line ${sources[place].number}`;
  if (scrolls) reveal(isLit);
  showRows();
}

const sheet = element("div", "rows");
sources.forEach((line, place) => {
  const above = sources[place - 1];
  if (above?.file !== line.file || above.number + 1 !== line.number) sheet.append(element("div", "file", line.file));
  line.ops = Object.assign(element("span", "ops"), { title: "ops from this line" });
  line.row = element("div", "row linked", element("span", "gutter", line.number), line.ops, highlighted(line.text, "rust"));
  Object.assign(line.row, { id: `line-${place}`, role: "option", onclick: () => select(place) });
  sheet.append(line.row);
});
$("source").append(sources.length ? sheet : element("p", "message", "This program has no source text."));

const VERDICTS = { vector: "green", scalar: "amber", fused: "violet", "not fused": "", removed: "teal" };
const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? element("code", "", part) : part));
const loops = data.loops.map(([source, verdicts]) => {
  const card = element("button", "loop", element("span", "where", sources[source] ? `line ${sources[source].number}` : "loop"));
  for (const [verdict, reason] of verdicts) card.append(element("span", `tag ${VERDICTS[verdict]}`, verdict), element("span", "", ...withCode(reason)));
  for (const verdict of new Set(verdicts.map(([verdict]) => verdict))) {
    if (verdict !== "not fused") sources[source]?.row.append(element("span", `tag ${VERDICTS[verdict]}`, verdict));
  }
  card.onclick = () => select(source);
  return { source, verdicts, card };
});
$("loops").append(...(loops.length ? loops.map((loop) => loop.card) : [element("p", "message", "It has no loop.")]));

stages.forEach((stage, place) => {
  if (stage.group !== stages[place - 1]?.group) $("stages").append(element("h2", "", stage.group));
  const counts = stage.changes.slice(0, 2).map(([change, count]) => element("small", CHANGES[change][1], `${CHANGES[change][0]}${count}`));
  stage.button = element("button", `stage ${stage.isIdle ? "idle" : ""}`, element("span", "clipped", stage.name), ...counts);
  Object.assign(stage.button, { title: stage.name, onclick: () => showStage(stage) });
  $("stages").append(stage.button);
});

const loopsThatAre = (verdict) => loops.filter((loop) => loop.verdicts.some(([own]) => own === verdict)).length;
$("summary").textContent = `${counted(loops.length, "loop")} · ${loopsThatAre("vector")} vectorised · ${loopsThatAre("fused")} fused`;
$("listing").onscroll = showRows;
new ResizeObserver(showRows).observe($("listing"));
$("show-removed").onchange = () => showStage(stage);

const moveLine = (by) => sources.length && select(selected === null ? 0 : clamp(selected + by, 0, sources.length - 1));
const moveStage = (by) => showStage(stages[stages.indexOf(stage) + by]);
const scrollPages = (by) => $("listing").scrollBy(0, by * ($("listing").clientHeight - 2 * ROW_HEIGHT));
bindKeys([
  ["↑ ↓", "Select a source line", { ArrowUp: () => moveLine(-1), ArrowDown: () => moveLine(1) }],
  ["← →", "Previous pass, next pass", { ArrowLeft: () => moveStage(-1), ArrowRight: () => moveStage(1) }],
  ["Home End", "The first IR, the last back end", { Home: () => showStage(stages[0]), End: () => showStage(stages.at(-1)) }],
  ["n N", "Next and previous ops of the line", { n: () => jump(isLit, 1), N: () => jump(isLit, -1) }],
  ["c C", "Next and previous change", { c: () => jump((row) => row.change, 1), C: () => jump((row) => row.change, -1) }],
  ["PgUp PgDn", "Scroll the code", { PageUp: () => scrollPages(-1), PageDown: () => scrollPages(1) }],
  ["Shift+← →", "Scroll it sideways", { "Shift+ArrowLeft": () => $("listing").scrollBy(-120, 0), "Shift+ArrowRight": () => $("listing").scrollBy(120, 0) }],
  ["r", "Show or hide removed ops", { r: () => $("show-removed").click() }],
  ["Escape", "Clear the selection", { Escape: () => select(null) }],
]);
showStage(stages[0]);
