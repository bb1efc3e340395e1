// The time axis that the charts and the lanes share: periods, events, the pointer and zooming.

const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200,
  21600, 43200, 86400, 172800, 604800, 2592000];
const AXIS_HEIGHT = 20;

const view = {from: 0, to: data.length, plots: []};

function zoom(from, to) {
  Object.assign(view, {from, to});
  drawPage();
}

class TimePlot {
  // describe(time, y) gives the lines of the tip.
  constructor(label, width, height, describe) {
    this.left = width > 500 ? 180 : 130;
    this.right = width - 4;
    this.height = height;
    this.root = svg("svg", {class: "plot", width, height, role: "img", "aria-label": label});

    // A nested viewport clips what it holds, and keeps the outer coordinates.
    const box = {x: this.left, y: 0, width: this.right - this.left, height};
    this.area = svg("svg", {...box, viewBox: Object.values(box).join(" ")});
    this.pointer = svg("line", {class: "pointer", y2: height, visibility: "hidden"});
    this.selection = svg("rect", {class: "selection", height, width: 0});
    this.root.append(this.area, this.pointer, this.selection);
    this.listen(describe);
    view.plots.push(this);
  }

  x(time) {
    const x = this.left + (time - view.from) / (view.to - view.from) * (this.right - this.left);
    return Math.round(Math.min(Math.max(x, -1e4), 1e4) * 10) / 10;
  }

  timeAt(event) {
    const x = event.clientX - this.root.getBoundingClientRect().left;
    const part = Math.min(Math.max((x - this.left) / (this.right - this.left), 0), 0.9999);
    return view.from + part * (view.to - view.from);
  }

  listen(describe) {
    let anchor = null;
    const select = (a, b) => fill(this.selection,
      {x: this.x(Math.min(a, b)), width: Math.abs(this.x(a) - this.x(b))}, []);

    onHover(this.root, event => {
      const time = this.timeAt(event);
      for (const plot of view.plots)
        fill(plot.pointer, {x1: this.x(time), x2: this.x(time), visibility: "visible"}, []);
      if (anchor !== null) select(anchor, time);
      return describe(time, event.clientY - this.root.getBoundingClientRect().top);
    });
    this.root.addEventListener("mouseleave", () => {
      anchor = null;
      select(0, 0);
      for (const plot of view.plots) plot.pointer.setAttribute("visibility", "hidden");
    });
    this.root.addEventListener("mousedown", event => { anchor = this.timeAt(event); });
    this.root.addEventListener("mouseup", event => {
      const ends = [anchor ?? this.timeAt(event), this.timeAt(event)].sort((a, b) => a - b);
      anchor = null;
      select(0, 0);
      if (this.x(ends[1]) - this.x(ends[0]) > 5) zoom(ends[0], Math.max(ends[1], ends[0] + 1));
    });
    this.root.addEventListener("dblclick", () => zoom(0, data.length));
  }

  // Shades the baseline and the window, and rules each event, between two heights.
  drawBackground(top, bottom) {
    for (const name of ["baseline", "window"].filter(period => data[period])) {
      const [from, to] = data[name].map(time => this.x(time));
      this.area.append(svg("rect",
        {class: "period-" + name, x: from, y: top, width: to - from, height: bottom - top}));
    }
    const rules = data.events.map(([began]) => `M${this.x(began)} ${top}V${bottom}`);
    if (rules.length <= 30) this.area.append(svg("path", {class: "event-line", d: rules.join("")}));
  }

  drawAxis() {
    const y = this.height - AXIS_HEIGHT;
    const shortest = (view.to - view.from) * 95 / (this.right - this.left);
    const step = TICK_SECONDS.find(seconds => seconds >= shortest) ?? shortest;
    const [first, last] = step >= 7200 ? [5, 16] : [11, step >= 60 ? 16 : step >= 1 ? 19 : 21];
    const origin = data.start + data.zone;

    for (let tick = Math.ceil((origin + view.from) / step); tick * step - origin <= view.to; tick++) {
      const time = tick * step - origin;
      const x = this.x(time);
      this.root.append(svg("path", {class: "grid", d: `M${x} ${y}v5`}));
      if (x < this.right - 30)
        this.root.append(svg("text", {x, y: y + 16, "text-anchor": "middle"},
          clock(time).slice(first, last)));
    }
  }
}
