#pragma once

#include <string>

#include "daemon/supervisor/model_assignment.h"
#include "proto/wire.h"

namespace drover {

// Checks what one call's reports say against its command and the model, so that the rest of the
// daemon can index and count with them: ids are in the vocabulary, lists have matching lengths, and
// no more arrives than was asked for.
class ReportChecker {
 public:
  ReportChecker() = default;
  // `model` may be null for a call that does not run or tokenize with it.
  ReportChecker(const wire::Command& command, DescriptionPtr model);

  // What is wrong with the call's next report, or "".
  std::string Check(const wire::Report& report);

 private:
  std::string CheckTokenized(const wire::TokenIds& result) const;
  std::string CheckTokens(const wire::Progress& progress, bool last);
  std::string CheckVectors(const wire::Progress& progress, bool last);
  bool IsValid(const wire::Token& token) const;

  DescriptionPtr model_;
  int pieces_ = 0;
  bool want_pieces_ = false;
  int64_t ids_so_far_ = 0;  // Of the prompt and the reply.
  int64_t tokens_left_ = 0;
  int most_top_ = 0;
  int vectors_left_ = 0;
  bool encodes_ = false;
};

}  // namespace drover
