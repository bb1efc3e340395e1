// The causal graph, from causes on the left to the target on the right, with the blamed paths lit.

const NODE_HEIGHT = 26;
const ROW_HEIGHT = 38;

// The blamed edges, and the others that lead into a node on them: what else it could have been.
function chooseEdges() {
  const edges = data.flows.map(([from, to, share]) => ({from, to, share, lit: share > 0}));
  const lit = new Set(edges.filter(edge => edge.lit).flatMap(edge => [edge.from, edge.to]));
  return lit.size === 0 ? [] : edges.filter(edge => edge.lit || lit.has(edge.to));
}

// Each node's column is its longest distance from a sink; within one, it follows its children.
function arrange(edges) {
  const nodes = new Map();
  const node = name => nodes.get(name) ?? nodes.set(name, {name, depth: 0, children: []}).get(name);

  for (const edge of edges) {
    node(edge.from).children.push(node(edge.to));
    if (edge.lit) node(edge.from).lit = node(edge.to).lit = true;
  }
  for (let pass = 0; pass < nodes.size; pass++)
    for (const each of nodes.values())
      each.depth = Math.min(Math.max(0, ...each.children.map(child => child.depth + 1)), nodes.size);

  const depths = [...new Set([...nodes.values()].map(each => each.depth))].sort((a, b) => a - b);
  const columns = depths.map(depth => [...nodes.values()].filter(each => each.depth === depth));
  for (const column of columns) {
    const pull = each => each.children.reduce((sum, child) => sum + (child.row ?? 0), 0) /
      (each.children.length || 1);
    column.sort((a, b) => Boolean(b.lit) - Boolean(a.lit) || pull(a) - pull(b));
    column.forEach((each, row) => { each.row = row; });
  }
  return [nodes, columns];
}

function drawEdge(edge, from, to) {
  const [x1, x2] = [from.x + from.width / 2, to.x - to.width / 2 - 9];
  const middle = (x1 + x2) / 2;

  // An edge that skips a column bows, so as not to run through the nodes between.
  const bow = from.depth - to.depth > 1 ? ROW_HEIGHT * 0.75 : 0;
  const shape = svg("g", {}, svg("path", {
    class: edge.lit ? "edge lit" : "edge",
    "stroke-width": edge.lit ? 1.5 + 2.5 * Math.min(edge.share, 1) : 1,
    "marker-end": edge.lit ? "url(#arrow-lit)" : "url(#arrow)",
    d: `M${x1} ${from.y}C${middle} ${from.y + bow} ${middle} ${to.y + bow} ${x2} ${to.y}`}));
  if (edge.lit)
    shape.append(svg("text",
      {class: "blamed halo", "text-anchor": "middle", x: middle, y: (from.y + to.y) / 2 + bow * 0.75 - 7},
      edge.share < 0.005 ? "<1%" : Math.round(edge.share * 100) + "%"));
  return shape;
}

function drawNode(node) {
  const cause = data.causes.find(([name]) => name === node.name);
  const end = node.lit && (cause || node.name === data.target);
  const shape = svg("g", {class: `node${node.lit ? " lit" : ""}${end ? " end" : ""}`},
    svg("rect", {x: node.x - node.width / 2, y: node.y - NODE_HEIGHT / 2, width: node.width,
      height: NODE_HEIGHT, rx: 6}),
    svg("text", {x: node.x, y: node.y + 4}, shorten(node.name, node.width - 10)));
  return onHover(shape, () => [node.name, cause?.[2], node.lit ? "" : "Not blamed."]);
}

function drawGraph() {
  const edges = chooseEdges().sort((a, b) => a.lit - b.lit);
  if (edges.length === 0) return;
  const [section, room] = openSection("graph",
    "Each lit edge carries this share of the excess. Grey ones were examined, and carry none.");
  const [nodes, columns] = arrange(edges);
  const pitch = Math.min(Math.max(room / columns.length, 170), 280);
  const height = Math.max(...columns.map(column => column.length)) * ROW_HEIGHT + 16;

  columns.forEach((column, i) => column.forEach(node => Object.assign(node, {
    x: (columns.length - i - 0.5) * pitch,
    y: (node.row + 0.5) * ROW_HEIGHT + 8,
    width: Math.min(Math.max(...column.map(each => each.name.length)) * 7.2 + 20, pitch - 44)})));
  section.append(html("div", {class: "scroll"}, svg("svg",
    {width: columns.length * pitch, height, role: "img", "aria-label": "causal graph"},
    ...edges.map(edge => drawEdge(edge, nodes.get(edge.from), nodes.get(edge.to))),
    ...[...nodes.values()].map(drawNode))));
}
