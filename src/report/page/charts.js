// Latency, throughput and active sessions over time, beneath the periods and the events.

const CHART_TOP = 10;

function stepAt(time) {
  return Math.min(Math.floor(time / data.step), data.bands[0].values.length - 1);
}

function inView(values) {
  return values.slice(stepAt(view.from), stepAt(view.to) + 1).filter(value => value !== null);
}

function sessionsAt(step) {
  if (data.bands[0].values[step] === null) return null;
  return data.bands.reduce((sum, band) => sum + band.values[step], 0);
}

function describeStep(time) {
  const step = stepAt(time);
  return [
    clock(step * data.step).slice(0, 19),
    ...data.kpis.map(kpi => `${kpi.name} ${quantity(kpi.values[step], kpi.unit)}`),
    ...data.bands.filter(band => band.values[step] > 0).reverse().map(
      band => [swatch(band), `${band.label} ${quantity(band.values[step], "sessions")}`])];
}

function linearScale(greatest) {
  const magnitude = 10 ** Math.floor(Math.log10((greatest || 1) / 4));
  const step = [1, 2, 5, 10].find(factor => factor * magnitude * 4 >= (greatest || 1)) * magnitude;
  const count = Math.max(Math.ceil(greatest / step), 1);
  return {
    ticks: Array.from({length: count + 1}, (_, i) => i * step),
    place: value => value / (count * step)};
}

function logScale(least, greatest) {
  const [low, high] = [Math.log10(least) - 0.3, Math.log10(greatest) + 0.3];
  const stride = Math.ceil((high - low) / 5);
  const ticks = [];
  for (let power = Math.floor(high); power >= low; power -= stride) ticks.push(10 ** power);
  return {log: true, ticks, place: value => Math.max(Math.log10(value) - low, 0) / (high - low)};
}

// Draws a chart's frame and captions, and returns the height at which a value lies.
function drawFrame(plot, bottom, scale, title, unit, reference) {
  const y = value => Math.round((bottom - scale.place(value) * (bottom - CHART_TOP)) * 10) / 10;
  const captions = [title, scale.log && "log scale"].filter(Boolean);

  plot.drawBackground(CHART_TOP, bottom);
  for (const tick of scale.ticks) {
    plot.area.append(svg("path", {class: "grid", d: `M${plot.left} ${y(tick)}H${plot.right}`}));
    plot.root.append(svg("text", {x: plot.left - 6, y: y(tick) + 4, "text-anchor": "end"},
      quantity(tick, unit)));
  }
  if (reference.value !== null && scale.place(reference.value) <= 1) {
    captions.push("- - " + reference.label);
    plot.pointer.before(
      svg("path", {class: "reference", d: `M${plot.left} ${y(reference.value)}H${plot.right}`}));
  }
  captions.forEach((caption, line) => plot.root.append(svg("text",
    {class: line ? "" : "title", y: CHART_TOP + 18 + 15 * line}, shorten(caption, plot.left - 56))));
  return y;
}

// A backlog that drains in one second would flatten the fall before it: let it run off the top.
function usualPeak(values) {
  const sorted = [...values].sort((a, b) => b - a);
  const usual = sorted[Math.floor(sorted.length / 20)];
  return usual > 0 && sorted[0] > 3 * usual ? 1.2 * usual : sorted[0];
}

function kpiChart(kpi, width) {
  const plot = new TimePlot(kpi.name, width, 100, describeStep);
  const values = [...inView(kpi.values), kpi.normal ?? 0];
  const greatest = kpi === data.kpis[0] ? Math.max(...values) : usualPeak(values);
  const least = Math.min(...values.filter(value => value > 0));

  // A stall is thousands of times slower than usual, and would flatten all the rest.
  const scale = kpi.unit === "ms" && greatest > 100 * least ?
    logScale(least, greatest) : linearScale(greatest);
  const y = drawFrame(plot, plot.height - 8, scale, kpi.name, kpi.unit,
    {value: kpi.normal, label: "was " + quantity(kpi.normal, kpi.unit)});
  const path = kpi.values.map((value, step) => value === null ? "" :
    `${(kpi.values[step - 1] ?? null) === null ? "M" : "L"}${plot.x((step + 0.5) * data.step)} ` +
    `${Math.max(y(value), -40)}h0.1`);

  plot.area.append(svg("path", {class: "curve", d: path.join("")}));
  return plot.root;
}

