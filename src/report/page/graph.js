// The causal graph, from causes on the left to the target on the right, with the blamed paths lit.

const BOX_HEIGHT = 67;
const NOTE_LINES = 3;
const ROW_HEIGHT = 77;
const ARROW_ROOM = 60;
const LEAST_SCALE = 0.8; // a graph that is still too wide scrolls

// Longest distances from the target.  Arrows always lead towards it, so there is no cycle.
function measureDepths(boxes) {
  for (let pass = 0; pass < boxes.length; pass++)
    for (const box of boxes) box.depth = Math.max(0, ...box.next.map(next => next.depth + 1));
}

// Columns from the target leftwards.  An arrow that skips a column passes through a gap in it.
function arrangeGraph() {
  const boxes = data.boxes.map(([name, note, role]) => ({name, note, role, depth: 0, next: []}));
  const arrows = data.arrows.filter(([, , share]) => share > 0)
    .map(([from, to, share]) => ({route: [boxes[from], boxes[to]], share}));

  for (const {route} of arrows) route[0].next.push(route[1]);
  measureDepths(boxes);
  for (const {route} of arrows)
    while (route[0].depth > route[1].depth + 1) {
      boxes.push({depth: route[1].depth + 1, gap: true});
      route.splice(1, 0, boxes[boxes.length - 1]);
    }

  // The heavier an arrow, the higher its boxes, so the main path runs straight along the top.
  const weight = box => Math.max(0, ...arrows.filter(({route}) => route.includes(box)).map(({share}) => share));
  const columns = [];
  for (const box of boxes.filter(weight).sort((a, b) => weight(b) - weight(a)))
    (columns[box.depth] ??= []).push(box);
  return [columns, arrows, boxes.filter(box => box.role === "ruled-out")];
}

function drawArrow({route, share}, width) {
  const legs = route.slice(1).map((to, i) => {
    const from = route[i];
    const [x1, x2] = [from.x + width, to.x - (to.gap ? 0 : 9)];
    const middle = (x1 + x2) / 2;
    return `${i ? "L" : "M"}${x1} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${x2} ${to.y}`;
  });
  return svg("g", {},
    svg("path", {class: "edge", d: legs.join(""), "stroke-width": 1 + 3 * Math.min(share, 1),
      "marker-end": "url(#arrow)"}),
    svg("text", {class: "blamed halo", "text-anchor": "middle", x: route[0].x + width + 26,
      y: route[0].y + 0.6 * (route[1].y - route[0].y) + (route[1].y > route[0].y ? 6 : -6)},
    Math.max(Math.round(share * 100), 1) + "%"));
}

// The last line takes all that is left.
function breakLines(text, room, count) {
  const space = text.length > room && count > 1 ? text.lastIndexOf(" ", room) : 0;
  return space > 0 ? [text.slice(0, space), ...breakLines(text.slice(space + 1), room, count - 1)] : [text];
}

function drawBox(box, width) {
  const lines = breakLines(box.note, Math.floor((width - 16) / CHARACTER_WIDTH), NOTE_LINES);
  const top = box.y - BOX_HEIGHT / 2;
  return onHover(svg("g", {class: "box " + box.role},
    svg("rect", {x: box.x, y: top, width, height: BOX_HEIGHT, rx: 6}),
    svg("text", {class: "title", x: box.x + 8, y: top + 17}, shorten(box.name, width - 16)),
    ...lines.map((line, i) =>
      svg("text", {x: box.x + 8, y: top + 32 + 13 * i}, shorten(line, width - 16)))),
  () => [box.name, box.note]);
}

function drawGraph() {
  const [columns, arrows, ruledOut] = arrangeGraph();
  if (arrows.length === 0) return;
  const [section, room] = openSection("graph", "Each arrow carries this share of the excess.");
  const pitch = Math.min(Math.max((room + ARROW_ROOM - 4) / columns.length, 200), 420);
  const width = pitch - ARROW_ROOM;
  let height = 0;

  columns.forEach((column, depth) => column.reduce((top, box) => {
    const size = box.gap && top > 10 ? ROW_HEIGHT / 3 : ROW_HEIGHT;
    Object.assign(box, {x: (columns.length - depth - 1) * pitch + 2, y: top + size / 2});
    height = Math.max(height, top + size);
    return top + size;
  }, 2));

  // What was ruled out stands beneath, in rows.
  ruledOut.forEach((box, i) => Object.assign(box, {
    x: i % columns.length * pitch + 2, y: height + (Math.floor(i / columns.length) + 0.5) * ROW_HEIGHT}));
  height += Math.ceil(ruledOut.length / columns.length) * ROW_HEIGHT;

  const span = columns.length * pitch - ARROW_ROOM + 4;
  const scale = Math.min(Math.max(room / span, LEAST_SCALE), 1);
  section.append(html("div", {class: "scroll"}, svg("svg",
    {width: span * scale, height: height * scale, viewBox: `0 0 ${span} ${height}`, role: "img",
      "aria-label": "causal graph"},
    ...arrows.sort((a, b) => a.share - b.share).map(arrow => drawArrow(arrow, width)),
    ...[...columns.flat(), ...ruledOut].filter(box => !box.gap).map(box => drawBox(box, width)))));
}
