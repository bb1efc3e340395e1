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
  const magnitude = 10 ** Math.floor(Math.log10((greatest || 1) / 3));
  const step = [1, 2, 5, 10].find(factor => factor * magnitude * 3 >= (greatest || 1)) * magnitude;
  const count = Math.max(Math.ceil(greatest / step), 1);
  return {
    ticks: Array.from({length: count + 1}, (_, i) => i * step),
    place: value => value / (count * step)};
}

function logScale(least, greatest) {
  const low = Math.floor(Math.log10(least));
  const stride = Math.ceil((Math.ceil(Math.log10(greatest)) - low) / 4);
  const count = Math.ceil((Math.log10(greatest) - low) / stride);
  return {
    log: true,
    ticks: Array.from({length: count + 1}, (_, i) => 10 ** (low + i * stride)),
    place: value => Math.max(Math.log10(value) - low, 0) / (count * stride)};
}

// Draws a chart's frame, and returns the height at which a value lies.
function drawFrame(plot, bottom, scale, title, unit) {
  const y = value => Math.round((bottom - scale.place(value) * (bottom - CHART_TOP)) * 10) / 10;
  plot.drawBackground(CHART_TOP, bottom);
  title.split(/[ _]/).forEach((word, line) => plot.root.append(
    svg("text", {class: "title", y: CHART_TOP + 10 + 14 * line}, word)));
  if (scale.log) plot.root.append(svg("text", {y: bottom - 16}, "log scale"));
  for (const tick of scale.ticks) {
    plot.area.append(svg("path", {class: "grid", d: `M${plot.left} ${y(tick)}H${plot.right}`}));
    plot.root.append(svg("text", {x: plot.left - 6, y: y(tick) + 4, "text-anchor": "end"},
      quantity(tick, unit)));
  }
  return y;
}

function drawReference(plot, y, label) {
  plot.area.append(
    svg("path", {class: "reference", d: `M${plot.left} ${y}H${plot.right}`}),
    svg("text", {class: "strong halo", x: plot.left + 6, y: y < 30 ? y + 14 : y - 6}, label));
}

function kpiChart(kpi, width) {
  const plot = new TimePlot(kpi.name, width, 100, describeStep);
  const values = [...inView(kpi.values), kpi.normal ?? 0];
  const greatest = Math.max(...values);
  const least = Math.min(...values.filter(value => value > 0));

  // A stall is thousands of times slower than usual, and would flatten all the rest.
  const scale = kpi.unit === "ms" && greatest > 50 * least ?
    logScale(least, greatest) : linearScale(greatest);
  const y = drawFrame(plot, plot.height - 8, scale, kpi.name, kpi.unit);
  const path = kpi.values.map((value, step) => value === null ? "" :
    `${(kpi.values[step - 1] ?? null) === null ? "M" : "L"}${plot.x((step + 0.5) * data.step)} ` +
    `${y(value)}h0.1`);

  plot.area.append(svg("path", {class: "curve", d: path.join("")}));
  if (kpi.normal !== null)
    drawReference(plot, y(kpi.normal), "baseline " + quantity(kpi.normal, kpi.unit));
  return plot.root;
}

function sessionsChart(bands, width) {
  const plot = new TimePlot("active sessions", width, 150, describeStep);
  const totals = data.bands[0].values.map((_, step) => sessionsAt(step));
  const scale = linearScale(Math.max(0, ...inView(totals)));
  const y = drawFrame(plot, plot.height - AXIS_HEIGHT, scale, "active sessions", "count");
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
  if (data.cores && scale.place(data.cores) <= 1)
    drawReference(plot, y(data.cores), `${number(data.cores)} CPU${data.cores > 1 ? "s" : ""}`);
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
  data.events.forEach(([began, ended, kind, detail], i) => {
    const x = plot.x(began);
    const next = i + 1 < data.events.length ? plot.x(data.events[i + 1][0]) : plot.right;
    plot.area.append(
      svg("path", {class: "event-mark",
        d: `M${x - 4} 24h8l-4 9ZM${x} 32H${plot.x(ended ?? began)}v2H${x}Z`}),
      svg("text", {x: x + 7, y: 30}, shorten(`${kind}: ${detail}`, Math.min(next - x - 14, 320))));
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
