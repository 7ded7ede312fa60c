#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "absl/status/statusor.h"

namespace drover::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Must() throws on an error, which fails the test at once, even from inside a helper.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

template <typename Result>
std::string ErrorOf(const Result& result) {
  return StatusOf(result).ok() ? "(no error)" : std::string(StatusOf(result).message());
}

}  // namespace drover::test
