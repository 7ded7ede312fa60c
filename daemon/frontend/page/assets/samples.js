// Turns the daemon's counters into the graphs' samples.

export const WINDOW_SECONDS = 120;

const sum = (list) => list.reduce((total, value) => total + Number(value), 0);

export const crashesOf = (worker) => sum(Object.values(worker.crashes));

// `before` is null if there is no earlier reading. Counters start over when the daemon restarts, so a fall counts as 0.
function sampleOf(now, before) {
  const sample = {
    at: now.at,
    waiting: now.metrics.get("requests_waiting") ?? 0,
    running: now.metrics.get("requests_running") ?? 0,
    memory: sum(now.workers.map((worker) => worker.memory_bytes)),
  };
  if (!before) return { ...sample, afterGap: true };
  const rise = (read) => Math.max(0, read(now) - read(before));
  const workersRise = (read) => rise((reading) => sum(reading.workers.map(read)));
  const metricRise = (name) => rise((reading) => reading.metrics.get(name) ?? 0);
  const firstTokens = metricRise("time_to_first_token_seconds_count");
  return {
    ...sample,
    generated: workersRise((worker) => worker.generated_tokens) / (now.at - before.at),
    prefilled: workersRise((worker) => worker.prefilled_tokens) / (now.at - before.at),
    latency: firstTokens > 0 ? metricRise("time_to_first_token_seconds_sum") / firstTokens : undefined,
    crashed: workersRise(crashesOf) > 0,
  };
}

export class Samples {
  list = [];
  #last = null;

  // Takes a snapshot's `monitor`, or null if there is none, which leaves a gap.
  add(reading) {
    if (reading) {
      this.list.push(sampleOf(reading, this.#last));
      this.list = this.list.filter((sample) => sample.at >= reading.at - WINDOW_SECONDS);
    }
    this.#last = reading;
  }
}
