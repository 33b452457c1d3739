// Draws the nodes on a canvas, and moves the camera. Only what is in sight is drawn, and text only where it can be read.
const STATES = {
  pending: { label: "not computed", colour: "", isDashed: true },
  input: { label: "input", colour: "blue" },
  running: { label: "running", colour: "blue" },
  computed: { label: "computed", colour: "green" },
  kept: { label: "kept", colour: "teal" },
  invalidated: { label: "invalidated", colour: "amber", isDashed: true },
  failed: { label: "failed", colour: "red" },
};
const LONGEST_LABEL = 26;
const READABLE_SCALE = 0.33;

// Of an array, a box has room for the type and the shape.
const brief = (value) => shortened(value.replace(/^(\w+\[[\d, ]*\]) \[.*/, "$1"));
const shortened = (text) => {
  const characters = [...text.slice(0, 2 * LONGEST_LABEL + 2)];
  return characters.length > LONGEST_LABEL ? `${characters.slice(0, LONGEST_LABEL - 1).join("")}…` : text;
};

class Scene {
  x = 0;
  y = 0;
  scale = 1;
  // What the page wants marked.
  selected = null;
  hovered = null;
  current = null;
  matches = null;

  constructor(canvas, nodes, isTree) {
    Object.assign(this, { canvas, nodes, isTree, pen: canvas.getContext("2d") });
    const family = getComputedStyle(canvas).getPropertyValue("--mono");
    this.fonts = { name: `600 12px ${family}`, value: `12px ${family}`, badge: `600 10px ${family}` };
    this.pen.font = this.fonts.name;
    for (const node of nodes) {
      node.label = shortened(node.name);
      const widths = [node.label, brief(node.longestValue)].map((text) => this.pen.measureText(text).width);
      node.width = Math.max(40, ...widths) + 20;
    }
    Object.assign(this, layOut(nodes, isTree));
    for (const edge of this.edges) {
      edge.points = isTree ? [edge.to, edge.from] : [edge.from, ...edge.bends, edge.to];
      edge.box = Scene.boxOf(edge.points);
    }
    this.box = Scene.boxOf(nodes.length ? nodes : [{ x: 0, y: 0, width: 0 }]);
    this.readColours();
    addEventListener("theme", () => this.readColours());
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  static boxOf(items) {
    const box = { left: Infinity, right: -Infinity, top: Infinity, bottom: -Infinity };
    for (const { x, y, width } of items) {
      box.left = Math.min(box.left, x);
      box.right = Math.max(box.right, x + width);
      box.top = Math.min(box.top, y - NODE_HEIGHT / 2);
      box.bottom = Math.max(box.bottom, y + NODE_HEIGHT / 2);
    }
    return box;
  }

  readColours() {
    const hues = ["blue", "green", "amber", "red", "violet", "teal"].flatMap((hue) => [hue, `${hue}-fill`]);
    const resolve = (name) => {
      this.canvas.style.color = `var(--${name})`;
      return [name, getComputedStyle(this.canvas).color];
    };
    this.colours = Object.fromEntries(["panel", "text", "dim", "edge", ...hues].map(resolve));
    this.redraw();
  }

  get fittingScale() {
    const { left, right, top, bottom } = this.box;
    const { clientWidth, clientHeight } = this.canvas;
    return clamp(Math.min((clientWidth - 48) / (right - left), (clientHeight - 100) / (bottom - top)), 1e-4, 1.25);
  }

  fit() {
    this.scale = this.fittingScale;
    this.centre((this.box.left + this.box.right) / 2, (this.box.top + this.box.bottom) / 2 + 14 / this.scale);
  }

  centre(x, y) {
    this.x = this.canvas.clientWidth / 2 - x * this.scale;
    this.y = this.canvas.clientHeight / 2 - y * this.scale;
    this.redraw();
  }

  pan(x, y) {
    this.x += x;
    this.y += y;
    this.redraw();
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const ratio = clamp(this.scale * factor, Math.min(this.fittingScale, 0.2), 4) / this.scale;
    this.scale *= ratio;
    this.pan((x - this.x) * (1 - ratio), (y - this.y) * (1 - ratio));
  }

  // Where the middle of a node is on the canvas.
  pointOf(node) {
    return { x: this.x + (node.x + node.width / 2) * this.scale, y: this.y + node.y * this.scale };
  }

  reveal(node, mustBeReadable) {
    const { x, y } = this.pointOf(node);
    const margin = (node.width / 2) * this.scale;
    const isInSight = x > margin && x < this.canvas.clientWidth - margin && y > 20 && y < this.canvas.clientHeight - 50;
    const isTooSmall = mustBeReadable && this.scale < 0.5;
    if (isTooSmall) this.scale = 0.9;
    if (isTooSmall || !isInSight) this.centre(node.x + node.width / 2, node.y);
  }

  nodeAt(canvasX, canvasY) {
    const [x, y] = [(canvasX - this.x) / this.scale, (canvasY - this.y) / this.scale];
    return this.nodes.find((node) => x >= node.x && x <= node.x + node.width && Math.abs(y - node.y) <= NODE_HEIGHT / 2) ?? null;
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }

  draw() {
    const { canvas, pen, scale, colours } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.transform(scale, 0, 0, scale, this.x, this.y);
    const [left, top] = [-this.x / scale, -this.y / scale];
    const [right, bottom] = [left + width / scale, top + height / scale];
    const edges = this.edges.filter(({ box }) => box.right > left && box.left < right && box.bottom > top && box.top < bottom);
    const nodes = this.nodes.filter(
      ({ x, y, width }) => x + width > left && x < right && y + NODE_HEIGHT > top && y - NODE_HEIGHT < bottom,
    );
    const focus = this.hovered ?? this.selected;
    pen.globalAlpha = this.matches ? 0.3 : 1;
    this.drawEdges(edges, colours.edge, Math.max(1, 0.4 / scale));
    pen.globalAlpha = 1;
    const bold = Math.max(2, 1.2 / scale);
    this.drawEdges(edges.filter(({ from, to }) => (this.isTree ? from : to) === this.current), colours.text, bold);
    this.drawEdges(edges.filter(({ from, to }) => from === focus || to === focus), colours.blue, bold);
    for (const node of focus?.repeats ?? []) this.drawRing(node, colours.violet);
    this.drawRing(this.current, colours.text);
    this.drawRing(this.selected, colours.blue);
    pen.textBaseline = "middle";
    for (const node of nodes) {
      pen.globalAlpha = this.matches && !this.matches.has(node) ? 0.35 : 1;
      if (scale < READABLE_SCALE) this.drawDot(node);
      else this.drawNode(node);
    }
  }

  drawEdges(edges, colour, lineWidth) {
    const { pen } = this;
    const isDetailed = this.scale >= READABLE_SCALE;
    Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth });
    for (const { points } of edges) {
      let [x, y] = [points[0].x + points[0].width, points[0].y];
      pen.beginPath();
      pen.moveTo(x, y);
      for (const point of points.slice(1)) {
        const end = point.inputs && isDetailed ? point.x - 5 : point.x;
        if (isDetailed) pen.bezierCurveTo((x + end) / 2, y, (x + end) / 2, point.y, end, point.y);
        else pen.lineTo(end, point.y);
        [x, y] = [point.inputs ? point.x : point.x + point.width, point.y];
        if (!point.inputs) pen.lineTo(x, y);
      }
      pen.stroke();
      if (!isDetailed) continue;
      pen.beginPath();
      pen.moveTo(x, y);
      pen.lineTo(x - 6, y - 3.5);
      pen.lineTo(x - 6, y + 3.5);
      pen.fill();
    }
  }

  drawDot(node) {
    const least = 2 / this.scale;
    this.pen.fillStyle = this.colours[STATES[node.state].colour || "edge"];
    this.pen.fillRect(node.x, node.y - NODE_HEIGHT / 2, Math.max(node.width, least), Math.max(NODE_HEIGHT, least));
  }

  drawNode(node) {
    const { pen, colours, fonts } = this;
    const { colour, isDashed } = STATES[node.state];
    const { x, y, width } = node;
    pen.beginPath();
    pen.roundRect(x, y - NODE_HEIGHT / 2, width, NODE_HEIGHT, 7);
    pen.setLineDash(isDashed ? [4, 3] : []);
    Object.assign(pen, { fillStyle: colours[colour ? `${colour}-fill` : "panel"], strokeStyle: colours[colour || "edge"], lineWidth: 1 });
    pen.fill();
    pen.stroke();
    Object.assign(pen, { font: fonts.name, fillStyle: colours[colour ? "text" : "dim"], textAlign: "left" });
    pen.fillText(node.label, x + 10, y - 7, width - 18);
    Object.assign(pen, { font: fonts.value, fillStyle: colours[colour || "dim"] });
    const value = brief(node.value ?? "");
    pen.fillText(value, x + 10, y + 9, width - 18);
    if (node.state === "invalidated") pen.fillRect(x + 9, y + 8, Math.min(pen.measureText(value).width + 2, width - 18), 1);
    if (node.sharing < 2) return;
    Object.assign(pen, { font: fonts.badge, fillStyle: colours.violet, textAlign: "center" });
    const badge = `×${node.sharing}`;
    const badgeWidth = pen.measureText(badge).width + 8;
    pen.beginPath();
    pen.roundRect(x + width - badgeWidth + 6, y - NODE_HEIGHT / 2 - 6, badgeWidth, 14, 7);
    pen.fill();
    pen.fillStyle = colours.panel;
    pen.fillText(badge, x + width - badgeWidth / 2 + 6, y - NODE_HEIGHT / 2 + 1.5);
  }

  drawRing(node, colour) {
    if (!node) return;
    const { pen } = this;
    const gap = Math.max(1.5, 3 / this.scale - 3);
    Object.assign(pen, { strokeStyle: colour, lineWidth: Math.max(2.5, 2 / this.scale) });
    pen.beginPath();
    pen.roundRect(node.x - gap, node.y - NODE_HEIGHT / 2 - gap, node.width + 2 * gap, NODE_HEIGHT + 2 * gap, 8);
    pen.stroke();
  }
}
