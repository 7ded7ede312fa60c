#include "client/cli/bench.h"

#include <google/protobuf/struct.pb.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "client/cli/output.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover::cli {
namespace {

using BenchClock = std::chrono::steady_clock;

// One streamed reply. `first` and `last` are the arrival times of its first and last parts, in
// seconds from the start of the run.
struct TimedReply {
  absl::Status status;
  double first = 0;
  double last = 0;
  v1::Finish finish;
};

struct Measure {
  const char* key;
  const char* heading;
};
constexpr std::array<Measure, 6> kMeasures = {{{"prompt_tokens", "PROMPT"},
                                               {"reply_tokens", "REPLY"},
                                               {"first_token_ms", "FIRST TOKEN MS"},
                                               {"prompt_tokens_per_second", "READ/S"},
                                               {"tokens_per_second_each", "TOKENS/S EACH"},
                                               {"tokens_per_second", "TOKENS/S IN ALL"}}};
using Figures = std::array<double, kMeasures.size()>;

// The prompt is random words, each a single token in most models, so that it misses the prefix
// cache.
v1::StreamChatRequest BenchRequest(const std::string& model, int words, int max_tokens) {
  constexpr std::array<const char*, 16> kWords = {
      "river", "house", "light", "road",  "winter", "garden", "stone", "market",
      "night", "boat",  "field", "music", "door",   "friend", "storm", "letter"};
  std::minstd_rand random(std::random_device{}());
  std::string prompt;
  for (int i = 0; i < words; ++i) absl::StrAppend(&prompt, kWords[random() % kWords.size()], " ");
  v1::StreamChatRequest request;
  request.set_model(ToValidUtf8(model));
  request.mutable_sampling()->set_max_tokens(max_tokens);
  v1::Message& message = *request.add_messages();
  message.set_role("user");
  message.set_content(
      prompt + "\n\nIgnore those words. Write a long story about a journey, in ten paragraphs.");
  return request;
}

TimedReply TimeReply(const Client& client, const v1::StreamChatRequest& request,
                     BenchClock::time_point start) {
  TimedReply reply;
  reply.status = client.StreamChat(request, [&](const v1::StreamChatResponse& part) {
    reply.last = std::chrono::duration<double>(BenchClock::now() - start).count();
    if (reply.first == 0) reply.first = reply.last;
    reply.finish = part.finish();
    return true;
  });
  return reply;
}

absl::StatusOr<Figures> RunOnce(const Client& client, const BenchOptions& options, int streams) {
  std::vector<TimedReply> replies(streams);
  std::vector<std::jthread> threads;
  threads.reserve(streams);
  const BenchClock::time_point start = BenchClock::now();
  for (TimedReply& reply : replies) {
    threads.emplace_back([&] {
      reply = TimeReply(
          client, BenchRequest(options.model, options.prompt_tokens, options.max_tokens), start);
    });
  }
  threads.clear();

  double prompt = 0;
  double read = 0;
  double written = 0;
  double waits = 0;
  double writing = 0;
  for (const TimedReply& reply : replies) {
    RETURN_IF_ERROR(reply.status);
    const v1::Usage& usage = reply.finish.usage();
    prompt += usage.prompt_tokens();
    read += usage.prompt_tokens() - usage.cached_tokens();
    written += usage.completion_tokens();
    waits += reply.first;
    writing += reply.last - reply.first;
  }
  const double all_read = std::ranges::max(replies, {}, &TimedReply::first).first;
  const double all_done = std::ranges::max(replies, {}, &TimedReply::last).last;
  return Figures{prompt / streams,
                 written / streams,
                 waits / streams * 1000,
                 read / all_read,
                 writing > 0 ? (written - streams) / writing : 0,
                 written / all_done};
}

// Adds the median of each measure and its range, both as a table row and to a JSON object.
void Summarize(std::vector<Figures> runs, int streams, TableRows& rows,
               google::protobuf::Struct& object) {
  for (size_t i = 0; i < kMeasures.size(); ++i) {
    std::ranges::sort(runs, {}, [&](const Figures& run) { return run[i]; });
    const double median = (runs[(runs.size() - 1) / 2][i] + runs[runs.size() / 2][i]) / 2;
    auto& fields =
        *(*object.mutable_fields())[kMeasures[i].key].mutable_struct_value()->mutable_fields();
    fields["median"].set_number_value(median);
    fields["min"].set_number_value(runs.front()[i]);
    fields["max"].set_number_value(runs.back()[i]);
    const int digits = median < 100 && i > 1 ? 1 : 0;
    rows.push_back({i == 0 ? absl::StrCat(streams) : "", kMeasures[i].heading,
                    absl::StrFormat("%.*f", digits, median),
                    absl::StrFormat("%.*f-%.*f", digits, runs.front()[i], digits, runs.back()[i])});
  }
}

}  // namespace

void AddBenchFlags(CLI::App& command, BenchOptions& options) {
  command.add_option("--model", options.model, "Needed if the daemon has several");
  command.add_option("--streams", options.streams, "Requests at once; a run for each number (1,4)")
      ->delimiter(',')
      ->check(CLI::Range(1, 256));
  command
      .add_option(
          "--prompt-tokens", options.prompt_tokens,
          "New tokens in each prompt, in addition to the template and a short instruction (256)")
      ->check(CLI::Range(0, 1 << 20));
  command.add_option("--max-tokens", options.max_tokens, "The most in each reply (128)")
      ->check(CLI::Range(2, 1 << 20));
  command.add_option("--runs", options.runs, "For each row (3)")->check(CLI::Range(1, 1000));
}

ExitCode Bench(const Client& client, const BenchOptions& options, bool json) {
  // A warm-up request, since the model may have to be loaded first.
  const TimedReply first = TimeReply(client, BenchRequest(options.model, 0, 2), BenchClock::now());
  if (!first.status.ok()) return Report(first.status);
  google::protobuf::Struct result;
  (*result.mutable_fields())["model"].set_string_value(first.finish.model());
  TableRows rows = {{"STREAMS", "MEASURE", "MEDIAN", "RANGE"}};
  for (const int streams : options.streams) {
    std::cerr << absl::StrFormat("Measuring %s with %d at once\n", Printable(first.finish.model()),
                                 streams);
    std::vector<Figures> runs(options.runs);
    for (Figures& run : runs) {
      const absl::StatusOr<Figures> figures = RunOnce(client, options, streams);
      if (!figures.ok()) return Report(figures.status());
      run = *figures;
    }
    auto& object = *(*result.mutable_fields())["rows"]
                        .mutable_list_value()
                        ->add_values()
                        ->mutable_struct_value();
    (*object.mutable_fields())["streams"].set_number_value(streams);
    Summarize(std::move(runs), streams, rows, object);
  }
  std::cout << (json ? ToJson(result) : Table(rows));
  if (first.finish.usage().estimated()) std::cerr << "drover: this engine's tokens are estimates\n";
  return kOk;
}

}  // namespace drover::cli
