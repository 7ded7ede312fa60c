// Values as the page shows them.

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const bytes = (value) => (value < 1e9 ? `${number(value / 1e6)} MB` : `${number(value / 1e9)} GB`);

export const latency = (seconds) => (seconds < 1 ? `${number(seconds * 1000)} ms` : `${number(seconds)} s`);

// Takes a duration of the API, such as "93.5s".
export function duration(text) {
  const seconds = parseFloat(text);
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

// Takes a timestamp of the API. The date is left out if it is today's.
export function time(text) {
  const date = new Date(text);
  const clock = date.toLocaleTimeString([], { hourCycle: "h23" });
  if (date.toDateString() === new Date().toDateString()) return clock;
  return `${date.toLocaleDateString([], { month: "short", day: "numeric" })} ${clock}`;
}

// Joins the facts that are not null, false, 0 or "".
export const facts = (...list) => list.filter(Boolean).join(" · ");
