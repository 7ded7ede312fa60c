// Polls the daemon, and shows its state or what keeps the page from reading it.
import { currentKey, setKey } from "./api.js";
import { showChat, startChat } from "./chat.js";
import { find, setText, showText } from "./dom.js";
import { showGraphs } from "./graphs.js";
import { showCrashes, showEvents, showModels, showWorkers } from "./lists.js";
import { Samples } from "./samples.js";
import { readSnapshot } from "./snapshot.js";

const POLL_MS = 1000;

const samples = new Samples();
let keyRefused = false;
let editingKey = false;

function showHealth(text, tone, problem = "") {
  setText(find("#health"), text);
  find("#health").className = `badge ${tone}`;
  document.title = `Drover: ${text}`;
  showText(find("#problem"), problem);
}

function showKeyForm() {
  find("#key-form").hidden = !keyRefused && !editingKey;
  find("#key-button").hidden = keyRefused || !currentKey();
  find("#forget-key").hidden = !currentKey();
}

function healthOf({ models, monitor }) {
  const has = (state) => models.some((model) => model.configured && model.state === state);
  if (models.length === 0) return ["No model", ""];
  if (monitor?.healthy) return ["Healthy", "good"];
  if (has("unavailable")) return ["Degraded", "bad"];
  if (has("loading")) return ["Loading", "busy"];
  return monitor ? ["Degraded", "busy"] : ["Healthy", "good"];
}

function showSnapshot(snapshot) {
  const { models, monitor, mayChat } = snapshot;
  const note = monitor ? "" : "Needs a key with the monitor role.";
  keyRefused = false;
  find("main").hidden = false;
  find("main").classList.remove("stale");
  showHealth(...healthOf(snapshot));
  setText(find("#version"), monitor?.version ?? "");
  showGraphs(monitor ? samples.list : [], note);
  showWorkers(monitor?.workers ?? [], note);
  showModels(models, monitor?.workers ?? []);
  showEvents(monitor?.events ?? [], note);
  showCrashes(monitor?.crashes ?? [], note);
  showChat(models, mayChat ? "" : "Needs a key with the inference role.");
}

function showFailure(error) {
  if (error.status === 401) {
    keyRefused = find("main").hidden = true;
    return showHealth("Needs a key", "busy", currentKey() && "The daemon does not accept this API key.");
  }
  find("main").classList.add("stale");
  showHealth("Unreachable", "bad", `Cannot reach the daemon (${error.message}). Trying again every second.`);
}

function changeKey(key) {
  setKey(key);
  find("#key").value = "";
  editingKey = false;
}

async function poll(previous) {
  let snapshot = null;
  try {
    snapshot = await readSnapshot(previous);
    samples.add(snapshot.monitor);
    showSnapshot(snapshot);
  } catch (error) {
    samples.add(null);
    showFailure(error);
  }
  showKeyForm();
  setTimeout(poll, POLL_MS, snapshot);
}

find("#no-script").remove();
find("#key-button").addEventListener("click", () => {
  editingKey = !editingKey;
  showKeyForm();
});
find("#key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  changeKey(find("#key").value.trim());
});
find("#forget-key").addEventListener("click", () => changeKey(""));
startChat();
poll(null);
