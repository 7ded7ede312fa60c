#pragma once

#include <memory>
#include <string>
#include <vector>
#include "daemon/pool/status.h"

namespace drover {

// What Prometheus scrapes; docs/monitoring.md lists it. Safe on any thread. Labels hold only names
// from the settings and words of our own, never a client's text, so their number is bounded.
class Metrics {
 public:
  Metrics();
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

  // All of that, and the pool's state, in the text format.
  std::string Scrape(const std::vector<ModelStatus>& models,
                     const v1::ListWorkersResponse& workers);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace drover
