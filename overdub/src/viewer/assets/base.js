// What both pages share. Users' text reaches the document only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child !== null));
  return made;
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => dispatchEvent(new Event("theme")));

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : prefersDark.matches;
  dataset.theme = isDark ? "light" : "dark";
  dispatchEvent(new Event("theme"));
}

// Each binding is [label, description, { key: action }]. The same list fills the help dialog.
function bindKeys(own) {
  const bindings = [
    ...own,
    ["t", "Light or dark", { t: switchTheme }],
    ["?", "This list", { "?": () => $("help").showModal() }],
  ];
  const actions = new Map(bindings.flatMap(([, , keys]) => Object.entries(keys)));
  $("keys").append(...bindings.flatMap(([label, what]) => [element("dt", "", label), element("dd", "", what)]));
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    const belongsToControl =
      target.matches?.("input[type=search], select") ||
      (target.matches?.("input[type=range]") && key.startsWith("Arrow")) ||
      (target.matches?.("button, input[type=checkbox]") && (key === " " || key === "Enter"));
    if (belongsToControl || $("help").open || event.ctrlKey || event.metaKey || event.altKey) return;
    const action = (event.shiftKey && actions.get(`Shift+${key}`)) || actions.get(key);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

document.title = `${data.title} · overdub`;
$("title").textContent = data.title;
$("notice").textContent = data.notice;
$("notice").hidden = !data.notice;
$("theme").onclick = switchTheme;
$("show-help").onclick = () => $("help").showModal();
