// Layered layout, from left to right. It gives each node its x, y and width, and returns the edges with their bends.
const NODE_HEIGHT = 40;
const ROW_GAP = 12;
const BEND_HEIGHT = 2;
// Past this many bends, long edges go straight.
const MOST_BENDS = 40000;

function layOut(nodes, isTree) {
  const edges = nodes.flatMap((node) => [...new Set(node.inputs)].map((input) => ({ from: input, to: node, bends: [] })));
  const isLinked = (node) => node.inputs.length || node.users.length;
  const layers = isTree ? placeTree(nodes) : placeGraph(nodes.filter(isLinked), edges);
  if (!isTree) placeBelow(layers, nodes.filter((node) => !isLinked(node)));
  let x = 0;
  for (const layer of layers) {
    const width = layer.reduce((most, item) => Math.max(most, item.width ?? 0), 0);
    for (const item of layer) Object.assign(item, { x, width });
    x += width + clamp(30 + 2 * layer.length, isTree ? 70 : 40, 160);
  }
  return { edges, layers: layers.map((layer) => layer.filter((item) => item.inputs)) };
}

function groupByLayer(items) {
  const layers = [];
  for (const item of items) (layers[item.layer] ??= []).push(item);
  return Array.from(layers, (layer) => layer ?? []);
}

// Calls come before those inside them. Each leaf has a row, and a caller is level with the middle of its callees.
function placeTree(nodes) {
  let row = 0;
  for (const node of nodes) {
    node.layer = node.users.length ? node.users[0].layer + 1 : 0;
    if (!node.inputs.length) node.y = row++ * (NODE_HEIGHT + ROW_GAP);
  }
  for (const node of nodes.toReversed()) {
    if (node.inputs.length) node.y = (node.inputs[0].y + node.inputs.at(-1).y) / 2;
  }
  return groupByLayer(nodes);
}

// Nodes with no edges form a grid under the others.
function placeBelow(layers, nodes) {
  const columns = Math.max(layers.length, Math.ceil(Math.sqrt(nodes.length / 3)));
  const top = layers.reduce((most, layer) => Math.max(most, layer.at(-1)?.y ?? 0), 0) + 3 * NODE_HEIGHT;
  nodes.forEach((node, place) => {
    Object.assign(node, { layer: place % columns, y: top + Math.floor(place / columns) * (NODE_HEIGHT + ROW_GAP) });
    (layers[node.layer] ??= []).push(node);
  });
}

// Inputs come before their users.
function placeGraph(nodes, edges) {
  for (const node of nodes) node.layer = node.inputs.reduce((most, input) => Math.max(most, input.layer + 1), 0);
  for (const node of nodes.toReversed()) {
    if (node.users.length) node.layer = node.users.reduce((least, user) => Math.min(least, user.layer), Infinity) - 1;
  }
  const items = [...nodes];
  for (const node of nodes) Object.assign(node, { left: [], right: [], height: NODE_HEIGHT });
  const bends = edges.reduce((sum, { from, to }) => sum + to.layer - from.layer - 1, 0);
  for (const edge of edges) {
    for (let layer = edge.from.layer + 1; bends <= MOST_BENDS && layer < edge.to.layer; layer++) {
      edge.bends.push({ layer, left: [], right: [], height: BEND_HEIGHT });
      items.push(edge.bends.at(-1));
    }
    [edge.from, ...edge.bends, edge.to].reduce((previous, next) => {
      previous.right.push(next);
      next.left.push(previous);
      return next;
    });
  }
  const layers = groupByLayer(items);
  for (const layer of layers) spread(layer, () => 0);
  const meanOf = (neighbours, item) =>
    neighbours.length ? neighbours.reduce((sum, other) => sum + other.y, 0) / neighbours.length : item.y;
  // Sorting by the mean of the neighbours removes most crossings.
  for (let sweep = 0; sweep < 7; sweep++) {
    const side = sweep % 2 ? "left" : "right";
    for (const layer of side === "left" ? layers : layers.toReversed()) {
      for (const item of layer) item.wish = meanOf(item[side], item);
      layer.sort((a, b) => a.wish - b.wish);
      spread(layer, (item) => item.wish);
    }
  }
  for (let sweep = 0; sweep < 6; sweep++) {
    for (const layer of sweep % 2 ? layers : layers.toReversed()) {
      spread(layer, (item) => meanOf([...item.left, ...item.right], item));
    }
  }
  return layers;
}

// Puts the items as near to their wishes as their order allows: a run that would overlap moves as one.
function spread(layer, wishOf) {
  const runs = [];
  let offset = 0;
  for (const item of layer) {
    item.offset = offset + item.height / 2;
    offset += item.height + ROW_GAP;
    const run = { sum: wishOf(item) - item.offset, count: 1 };
    while (runs.length && runs.at(-1).sum / runs.at(-1).count > run.sum / run.count) {
      const { sum, count } = runs.pop();
      run.sum += sum;
      run.count += count;
    }
    runs.push(run);
  }
  let place = 0;
  for (const { sum, count } of runs) {
    for (const item of layer.slice(place, (place += count))) item.y = sum / count + item.offset;
  }
}
