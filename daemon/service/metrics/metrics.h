#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>
#include "daemon/pool/status.h"

namespace drover {

// The Prometheus metrics, which docs/monitoring.md lists. Safe on any thread. Label values are only
// configured names and fixed strings, never a client's text, so their cardinality is bounded.
class Metrics {
 public:
  // `dropped_log_lines` is called for each scrape.
  explicit Metrics(std::function<uint64_t()> dropped_log_lines);
  ~Metrics();

  // `model` is empty if the request named none that exists.
  void OnRequest(const std::string& model, const absl::Status& outcome, absl::Duration time);
  void OnPrompt(const std::string& model, int tokens, int cached);
  void OnTokens(const std::string& model, int tokens);
  void OnDraft(const std::string& model, int tokens, int accepted);
  void OnQueueWait(const std::string& model, absl::Duration wait);
  void OnFirstToken(const std::string& model, absl::Duration wait);
  void OnTokenGap(const std::string& model, absl::Duration gap);
  void OnResume(const std::string& model);
  void OnPreemption(const std::string& model);

  // Returns the recorded metrics and the given pool state, in Prometheus's text format.
  std::string Scrape(const std::vector<ModelStatus>& models, const v1::ListWorkersResponse& workers,
                     uint64_t checkpoint_bytes);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace drover
