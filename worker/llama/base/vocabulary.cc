#include "worker/llama/base/vocabulary.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/errors/macros.h"
#include "lib/text/utf8.h"
#include "proto/images.h"
#include "worker/llama/base/library.h"
#include "worker/llama/base/tekken.h"
#include "worker/llama/base/unigram.h"
#include "worker/loop/outbox.h"

namespace drover {
namespace {

CharsMap CharsMapOf(const llama_model* model) {
  const int size = llama_model_meta_val_str(model, kCharsMapKey, nullptr, 0);
  std::string base64(std::max(size, 0), '\0');
  llama_model_meta_val_str(model, kCharsMapKey, base64.data(), base64.size() + 1);
  std::string bytes;
  if (!absl::Base64Unescape(base64, &bytes)) return {};
  return CharsMap::Parse(bytes).value_or(CharsMap());
}

std::string_view TextOfPiece(const wire::Piece& piece) {
  return piece.has_marked_text()      ? piece.marked_text()
         : piece.has_continued_text() ? piece.continued_text()
                                      : piece.text();
}

}  // namespace

Vocabulary::Vocabulary(const llama_model* model)
    : vocab_(llama_model_get_vocab(model)),
      kind_(Metadata(model, kTokenizerKindKey)),
      nfc_(Metadata(model, kNfcKey) == "true") {
  const enum llama_vocab_type type = llama_vocab_type(vocab_);
  if (type == LLAMA_VOCAB_TYPE_WPM) {
    word_piece_.emplace(vocab_, Metadata(model, kLowerCaseKey) != "false",
                        Metadata(model, kStripAccentsKey) != "false");
  } else if (type == LLAMA_VOCAB_TYPE_UGM && !kind_.empty()) {
    own_ = std::make_unique<Unigram>(vocab_, CharsMapOf(model), kind_);
  } else if (type != LLAMA_VOCAB_TYPE_SPM) {
    if (kind_ == tokenizer_kind::kTekken) own_ = std::make_unique<Tekken>(AllBytes());
    return;
  }
  const std::vector<llama_token> ids = Encode("a", false);
  adds_space_ = !ids.empty() && !absl::StartsWith(Bytes(ids[0], false), "a");
}

void Vocabulary::Describe(wire::ModelDescription& description) const {
  description.set_vocabulary_size(size());
  for (llama_token id = 0; id < size(); ++id) {
    if (llama_vocab_is_eog(vocab_, id)) description.add_end_ids(id);
    const llama_token_attr attributes = llama_vocab_get_attr(vocab_, id);
    const bool control = (attributes & (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN)) != 0;
    if (!control && (attributes & LLAMA_TOKEN_ATTR_USER_DEFINED) == 0) continue;
    wire::Marker& marker = *description.add_markers();
    marker.set_id(id);
    marker.set_text(llama_vocab_get_text(vocab_, id));
    marker.set_control(control);
    marker.set_strips_left((attributes & LLAMA_TOKEN_ATTR_LSTRIP) != 0);
    marker.set_strips_right((attributes & LLAMA_TOKEN_ATTR_RSTRIP) != 0);
  }
  if (const llama_token bos = llama_vocab_bos(vocab_); bos >= 0) {
    description.set_bos_id(bos);
    description.set_add_bos(llama_vocab_get_add_bos(vocab_));
  }
  if (const llama_token eos = llama_vocab_eos(vocab_); eos >= 0) description.set_eos_id(eos);
}

void Vocabulary::DescribeWrapping(wire::ModelDescription& description) const {
  const llama_token eos = llama_vocab_eos(vocab_);
  const llama_token separator = llama_vocab_sep(vocab_);
  if (word_piece_) {
    description.set_add_bos(description.has_bos_id());
    if (separator >= 0) description.add_trail_ids(separator);
  } else if (llama_vocab_get_add_eos(vocab_) && eos >= 0) {
    description.add_trail_ids(eos);
    description.add_between_ids(eos);
  }
  if (llama_vocab_get_add_sep(vocab_) && separator >= 0) description.add_between_ids(separator);
}

std::string Vocabulary::Bytes(llama_token id, bool special) const {
  std::string bytes(15, '\0');
  const auto read = [&] {
    return llama_token_to_piece(vocab_, id, bytes.data(), static_cast<int>(bytes.size()), 0,
                                special);
  };
  const int size = read();
  bytes.resize(std::abs(size));
  if (size < 0) read();
  return bytes;
}

std::vector<std::string> Vocabulary::AllBytes() const {
  std::vector<std::string> texts(size());
  for (llama_token id = 0; id < size(); ++id) texts[id] = Bytes(id, false);
  return texts;
}

const TokenTree& Vocabulary::Tree() const {
  std::call_once(tree_made_, [this] { tree_ = std::make_unique<TokenTree>(AllBytes()); });
  return *tree_;
}

std::vector<llama_token> Vocabulary::Encode(std::string_view text, bool parse_special) const {
  if (word_piece_) return word_piece_->Encode(text, parse_special);
  if (kind_.empty()) return EncodeByLibrary(text, parse_special);
  std::vector<llama_token> ids;
  bool after_marker = false;
  while (const auto marker = splitter_.Find(text, parse_special)) {
    AppendPlain(text.substr(0, marker->begin), std::exchange(after_marker, true), ids);
    ids.push_back(marker->id);
    text.remove_prefix(marker->end);
  }
  AppendPlain(text, after_marker, ids);
  return ids;
}

void Vocabulary::AppendPlain(std::string_view text, bool after_marker,
                             std::vector<llama_token>& ids) const {
  if (text.empty()) return;
  if (own_) return own_->Encode(ToValidUtf8(text), ids);
  const bool skips_space =
      adds_space_ && (text.starts_with(' ') || text.starts_with("▁") ||
                      (after_marker && kind_ == tokenizer_kind::kMetaspaceFirst));
  const std::vector<llama_token> part =
      skips_space ? EncodeContinued(text) : EncodeByLibrary(text, false);
  ids.insert(ids.end(), part.begin(), part.end());
}

std::vector<llama_token> Vocabulary::EncodeByLibrary(std::string_view text,
                                                     bool parse_special) const {
  std::vector<llama_token> ids;
  for (const std::string_view part : splitter_.Split(text, parse_special)) {
    const size_t start = ids.size();
    ids.resize(start + part.size() + 8);
    const auto encode = [&] {
      return llama_tokenize(vocab_, part.data(), static_cast<int>(part.size()), &ids[start],
                            static_cast<int>(ids.size() - start), false, parse_special);
    };
    const int count = encode();
    ids.resize(start + std::abs(count));
    if (count < 0) encode();
  }
  return ids;
}

std::optional<llama_token> Vocabulary::FindToken(std::string_view text) const {
  try {
    const std::vector<llama_token> ids = TokenizeMarker(text);
    return ids.size() == 1 ? std::optional(ids[0]) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::vector<llama_token> Vocabulary::EncodeContinued(std::string_view text,
                                                     bool parse_special) const {
  if (!adds_space_) return Encode(text, parse_special);
  // SentencePiece adds a space before the text. Prepend a character that merges with nothing, so
  // that the space goes before that character, and then drop the tokens of both.
  constexpr std::string_view kLoner = "\x01";
  const std::vector<llama_token> lead = Encode(kLoner, false);
  std::vector<llama_token> ids = Encode(absl::StrCat(kLoner, text), parse_special);
  ids.erase(ids.begin(), std::ranges::mismatch(ids, lead).in1);
  return ids;
}

void Vocabulary::AppendAsText(const std::vector<llama_token>& ids, wire::TokenIds& out) const {
  for (const llama_token id : ids) {
    if (!llama_vocab_is_control(vocab_, id) || word_piece_) {
      out.add_ids(id);
      continue;
    }
    // Merges of ordinary tokens can produce a control token. Plain text must not contain one, so
    // encode its text one character at a time.
    const std::string spelling = Bytes(id, true);
    for (std::string_view rest = spelling; !rest.empty();) {
      const size_t size = FirstChar(rest).size;
      for (const llama_token part : EncodeContinued(rest.substr(0, size))) out.add_ids(part);
      rest.remove_prefix(size);
    }
  }
}

// Counts the tokens of a long text in blocks, and stops once they are well over the limit. So the
// time that a refusal takes depends on the limit, and not on the text.
absl::Status Vocabulary::CheckSize(const wire::Tokenize& call) const {
  constexpr size_t kBlockBytes = 16 << 10;
  constexpr size_t kUsualMostBytesPerToken = 8;
  constexpr int64_t kTokensAddedByACut = 32;
  const auto is_short = [&](const auto& text) {
    return text.ByteSizeLong() < kUsualMostBytesPerToken * call.max_tokens();
  };
  if (call.max_tokens() == 0 || is_short(call)) return absl::OkStatus();
  const int64_t generous = call.max_tokens() + call.max_tokens() / 4 + kTokensAddedByACut;
  int64_t room = generous;
  for (int index = 0; index < call.pieces_size(); ++index) {
    const wire::Piece& piece = call.pieces(index);
    if (call.limits_each() && is_short(piece)) continue;
    if (call.limits_each()) room = generous;
    std::string_view rest = TextOfPiece(piece);
    if (piece.has_id()) --room;
    while (room >= 0 && !rest.empty()) {
      size_t size = 0;
      while (size < std::min(kBlockBytes, rest.size())) size += FirstChar(rest.substr(size)).size;
      room -= std::ssize(Encode(rest.substr(0, size), piece.has_marked_text()));
      rest.remove_prefix(size);
      if (!rest.empty()) room += kTokensAddedByACut;
      if (piece.has_continued_text()) ++room;
    }
    if (room >= 0) continue;
    return WithFault(
        absl::InvalidArgumentError(absl::StrCat(
            call.limits_each() ? absl::StrCat("text ", index + 1, " of ", call.pieces_size())
                               : "the text",
            " has more than ", call.max_tokens(),
            " tokens, which is all that the model's context holds; shorten it")),
        wire::FAULT_TOO_LONG);
  }
  return absl::OkStatus();
}

absl::StatusOr<wire::TokenIds> Vocabulary::Tokenize(const wire::Tokenize& call) const {
  wire::TokenIds out;
  try {
    RETURN_IF_ERROR(CheckSize(call));
    bool after_marker = false;
    for (const wire::Piece& piece : call.pieces()) {
      const std::string composed = nfc_ ? ToNfc(TextOfPiece(piece)) : "";
      const std::string_view text = nfc_ ? composed : TextOfPiece(piece);
      if (piece.has_id()) {
        out.add_ids(piece.id());
      } else if (piece.has_marked_text()) {
        for (const llama_token id : Encode(text, true)) out.add_ids(id);
      } else if (piece.has_continued_text() ||
                 (after_marker && kind_ == tokenizer_kind::kMetaspaceFirst)) {
        AppendAsText(EncodeContinued(text), out);
      } else {
        AppendAsText(Encode(text, false), out);
      }
      after_marker = piece.has_id();
      out.add_ends(out.ids_size());
    }
  } catch (const std::exception&) {
    return WithFault(absl::InvalidArgumentError("the model's tokenizer cannot read this text"),
                     wire::FAULT_REQUEST);
  }
  constexpr int kMaxPieces = 1 << 18;
  if (call.want_pieces() && !call.has_visible() && out.ids_size() > kMaxPieces)
    return WithFault(absl::InvalidArgumentError(absl::StrCat("the text has ", out.ids_size(),
                                                             " tokens, and the pieces of only ",
                                                             kMaxPieces, " can be shown")),
                     wire::FAULT_REQUEST);
  for (int i = 0; call.want_pieces() && i < out.ids_size(); ++i) {
    const int32_t id = out.ids(i);
    const bool special = !call.has_visible() || std::ranges::count(call.visible().ids(), id) > 0;
    out.add_pieces(IsImageId(id) ? "" : Bytes(id, special));
  }
  return out;
}

absl::StatusOr<std::string> Vocabulary::Detokenize(const wire::Detokenize& call) const {
  // Not llama_detokenize, which for some tokenizers removes spaces before punctuation.
  constexpr size_t kMaxText = size_t{32} << 20;
  std::string text;
  bool at_start = true;
  for (const llama_token id : call.ids()) {
    if (id < 0 || id >= size())
      return WithFault(absl::InvalidArgumentError("an id is out of range"), wire::FAULT_REQUEST);
    const std::string bytes = Bytes(id, !call.skip_special());
    const bool added_space = at_start && adds_space_ && absl::StartsWith(bytes, " ");
    text.append(bytes, added_space ? 1 : 0);
    at_start = at_start && id == llama_vocab_bos(vocab_);
    if (text.size() > kMaxText)
      return WithFault(absl::InvalidArgumentError("the text is over 32 MiB"), wire::FAULT_REQUEST);
  }
  return text;
}

}  // namespace drover
