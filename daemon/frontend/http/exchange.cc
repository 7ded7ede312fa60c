#include "daemon/frontend/http/exchange.h"

#include <utility>

#include "absl/strings/str_split.h"
#include "lib/text/percent.h"

namespace drover {

std::string_view HttpRequest::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

std::string HttpRequest::Query(std::string_view name) const {
  for (const std::string_view item : absl::StrSplit(query, '&')) {
    const std::pair<std::string_view, std::string_view> pair =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    if (pair.first == name) return PercentDecoded(pair.second);
  }
  return "";
}

void HttpExchange::Wake() {
  // Break the reference cycle: the cancel callbacks hold the request, which holds this exchange.
  if (output_.ended) cancels_.clear();
  if (!std::exchange(woken_, true)) wake_();
}

void HttpExchange::Reply(HttpResponse response) {
  const MutexLock lock(mutex_);
  if (output_.ended || output_.streamed) return;
  output_ = {.start = std::move(response), .ended = true};
  Wake();
}

bool HttpExchange::Stream(std::string_view content_type, std::string_view bytes, bool last) {
  const MutexLock lock(mutex_);
  if (output_.ended) return true;
  if (!std::exchange(output_.streamed, true)) {
    // X-Accel-Buffering stops nginx from buffering the events.
    output_.start = {.content_type = std::string(content_type),
                     .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
  }
  // Checked before appending, because one large event does not mean that the client is slow.
  const bool keeps_up = output_.bytes.size() <= buffer_;
  output_.bytes += bytes;
  output_.ended = last;
  Wake();
  return keeps_up;
}

bool HttpExchange::KeepsUp() {
  const MutexLock lock(mutex_);
  return output_.bytes.size() <= buffer_;
}

void HttpExchange::OnDisconnect(const std::function<void()>& cancel) {
  {
    const MutexLock lock(mutex_);
    if (!output_.ended) cancels_.push_back(cancel);
    if (!disconnected_) return;
  }
  cancel();
}

bool HttpExchange::disconnected() {
  const MutexLock lock(mutex_);
  return disconnected_;
}

HttpExchange::Output HttpExchange::Take() {
  const MutexLock lock(mutex_);
  woken_ = false;
  return {std::exchange(output_.start, {}), output_.streamed, std::exchange(output_.bytes, {}),
          output_.ended};
}

void HttpExchange::Disconnect() {
  std::vector<std::function<void()>> cancels;
  {
    const MutexLock lock(mutex_);
    disconnected_ = true;
    output_ = {.ended = true};
    cancels.swap(cancels_);
  }
  for (const auto& cancel : cancels) cancel();
}

}  // namespace drover
