// Shows the lists of workers, models, events and crashes. `note` says why a list is missing, if it is.
import { element, find, showCard } from "./dom.js";
import { bytes, count, duration, facts, number, time } from "./format.js";
import { crashesOf } from "./samples.js";

const MAX_MODELS = 200;
const MAX_CRASHES = 20;

// The colour of each state of a worker or a model. Other states are grey.
const TONES = {
  ready: "good",
  loading: "busy",
  starting: "busy",
  draining: "busy",
  stopping: "busy",
  backoff: "busy",
  stuck: "bad",
  quarantined: "bad",
  "no model": "bad",
  unavailable: "bad",
};
const MODEL_ORDER = ["unavailable", "loading", "ready", "unloaded"];
const SHOWN_CAPABILITIES = ["chat", "vision", "tools", "reasoning", "embed", "rerank", "decide"];
const BAD_EVENTS = ["WORKER_CRASHED", "MEMORY_LIMIT", "MODEL_FAILED", "REQUEST_POISON"].map((k) => `EVENT_KIND_${k}`);

const words = (name) => name.toLowerCase().replaceAll("_", " ");

const title = (name, badge, tone) =>
  element("div", "title", element("b", "", name), badge && element("span", `badge ${tone ?? ""}`, badge));

const factLines = (lines) => lines.filter(Boolean).map((line) => element("p", "facts", line));

function buildRow({ name, state, lines, error }) {
  const problem = error && element("p", "error", error);
  return element("li", "", title(name, state, TONES[state]), ...factLines(lines), problem);
}

function workerRow(worker) {
  const state = words(worker.state.replace("WORKER_STATE_", ""));
  const crashes = crashesOf(worker);
  return {
    name: worker.device,
    state,
    lines: [
      worker.description,
      facts(
        worker.pid && `pid ${worker.pid}`,
        worker.uptime && `up ${duration(worker.uptime)}`,
        worker.pid && bytes(Number(worker.memory_bytes)),
        worker.next_start && `next start in ${duration(worker.next_start)}`,
        `${number(worker.running_requests)} running`,
        `${number(worker.queued_requests)} queued`,
        crashes > 0 && `${number(crashes)} ${crashes === 1 ? "crash" : "crashes"}`,
      ),
    ],
    error: state === "ready" || state === "disabled" ? "" : worker.last_exit,
  };
}

export function showWorkers(workers, note) {
  showCard("workers", workers.map(workerRow), buildRow, note || (workers.length > 0 ? "" : "No worker is running."));
}

function modelRow(model, workers) {
  const placed = workers.flatMap(({ device, models }) =>
    models.filter(({ name }) => name === model.id).map((one) => ({ ...one, device })),
  );
  const devices = placed.filter((one) => one.ready).map((one) => one.device);
  const line = facts(
    model.capabilities.filter((name) => SHOWN_CAPABILITIES.includes(name)).join(", "),
    model.max_model_len && `${number(model.max_model_len)}-token context`,
    devices.length > 0 && `on ${devices.join(", ")}`,
    model.state === "unloaded" && "loads on demand",
  );
  return { name: model.id, state: model.state, lines: [line], error: placed.find((one) => one.error)?.error };
}

export function showModels(models, workers) {
  const rank = (model) => MODEL_ORDER.indexOf(model.state);
  const shown = [...models].sort((a, b) => rank(a) - rank(b)).slice(0, MAX_MODELS);
  const note = models.length > MAX_MODELS ? `These are the first ${MAX_MODELS} of ${models.length} models.` : "";
  showCard("models", shown.map((model) => modelRow(model, workers)), buildRow, note);
  find("#no-models").hidden = models.length > 0;
}

function buildEvent(event) {
  const subject = event.request_id ? `request ${event.request_id}: ` : event.model && `${event.model}: `;
  const text = element("span", BAD_EVENTS.includes(event.kind) ? "error" : "", subject, event.message);
  const line = element("p", "", element("b", "", event.device), " ", text);
  return element("li", "", element("time", "", event.time), line);
}

const newestFirst = (list) => list.map((item) => ({ ...item, time: time(item.time) })).reverse();

export function showEvents(events, note) {
  showCard("events", newestFirst(events), buildEvent, note || (events.length > 0 ? "" : "Nothing has happened yet."));
}

function buildCrash(crash) {
  const line = facts(
    crash.time,
    crash.pid && `pid ${crash.pid}`,
    `${count(crash.request_ids.length, "request")} interrupted`,
    crash.pinned_on && `blamed on ${crash.pinned_on}`,
  );
  const stderr = crash.stderr_tail.join("\n");
  return element(
    "li",
    "",
    title(crash.device, words(crash.kind), "bad"),
    element("p", "", crash.cause),
    element("p", "facts", line),
    stderr && element("details", "", element("summary", "", "Last lines of stderr"), element("pre", "", stderr)),
  );
}

export function showCrashes(crashes, note) {
  const empty = crashes.length > 0 ? "" : "No worker has crashed.";
  showCard("crashes", newestFirst(crashes.slice(-MAX_CRASHES)), buildCrash, note || empty);
}
