// What a pass did. Values are renumbered by every pass, so lines are matched by their text without numbers, and by the
// place in the source that they came from.
const VALUE = /%\d+/g;

// The lines of `after`, each with its change, and the removed lines of `before` among them.
function compare(before, after) {
  const keyOf = (line) => `${line.owner} ${line.source} ${line.column} ${line.text.trim().replace(VALUE, "%")}`;
  const waiting = Map.groupBy([...before.keys()].reverse(), (place) => keyOf(before[place]));
  const partners = after.map((line) => waiting.get(keyOf(line))?.pop() ?? -1);
  const [inOrder, matched] = [longestRising(partners), new Set(partners)];
  const renamed = new Map();
  const rows = [];
  let next = 0;
  const addRemoved = (end) => {
    for (; next < end; next++) if (!matched.has(next)) rows.push({ ...before[next], change: "removed" });
  };
  after.forEach((line, place) => {
    const old = before[partners[place]];
    if (inOrder.has(place)) addRemoved(partners[place] + 1);
    else while (next < before.length && !matched.has(next)) addRemoved(next + 1);
    if (!old) return rows.push({ ...line, change: "added" });
    // A value's first appearance defines it. An operand has changed if it is not the same value as before.
    const [oldValues, values] = [old, line].map(({ text }) => text.match(VALUE) ?? []);
    let hasOtherOperands = false;
    values.forEach((value, index) => {
      const name = `${line.owner} ${value}`;
      if (line.defines.includes(value)) renamed.set(name, oldValues[index]);
      else hasOtherOperands ||= renamed.get(name) !== oldValues[index];
    });
    rows.push({ ...line, change: hasOtherOperands ? "changed" : inOrder.has(place) ? null : "moved" });
  });
  addRemoved(before.length);
  return rows;
}

// The places of a longest rising run of the numbers that aren't negative.
function longestRising(numbers) {
  const [ends, previous] = [[], []];
  numbers.forEach((number, place) => {
    if (number < 0) return;
    let [low, high] = [0, ends.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (numbers[ends[middle]] < number) low = middle + 1;
      else high = middle;
    }
    previous[place] = ends[low - 1];
    ends[low] = place;
  });
  const places = new Set();
  for (let place = ends.at(-1); place !== undefined; place = previous[place]) places.add(place);
  return places;
}

// Gives each line of IR the function that it is in, and the values that it defines.
function analyse(lines) {
  let owner = "";
  for (const line of lines) {
    if (line.text.startsWith("fn ")) owner = line.text.slice(0, line.text.indexOf("("));
    const results = line.text.match(/^ *%[%\d, ]+=/)?.[0].match(VALUE) ?? [];
    Object.assign(line, { owner, defines: [...results, ...(line.text.match(/%\d+(?=:)/g) ?? [])] });
  }
}
