#include "daemon/service/request_images.h"

#include <algorithm>

#include "lib/download/files.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "proto/images.h"

namespace drover {
namespace {

// For the images of all open requests together.
constexpr uint64_t kMaxHeldImageBytes = uint64_t{256} << 20;
// The rest of a request's size is for images. Text grows when it is escaped, and must still fit in
// a frame.
constexpr size_t kMaxBytesBesideImages = size_t{16} << 20;

absl::Status CheckTextSize(size_t bytes, std::string_view field) {
  if (bytes <= kMaxBytesBesideImages) return absl::OkStatus();
  return WithParam(Failure(Reason::kPromptTooLong, "the input exceeds the context window: it has ",
                           FormatBytes(bytes), " besides images, and the limit is ",
                           kMaxBytesBesideImages >> 20, " MiB"),
                   field);
}

std::string PartName(int message, int part) {
  return absl::StrCat("messages[", message, "].parts[", part, "]");
}

std::string ImageName(const ImageNames& names, size_t image, const std::string& otherwise) {
  return image < names.size() ? names[image] : otherwise;
}

absl::Status CheckImage(const v1::Image& image, int number, const std::string& name) {
  if (number >= kMaxImages)
    return BadParam(name, "is one too many: a request may have ", kMaxImages, " images");
  if (image.data().empty()) return BadParam(name, "is an empty image");
  if (image.data().size() <= kMaxImageBytes) return absl::OkStatus();
  return BadParam(name, "has ", FormatBytes(image.data().size()),
                  ", and the limit for an image is ", kMaxImageBytes >> 20, " MiB");
}

}  // namespace

absl::Status CheckImages(const v1::ChatRequest& chat, const ImageNames& names) {
  int count = 0;
  size_t bytes = chat.ByteSizeLong();
  for (int m = 0; m < chat.messages_size(); ++m) {
    const v1::Message& message = chat.messages(m);
    for (int p = 0; p < message.parts_size(); ++p) {
      const v1::ContentPart& part = message.parts(p);
      if (part.has_text()) continue;
      const std::string name = ImageName(names, count, PartName(m, p));
      if (!part.has_image()) return BadParam(name, "has neither text nor an image");
      if (message.role() == "assistant")
        return BadParam(name, "is an image, which an assistant's message may not have");
      RETURN_IF_ERROR(CheckImage(part.image(), count++, name));
      bytes -= part.image().data().size();
    }
  }
  return CheckTextSize(bytes, "messages");
}

absl::Status CheckImages(const v1::DecideRequest& request, const ImageNames& names) {
  size_t bytes = request.ByteSizeLong();
  for (int i = 0; i < request.images_size(); ++i) {
    RETURN_IF_ERROR(
        CheckImage(request.images(i), i, ImageName(names, i, absl::StrCat("images[", i, "]"))));
    bytes -= request.images(i).data().size();
  }
  return CheckTextSize(bytes, "state");
}

std::optional<std::string> FirstImageName(const v1::ChatRequest& chat, const ImageNames& names) {
  for (int m = 0; m < chat.messages_size(); ++m) {
    for (int p = 0; p < chat.messages(m).parts_size(); ++p) {
      if (chat.messages(m).parts(p).has_image()) return ImageName(names, 0, PartName(m, p));
    }
  }
  return std::nullopt;
}

std::string& LastText(v1::Message& message) {
  if (message.parts().empty()) return *message.mutable_content();
  v1::ContentPart& last = *message.mutable_parts()->rbegin();
  return *(last.has_text() ? &last : message.add_parts())->mutable_text();
}

std::vector<int32_t> IdsForClient(std::span<const int32_t> ids,
                                  const wire::ModelDescription& model) {
  std::vector<int32_t> shown(ids.begin(), ids.end());
  std::ranges::replace_if(shown, IsImageId,
                          model.has_image_token_id() ? model.image_token_id() : -1);
  return shown;
}

RequestImages::~RequestImages() {
  if (charged_to_) *charged_to_ -= bytes_;
}

void RequestImages::Take(v1::Image& image, std::string name) {
  bytes_ += image.data().size();
  wire::Image& taken = images_.emplace_back();
  taken.set_file(absl::Cord(std::exchange(*image.mutable_data(), {})));
  taken.set_low_detail(image.low_detail());
  taken.set_name(std::move(name));
}

void RequestImages::TakeFrom(v1::ChatRequest& chat, const ImageNames& names) {
  for (int m = 0; m < chat.messages_size(); ++m) {
    v1::Message& message = *chat.mutable_messages(m);
    auto parts = std::exchange(*message.mutable_parts(), {});
    for (int p = 0; p < parts.size(); ++p) {
      if (!parts[p].has_image()) {
        LastText(message) += parts[p].text();
        continue;
      }
      Take(*parts[p].mutable_image(), ImageName(names, size(), PartName(m, p)));
      message.add_parts()->mutable_image();
    }
  }
}

void RequestImages::TakeFrom(v1::DecideRequest& request, const ImageNames& names) {
  for (v1::Image& image : *request.mutable_images())
    Take(image, ImageName(names, size(), absl::StrCat("images[", size(), "]")));
}

absl::Status RequestImages::Charge(std::shared_ptr<std::atomic<uint64_t>> total) {
  if (bytes_ == 0) return absl::OkStatus();
  if (total->fetch_add(bytes_) + bytes_ <= kMaxHeldImageBytes) {
    charged_to_ = std::move(total);
    return absl::OkStatus();
  }
  *total -= bytes_;
  return WithRetryAfter(Failure(Reason::kQueueFull, "the requests under way already hold nearly ",
                                kMaxHeldImageBytes >> 20, " MiB of images"),
                        absl::Seconds(1));
}

void RequestImages::ForgetIds() {
  ids_.clear();
  pending_.reset();
}

std::optional<wire::Command> RequestImages::NextCommand() {
  if (ids_.size() == images_.size()) return std::nullopt;
  pending_ = ids_.size();
  wire::Image& image = images_[ids_.size()];
  absl::Cord file = image.file();
  image.set_digest(Sha256(file.Flatten()));
  wire::Command command;
  *command.mutable_tokenize()->add_pieces()->mutable_image() = image;
  return command;
}

absl::Status RequestImages::OnTokenized(const wire::TokenIds& ids,
                                        const wire::ModelDescription& model) {
  pending_.reset();
  ids_.push_back(ids);
  int64_t tokens = 0;
  for (const wire::TokenIds& one : ids_) tokens += one.ids_size();
  if (tokens < model.context()) return absl::OkStatus();
  const std::string& last = images_[ids_.size() - 1].name();
  return WithParam(
      Failure(Reason::kPromptTooLong, "the prompt exceeds the context window: its images up to ",
              last, " have ", tokens, " tokens, and the model's context holds ", model.context(),
              "; send fewer images or ask for low detail, or change the model's `context` or "
              "`image_size`"),
      last);
}

absl::StatusOr<wire::Tokenize> RequestImages::PiecesOf(RenderedPrompt& prompt) const {
  wire::Tokenize call;
  std::vector<bool> placed(ids_.size());
  int next = 0;
  const auto move_up_to = [&](int end) {
    for (; next < end; ++next) call.add_pieces()->Swap(prompt.pieces.mutable_pieces(next));
  };
  for (const auto& [image, before_piece] : prompt.images) {
    if (image >= std::ssize(placed) || placed[image])
      return Failure(Reason::kUnsupported,
                     "the chat template writes more images than the request has");
    placed[image] = true;
    move_up_to(before_piece);
    for (const int32_t id : ids_[image].ids()) call.add_pieces()->set_id(id);
  }
  move_up_to(prompt.pieces.pieces_size());
  for (int image = 0; image < std::ssize(placed); ++image) {
    if (placed[image]) continue;
    return WithParam(Failure(Reason::kUnsupported, "the chat template leaves out the image in ",
                             name(image), "; put it in a message of the user"),
                     name(image));
  }
  return call;
}

void RequestImages::AttachTo(wire::Generate& call) const {
  call.mutable_images()->Assign(images_.begin(), images_.end());
}

}  // namespace drover
