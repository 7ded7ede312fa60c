// Reads as much of the daemon's state as the key allows.
import { currentKey, getJson, getText, mayCall } from "./api.js";

const MAX_EVENTS = 50;

// The samples of a Prometheus text, as a map from each metric's name to its sum over all labels.
function sumMetrics(text) {
  const sums = new Map();
  for (const line of text.split("\n")) {
    const name = line.match(/^drover_(\w+)/)?.[1];
    if (name) sums.set(name, (sums.get(name) ?? 0) + Number(line.slice(line.lastIndexOf(" "))));
  }
  return sums;
}

async function readMonitor(previous) {
  const status = await getJson("admin/workers");
  const at = performance.now() / 1000;
  const [metrics, { events }] = await Promise.all([getText("metrics"), getJson(`admin/events?recent=${MAX_EVENTS}`)]);
  // The list of crashes can be large, and changes only along with an event.
  const unchanged = previous && previous.events.at(-1)?.time === events.at(-1)?.time;
  const { crashes } = unchanged ? previous : await getJson("admin/crashes");
  return { ...status, at, metrics: sumMetrics(metrics), events, crashes };
}

// Returns {key, models, monitor, mayChat}, in which `monitor` is null if the key lacks that role. `previous` is the
// last snapshot, or null after a failure. Throws if the daemon cannot be reached, or refuses the key.
export async function readSnapshot(previous) {
  const key = currentKey();
  const known = previous?.key === key ? previous : null;
  const models = (await getJson("v1/models")).data;
  const monitor = await readMonitor(known?.monitor).catch((error) => {
    if (error.status !== 403) throw error;
    return null;
  });
  // Listing models takes one of the two roles, so only a key with the monitor role may lack the other.
  const mayChat = !key || !monitor || (known?.monitor ? known.mayChat : await mayCall("v1/chat/completions"));
  return { key, models, monitor, mayChat };
}
