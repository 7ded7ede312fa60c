// Early returns for absl::Status and absl::StatusOr.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define RETURN_IF_ERROR(expression)                                       \
  do {                                                                    \
    if (absl::Status drover_status = (expression); !drover_status.ok()) { \
      return drover_status;                                               \
    }                                                                     \
  } while (false)

#define DROVER_JOIN_INNER(a, b) a##b
#define DROVER_JOIN(a, b) DROVER_JOIN_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define DROVER_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return std::move(result).status();      \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSIGN_OR_RETURN(target, expression) \
  DROVER_ASSIGN_OR_RETURN(DROVER_JOIN(drover_result_, __LINE__), target, expression)
