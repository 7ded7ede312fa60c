// Draws the four graphs.
import { element, find, setText } from "./dom.js";
import { bytes, latency, number } from "./format.js";
import { WINDOW_SECONDS } from "./samples.js";

const HEIGHT = 100;

// `field` names a sample's value, and `least` is the lowest top of the scale. `detail` gets the latest sample.
const GRAPHS = [
  {
    id: "tokens",
    title: "Tokens a second",
    field: "generated",
    format: number,
    least: 10,
    detail: (sample) => `generated; ${number(sample.prefilled ?? 0)} prefilled`,
  },
  {
    id: "latency",
    title: "First-token latency",
    field: "latency",
    format: latency,
    least: 0.1,
    dots: true,
    detail: () => "of the latest replies",
  },
  {
    id: "queue",
    title: "Queue",
    field: "waiting",
    format: number,
    least: 4,
    detail: (sample) => `waiting; ${number(sample.running)} running`,
  },
  { id: "memory", title: "Memory", field: "memory", format: bytes, least: 1e8, detail: () => "resident in workers" },
];

function svgElement(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function buildCard(graph) {
  const svg = svgElement("svg", {
    viewBox: `0 0 ${WINDOW_SECONDS} ${HEIGHT}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  svg.append(...["area", "crash", "line"].map((name) => svgElement("path", { class: name })));
  const card = element(
    "div",
    "card graph",
    element("h2", "", graph.title),
    ...["value", "detail", "scale"].map((name) => element("p", name)),
    svg,
    element("p", "axis", element("span", "", `${WINDOW_SECONDS / 60} min ago`), element("span", "", "now")),
  );
  card.id = `graph-${graph.id}`;
  return card;
}

// The first of 1, 2, 4, 6, 8, 10, 20 and so on that is at least `value`.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

// Splits the samples that have a value into runs that a line may join.
function runsOf(graph, samples) {
  const runs = [];
  let joined = false;
  for (const sample of samples) {
    const known = sample[graph.field] !== undefined;
    if (known && (!joined || sample.afterGap)) runs.push([]);
    if (known) runs.at(-1).push(sample);
    joined = known && !graph.dots;
  }
  return runs;
}

function draw(graph, samples, note) {
  const part = (name) => find(`#graph-${graph.id} .${name}`);
  const runs = runsOf(graph, samples);
  const values = runs.flat().map((sample) => sample[graph.field]);
  const top = roundUp(Math.max(graph.least, ...values));
  const x = (sample) => (WINDOW_SECONDS + sample.at - samples.at(-1).at).toFixed(2);
  const y = (sample) => (HEIGHT * (1 - sample[graph.field] / top)).toFixed(2);
  const points = (run) => run.map((sample) => `${x(sample)},${y(sample)}`).join(" ");
  const trace = (name, list, path) => part(name).setAttribute("d", list.map(path).join(""));

  // "h0" makes a run of one point show as a dot.
  trace("line", runs, (run) => `M${points(run)}h0`);
  trace("area", runs, (run) => `M${x(run[0])},${HEIGHT} ${points(run)}V${HEIGHT}Z`);
  trace("crash", samples.filter((sample) => sample.crashed), (sample) => `M${x(sample)},0V${HEIGHT}`);
  setText(part("scale"), graph.format(top));
  setText(part("value"), values.length > 0 ? graph.format(values.at(-1)) : "–");
  setText(part("detail"), note || (values.length > 0 ? graph.detail(samples.at(-1)) : "no recent data"));
}

// `note` says why there are no samples, if there is a reason.
export function showGraphs(samples, note) {
  if (!find("#graphs").hasChildNodes()) find("#graphs").append(...GRAPHS.map(buildCard));
  for (const graph of GRAPHS) draw(graph, samples, note);
}
