#pragma once

#include <string>

#include "daemon/supervisor/model_assignment.h"
#include "proto/wire.h"

namespace drover {

// Validates one call's reports against its command and the model, so that the rest of the daemon
// can use their values as indices and counts: token ids are in the vocabulary, lists have matching
// lengths, and no more output arrives than was requested.
class ReportChecker {
 public:
  ReportChecker() = default;
  // `model` may be null for a call that neither runs the model nor uses its tokenizer.
  ReportChecker(const wire::Command& command, DescriptionPtr model);

  // Checks the call's next report. Returns what is wrong with it, or "" if it is valid.
  std::string Check(const wire::Report& report);

 private:
  std::string CheckTokenized(const wire::TokenIds& result) const;
  std::string CheckTokens(const wire::Progress& progress, bool last);
  std::string CheckVectors(const wire::Progress& progress, bool last);
  bool IsValid(const wire::Token& token) const;

  DescriptionPtr model_;
  int pieces_ = 0;
  bool want_pieces_ = false;
  int64_t ids_so_far_ = 0;  // The number of tokens in the prompt and the reply so far.
  int64_t tokens_left_ = 0;
  int64_t unscored_ = 0;  // The prompt's tokens whose logprobs have yet to come.
  int most_top_ = 0;
  int vectors_left_ = 0;
  bool encodes_ = false;
  bool has_images_ = false;
};

}  // namespace drover