function sessionsChart(bands, width) {
  const plot = new TimePlot("active sessions", width, 150, describeStep);
  const totals = data.bands[0].values.map((_, step) => sessionsAt(step));
  const scale = linearScale(Math.max(0, ...inView(totals)));
  const y = drawFrame(plot, plot.height - AXIS_HEIGHT, scale, "active sessions", "count",
    {value: data.cores, label: `${data.cores} CPU${data.cores > 1 ? "s" : ""}`});
  const floors = totals.map(() => 0);

  for (const band of bands) {
    const bars = band.values.map((value, step) => {
      if (!value) return "";
      const floor = floors[step];
      floors[step] += value;
      return `M${plot.x(step * data.step)} ${y(floor)}V${y(floor + value)}` +
        `H${plot.x((step + 1) * data.step)}V${y(floor)}Z`;
    });
    plot.area.append(svg("path", {class: "band", style: `fill: ${bandPaint(band)}`, d: bars.join("")}));
  }
  plot.drawAxis();
  return plot.root;
}

function eventStrip(width) {
  const plot = new TimePlot("periods and events", width, data.events.length ? 34 : 16, time =>
    data.events.filter(([began, ended]) =>
      plot.x(time) > plot.x(began) - 6 && plot.x(time) < plot.x(ended ?? began) + 6)
      .slice(0, 8).map(([began, , kind, detail]) => `${clock(began).slice(11, 19)} ${kind}: ${detail}`));

  for (const [name, label] of [["baseline", "baseline"], ["window", document.querySelector("#verdict.calm") ? "window" : "incident"]]) {
    const [from, to] = (data[name] ?? [0, 0]).map(time => Math.max(plot.x(time), plot.left));
    plot.area.append(
      svg("rect", {class: "period-" + name, x: from, width: to - from, height: 16}),
      svg("text", {class: label === "incident" ? "blamed" : "strong", x: from + 4, y: 12},
        shorten(label, to - from)));
  }
  if (data.events.length) plot.root.append(svg("text", {class: "title", y: 31}, "events"));
  let taken = plot.left;
  data.events.forEach(([began, ended, kind, detail], i) => {
    const x = plot.x(began);
    const next = i + 1 < data.events.length ? plot.x(data.events[i + 1][0]) : plot.right;

    // A label follows its mark, unless it is cramped there and has more room before it.
    const before = next - x < 120 && x - taken > next - x;
    const label = shorten(`${kind}: ${detail}`, Math.min((before ? x - taken : next - x) - 14, 320));
    taken = Math.max(taken, before ? x : x + 7 + label.length * CHARACTER_WIDTH);
    plot.area.append(
      svg("path", {class: "event-mark",
        d: `M${x - 4} 24h8l-4 9ZM${x} 32H${plot.x(ended ?? began)}v2H${x}Z`}),
      svg("text", {x: before ? x - 7 : x + 7, y: 29, "text-anchor": before ? "end" : "start"}, label));
  });
  return plot.root;
}

function drawCharts() {
  const zoomed = view.to - view.from < data.length;
  const [section, width] = openSection("charts",
    zoomed ? "Double-click to zoom out." : "Hover for detail; drag to zoom.");
  const bands = data.bands.filter(band => band.values.some(Boolean));
  section.append(eventStrip(width), ...data.kpis.map(kpi => kpiChart(kpi, width)),
    sessionsChart(bands, width), legend(bands));
}
