#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/chat/prompt/format.h"
#include "drover/v1/decision.pb.h"
#include "drover/v1/inference.pb.h"

namespace drover {

// The request's fields that held its images, in order, for errors. Where there are none, errors use
// the names of the gRPC API.
using ImageNames = std::vector<std::string>;

// Checks the limits that need no decoding, the form of the messages' parts, and the size of all
// that is not an image.
absl::Status CheckImages(const v1::ChatRequest& chat, const ImageNames& names);
absl::Status CheckImages(const v1::DecideRequest& request, const ImageNames& names);

// The field of the first image, or nothing if there is none.
std::optional<std::string> FirstImageName(const v1::ChatRequest& chat, const ImageNames& names);

// The text at the end of a message, which is a new part if the message ends in an image.
std::string& LastText(v1::Message& message);

// A prompt's ids, in which each token of an image has the id that the model's own
// tokenizer would give it, or -1 if it has none.
std::vector<int32_t> IdsForClient(std::span<const int32_t> ids,
                                  const wire::ModelDescription& model);

// The images of one request. The daemon never parses one. It has a worker tokenize each, and sends
// the files again with every command that may need them.
class RequestImages {
 public:
  RequestImages() = default;
  RequestImages(const RequestImages&) = delete;
  RequestImages& operator=(const RequestImages&) = delete;
  ~RequestImages();

  // These take the files out of the request, and leave an empty Image in the place of each.
  // Neighbouring texts are joined, so a message without images is left with only its `content`.
  void TakeFrom(v1::ChatRequest& chat, const ImageNames& names);
  void TakeFrom(v1::DecideRequest& request, const ImageNames& names);
  // Counts the files in `total` for as long as this object lives, unless that would be too much.
  absl::Status Charge(std::shared_ptr<std::atomic<uint64_t>> total);

  int size() const { return static_cast<int>(images_.size()); }
  const std::string& name(int image) const { return images_[image].name(); }

  // Tokenizing takes one command for each image, so that other requests' images get their turns.
  void ForgetIds();
  // Nothing if all have their ids. Slow, since it hashes the file.
  std::optional<wire::Command> NextCommand();
  // The image whose command is under way, if any.
  std::optional<int> pending() const { return pending_; }
  absl::Status OnTokenized(const wire::TokenIds& ids, const wire::ModelDescription& model);

  // The prompt's pieces, with the ids of each image in its place. Fails if an image has no place.
  absl::StatusOr<wire::Tokenize> PiecesOf(RenderedPrompt& prompt) const;
  void AttachTo(wire::Generate& call) const;

 private:
  void Take(v1::Image& image, std::string name);

  std::vector<wire::Image> images_;
  std::vector<wire::TokenIds> ids_;
  std::optional<int> pending_;
  uint64_t bytes_ = 0;
  std::shared_ptr<std::atomic<uint64_t>> charged_to_;
};

}  // namespace drover
