#include "daemon/supervisor/report_checker.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "proto/images.h"

namespace drover {
namespace {

bool IsCount(int64_t value, int64_t most = wire::kMaxTokenCount) {
  return value >= 0 && value <= most;
}

bool InVocabulary(int32_t id, const wire::ModelDescription& model) {
  return id >= 0 && id < model.vocabulary_size();
}

std::string CheckDescription(const wire::ModelDescription& model) {
  if (!wire::Input_IsValid(model.input()) || !wire::Output_IsValid(model.output()))
    return "a model of an unknown kind";
  if (!IsCount(model.context())) return absl::StrCat("a context of ", model.context(), " tokens");
  const bool has_ids = model.input() == wire::INPUT_UNSPECIFIED;
  const bool generates = model.output() == wire::OUTPUT_UNSPECIFIED;
  if (has_ids ? model.vocabulary_size() < 1 : !generates) return "a model without a vocabulary";
  if ((!generates && model.width() < 1) ||
      (model.output() == wire::OUTPUT_LABELS && model.labels_size() != model.width()))
    return absl::StrCat("a model with ", model.width(), " outputs and ", model.labels_size(),
                        " labels");
  const auto known = [&](int32_t id) { return InVocabulary(id, model); };
  const bool ids_known = std::ranges::all_of(model.markers(), known, &wire::Marker::id) &&
                         std::ranges::all_of(model.end_ids(), known) &&
                         std::ranges::all_of(model.between_ids(), known) &&
                         std::ranges::all_of(model.trail_ids(), known) &&
                         (!model.add_bos() || known(model.bos_id())) &&
                         (!model.has_image_token_id() || known(model.image_token_id()));
  return ids_known ? "" : "a special token that is not in the vocabulary";
}

}  // namespace

ReportChecker::ReportChecker(const wire::Command& command, DescriptionPtr model)
    : model_(std::move(model)),
      pieces_(command.tokenize().pieces_size()),
      want_pieces_(command.tokenize().want_pieces()),
      vectors_left_(command.encode().sequences_size() - command.encode().done()),
      encodes_(command.has_encode()) {
  has_images_ = std::ranges::any_of(command.tokenize().pieces(), [](const wire::Piece& piece) {
    return piece.has_image() || IsImageId(piece.id());
  });
  const wire::Generate& call = command.generate();
  ids_so_far_ = call.prompt_size() + call.reply_size();
  const int limit = call.plan().max_tokens() > 0 ? call.plan().max_tokens() : wire::kMaxTokenCount;
  tokens_left_ = limit - call.reply_size();
  if (call.plan().prompt_logprobs()) unscored_ = call.prompt_size() - call.scored();
  most_top_ = std::max(call.plan().top_logprobs(), call.plan().scored_ids_size());
}

std::string ReportChecker::Check(const wire::Report& report) {
  if (report.has_loaded()) return CheckDescription(report.loaded());
  if (model_ == nullptr) return "";
  if (report.has_tokenized()) return CheckTokenized(report.tokenized());
  if (!report.has_progress()) return "";
  return encodes_ ? CheckVectors(report.progress(), report.last())
                  : CheckTokens(report.progress(), report.last());
}

std::string ReportChecker::CheckTokenized(const wire::TokenIds& result) const {
  const auto& ends = result.ends();
  if (ends.size() != pieces_ || !std::ranges::is_sorted(ends) || (pieces_ > 0 && ends[0] < 0) ||
      (pieces_ > 0 ? ends[pieces_ - 1] : 0) != result.ids_size())
    return "piece boundaries that do not match the tokens";
  if (result.pieces_size() != (want_pieces_ ? result.ids_size() : 0))
    return absl::StrCat("the text of ", result.pieces_size(), " tokens for ", result.ids_size(),
                        " ids");
  const auto known = [&](int32_t id) {
    return InVocabulary(id, *model_) || (has_images_ && IsImageId(id));
  };
  return std::ranges::all_of(result.ids(), known) ? "" : "an id that is not in the vocabulary";
}

bool ReportChecker::IsValid(const wire::Token& token) const {
  const bool known = model_->input() == wire::INPUT_UNSPECIFIED
                         ? InVocabulary(token.id(), *model_)
                         : token.id() == wire::kTextId || token.id() == wire::kEndId ||
                               token.id() == wire::kLimitId;
  const auto valid_alternative = [&](const wire::Token& other) {
    return other.top().empty() && IsValid(other);
  };
  // A masked token has a logprob of -inf. The comparison is false for NaN.
  return known && token.logprob() < INFINITY && token.top_size() <= most_top_ &&
         std::ranges::all_of(token.top(), valid_alternative);
}

std::string ReportChecker::CheckTokens(const wire::Progress& progress, bool last) {
  if (!progress.vectors().empty()) return "vectors in a reply";
  const auto valid = [&](const wire::Token& token) { return IsValid(token); };
  if (!std::ranges::all_of(progress.tokens(), valid) ||
      !std::ranges::all_of(progress.scored(), valid))
    return "a token with a wrong id or wrong logprobs";
  unscored_ -= progress.scored_size();
  if (unscored_ < 0 || (unscored_ > 0 && !progress.tokens().empty()))
    return "the wrong number of logprobs for the prompt";
  ids_so_far_ += progress.tokens_size();
  tokens_left_ -= progress.tokens_size();
  if (tokens_left_ < (last ? 0 : 1)) return "more tokens than were asked for";
  const bool counts_fit = IsCount(progress.read(), ids_so_far_) &&
                          IsCount(progress.cached(), ids_so_far_) && IsCount(progress.drafted()) &&
                          IsCount(progress.prompt_tokens()) &&
                          IsCount(progress.completion_tokens());
  return counts_fit ? "" : "a token count that is out of range";
}

std::string ReportChecker::CheckVectors(const wire::Progress& progress, bool last) {
  if (!progress.tokens().empty()) return "tokens among vectors";
  vectors_left_ -= progress.vectors_size();
  if (vectors_left_ < 0 || last != (vectors_left_ == 0)) return "the wrong number of vectors";
  const auto valid = [&](const wire::Vector& vector) {
    return vector.values_size() == model_->width() &&
           std::ranges::all_of(vector.values(), [](float value) { return std::isfinite(value); });
  };
  return std::ranges::all_of(progress.vectors(), valid)
             ? ""
             : "a vector of the wrong length, or with NaN or infinite values";
}

}  // namespace drover
