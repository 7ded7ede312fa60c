#include "daemon/service/metrics/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "lib/errors/failure.h"

namespace drover {
namespace {

using Counters = prometheus::Family<prometheus::Counter>;
using Histograms = prometheus::Family<prometheus::Histogram>;

Counters& AddCounters(prometheus::Registry& registry, const std::string& name,
                      const std::string& help) {
  return prometheus::BuildCounter().Name("drover_" + name).Help(help).Register(registry);
}

Histograms& AddHistograms(prometheus::Registry& registry, const std::string& name,
                          const std::string& help) {
  return prometheus::BuildHistogram().Name("drover_" + name).Help(help).Register(registry);
}

prometheus::Histogram& HistogramOf(Histograms& family, const std::string& model) {
  static const prometheus::Histogram::BucketBoundaries seconds = {
      0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300};
  return family.Add({{"model", model}}, seconds);
}

// Rebuilt for each scrape, so that models and devices removed by a reload disappear.
void AddState(prometheus::Registry& registry, const std::vector<ModelStatus>& models,
              const v1::ListWorkersResponse& workers) {
  const auto set = [&](const std::string& name, const std::string& help,
                       const prometheus::Labels& labels, double value) {
    prometheus::BuildGauge()
        .Name("drover_" + name)
        .Help(help)
        .Register(registry)
        .Add(labels)
        .Set(value);
  };
  set("build_info", "The daemon's version.", {{"version", workers.version()}}, 1);
  for (const ModelStatus& model : models) {
    const prometheus::Labels labels = {{"model", model.settings->name}};
    set("requests_running", "Requests that hold a slot.", labels, model.running);
    set("requests_waiting", "Requests that are waiting for a slot.", labels, model.waiting);
    set("kv_cache_usage_ratio", "The share of the KV cache that running requests hold.", labels,
        model.cache_use);
    set("model_loaded", "1 if a worker is ready with the model.", labels,
        model.state == v1::MODEL_STATE_READY ? 1 : 0);
    if (!model.configured) continue;
    set("model_in_service", "1 if the model is ready, or would be loaded on demand.", labels,
        model.InService() ? 1 : 0);
  }
  for (const v1::Worker& worker : workers.workers()) {
    const prometheus::Labels labels = {{"device", worker.device()}};
    for (int state = v1::WorkerState_MIN + 1; state <= v1::WorkerState_MAX; ++state) {
      const std::string word =
          absl::AsciiStrToLower(absl::StripPrefix(v1::WorkerState_Name(state), "WORKER_STATE_"));
      set("worker_state", "1 for the state that the worker is in.",
          {{"device", worker.device()}, {"state", word}}, worker.state() == state ? 1 : 0);
    }
    set("worker_memory_bytes", "The worker's resident memory.", labels,
        static_cast<double>(worker.memory_bytes()));
    AddCounters(registry, "worker_restarts_total", "Starts of a worker after the first.")
        .Add(labels)
        .Increment(worker.restarts());
    for (const auto& [cause, count] : worker.crashes()) {
      AddCounters(registry, "worker_crashes_total", "Crashes of a worker, by cause.")
          .Add({{"device", worker.device()}, {"cause", cause}})
          .Increment(static_cast<double>(count));
    }
  }
}

}  // namespace

struct Metrics::Impl {
  std::function<uint64_t()> dropped_log_lines;
  prometheus::Registry registry;
  Counters& requests =
      AddCounters(registry, "requests_total", "Requests that have ended, by outcome.");
  Counters& prompt = AddCounters(registry, "prompt_tokens_total", "Tokens of prompts and inputs.");
  Counters& cached =
      AddCounters(registry, "cached_tokens_total", "Prompt tokens found in the prefix cache.");
  Counters& generated = AddCounters(registry, "generated_tokens_total", "Tokens of replies.");
  Counters& drafted = AddCounters(registry, "drafted_tokens_total",
                                  "Draft tokens proposed by speculative decoding.");
  Counters& accepted =
      AddCounters(registry, "accepted_draft_tokens_total", "Draft tokens that were accepted.");
  Counters& resumes = AddCounters(registry, "resumes_total",
                                  "Times that a request was resumed after losing its worker.");
  Counters& preemptions = AddCounters(registry, "preemptions_total",
                                      "Times that a running request gave its slot to another.");
  Histograms& duration = AddHistograms(registry, "request_duration_seconds",
                                       "From a request's arrival to its success.");
  Histograms& queue = AddHistograms(registry, "queue_wait_seconds",
                                    "From a request's arrival until it has a slot.");
  Histograms& first = AddHistograms(registry, "time_to_first_token_seconds",
                                    "From a request's arrival to its first token.");
  Histograms& gap = AddHistograms(registry, "time_between_tokens_seconds",
                                  "From one token of a reply to the next.");
};

Metrics::Metrics(std::function<uint64_t()> dropped_log_lines) : impl_(std::make_unique<Impl>()) {
  impl_->dropped_log_lines = std::move(dropped_log_lines);
}
Metrics::~Metrics() = default;

void Metrics::OnRequest(const std::string& model, const absl::Status& outcome,
                        absl::Duration time) {
  impl_->requests
      .Add({{"model", model},
            {"outcome", outcome.ok() ? "ok" : absl::AsciiStrToLower(ReasonOf(outcome).name)}})
      .Increment();
  if (outcome.ok()) HistogramOf(impl_->duration, model).Observe(absl::ToDoubleSeconds(time));
}

void Metrics::OnPrompt(const std::string& model, int tokens, int cached) {
  impl_->prompt.Add({{"model", model}}).Increment(tokens);
  impl_->cached.Add({{"model", model}}).Increment(cached);
}

void Metrics::OnTokens(const std::string& model, int tokens) {
  impl_->generated.Add({{"model", model}}).Increment(tokens);
}
void Metrics::OnDraft(const std::string& model, int tokens, int accepted) {
  impl_->drafted.Add({{"model", model}}).Increment(tokens);
  impl_->accepted.Add({{"model", model}}).Increment(accepted);
}
void Metrics::OnQueueWait(const std::string& model, absl::Duration wait) {
  HistogramOf(impl_->queue, model).Observe(absl::ToDoubleSeconds(wait));
}
void Metrics::OnFirstToken(const std::string& model, absl::Duration wait) {
  HistogramOf(impl_->first, model).Observe(absl::ToDoubleSeconds(wait));
}
void Metrics::OnTokenGap(const std::string& model, absl::Duration gap) {
  HistogramOf(impl_->gap, model).Observe(absl::ToDoubleSeconds(gap));
}
void Metrics::OnResume(const std::string& model) {
  impl_->resumes.Add({{"model", model}}).Increment();
}

void Metrics::OnPreemption(const std::string& model) {
  impl_->preemptions.Add({{"model", model}}).Increment();
}

std::string Metrics::Scrape(const std::vector<ModelStatus>& models,
                            const v1::ListWorkersResponse& workers, uint64_t checkpoint_bytes) {
  // Create the counters at 0, so that Prometheus's rate() sees their first increase.
  for (const ModelStatus& model : models) {
    const std::string& name = model.settings->name;
    for (Counters* family : {&impl_->prompt, &impl_->cached, &impl_->generated, &impl_->drafted,
                             &impl_->accepted, &impl_->resumes, &impl_->preemptions})
      family->Add({{"model", name}});
    for (const char* outcome : {"ok", "internal", "poison_request", "queue_full"})
      impl_->requests.Add({{"model", name}, {"outcome", outcome}});
  }
  prometheus::Registry state;
  AddState(state, models, workers);
  prometheus::BuildGauge()
      .Name("drover_checkpoint_bytes")
      .Help("RAM that checkpoints of KV caches take.")
      .Register(state)
      .Add({})
      .Set(static_cast<double>(checkpoint_bytes));
  AddCounters(state, "log_lines_dropped_total",
              "Log lines dropped because stderr was not being read.")
      .Add({})
      .Increment(static_cast<double>(impl_->dropped_log_lines()));
  const prometheus::TextSerializer text;
  return text.Serialize(impl_->registry.Collect()) + text.Serialize(state.Collect());
}

}  // namespace drover
