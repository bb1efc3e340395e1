// What every figure needs.  Recorded text reaches the page only as text nodes, never as markup.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

const CHARACTER_WIDTH = 6.6;
const HATCHED_BANDS = ["disk", "sleep", "transaction", "idle"];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Reveals a section, empty but for its heading, and returns it with the width inside it.
function openSection(id, note) {
  const section = document.getElementById(id);
  section.hidden = false;
  section.replaceChildren(section.firstChild, html("p", {class: "note"}, note));
  return [section, Math.max(section.firstChild.clientWidth, 320)];
}

function shorten(text, pixels) {
  const characters = [...text];
  const room = Math.floor(pixels / CHARACTER_WIDTH);
  if (characters.length <= room) return text;
  return room < 3 ? "" : characters.slice(0, room - 1).join("") + "\u2026";
}

function number(value) {
  return Math.abs(value) >= 100 ? Math.round(value).toLocaleString("en-US") :
    String(Number(value.toPrecision(3)));
}

function quantity(value, unit) {
  if (value === null) return "not recorded";
  if (unit === "fraction") return number(value * 100) + "%";
  if (unit === "1/s") return number(value) + "/s";
  if (unit === "count") return number(value);
  if (unit === "ms" && value >= 1000) return number(value / 1000) + " s";
  if (unit.startsWith("bytes")) {
    const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
    return `${number(value / 1024 ** power)} ${["", "k", "M", "G", "T"][power]}B${unit.slice(5)}`;
  }
  return `${number(value)} ${unit}`;
}

// "2026-03-04 03:02:11.250", in the time zone of the session that made the report.
function clock(time) {
  return new Date(Math.round((data.start + data.zone + time) * 1000)).toISOString()
    .replace("T", " ").slice(0, 23);
}

function bandPaint(band) {
  return HATCHED_BANDS.includes(band.id) ? `url(#hatch-${band.id})` : `var(--${band.id})`;
}

function swatch(band) {
  return svg("svg", {class: "swatch", width: 12, height: 12},
    svg("rect", {width: 12, height: 12, rx: 2, style: `fill: ${bandPaint(band)}`}));
}

function legend(bands) {
  return html("div", {class: "legend"},
    ...bands.map(band => html("span", {}, swatch(band), band.label)));
}

function sharedShapes() {
  const hatches = HATCHED_BANDS.map(id => svg("pattern",
    {id: "hatch-" + id, width: 6, height: 6, patternUnits: "userSpaceOnUse",
      patternTransform: `rotate(${["disk", "transaction"].includes(id) ? 45 : -45})`},
    svg("rect", {width: 6, height: 6, style: `fill: var(--${id})`}),
    svg("path", {class: "hatch", d: "M3 0V6"})));
  const arrow = svg("marker",
    {id: "arrow", markerWidth: 10, markerHeight: 10, refX: 1, refY: 5, orient: "auto",
      markerUnits: "userSpaceOnUse"},
    svg("path", {class: "arrow", d: "M0 0L10 5L0 10Z"}));
  return svg("svg", {width: 0, height: 0, "aria-hidden": true}, svg("defs", {}, ...hatches, arrow));
}

const tip = html("div", {id: "tip", hidden: ""});

// Each line is a string, or an array of strings and elements; an empty one is left out.
function showTip(event, lines) {
  tip.replaceChildren(...lines.filter(Boolean).map(
    line => html("div", {class: "tip-row"}, ...[line].flat())));
  tip.hidden = tip.childElementCount === 0;
  const left = event.clientX + 14 + tip.offsetWidth < innerWidth ?
    event.clientX + 14 : event.clientX - 14 - tip.offsetWidth;
  tip.style.left = Math.max(left, 0) + "px";
  tip.style.top = Math.max(Math.min(event.clientY + 14, innerHeight - tip.offsetHeight), 0) + "px";
}

function onHover(element, describe) {
  element.addEventListener("mousemove", event => showTip(event, describe(event)));
  element.addEventListener("mouseleave", () => { tip.hidden = true; });
  return element;
}
