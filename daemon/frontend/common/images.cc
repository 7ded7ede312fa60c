#include "daemon/frontend/common/images.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"

namespace drover {
namespace {

constexpr std::string_view kNeverFetched =
    "Drover never fetches a URL or opens a path that a request names; send the file's contents in "
    "base64, as in \"data:image/jpeg;base64,...\"";

bool IsLowDetail(const BodyField& detail) {
  return detail && detail.OneOf({"auto", "low", "high", "original"}) == "low";
}

}  // namespace

v1::Image ReadImageText(const BodyField& text) {
  v1::Image image;
  if (!text.json().is_string()) {
    text.Expected("an image in base64");
    return image;
  }
  std::string_view base64 = absl::StripAsciiWhitespace(text.json().get_ref<const std::string&>());
  const bool data_url = absl::StartsWithIgnoreCase(base64, "data:");
  if (data_url) {
    const std::string_view header = base64.substr(0, base64.find(','));
    if (header == base64 || !absl::EndsWithIgnoreCase(header, ";base64")) {
      text.Fail("is a data URL without \";base64,\"");
      return image;
    }
    base64.remove_prefix(header.size() + 1);
  }
  // Abseil would take a dot for padding.
  if (!data_url && base64.substr(0, 4096).find_first_of(":.\\") != std::string_view::npos) {
    text.Fail(absl::StrCat("is a URL or a path. ", kNeverFetched));
  } else if (!absl::Base64Unescape(base64, image.mutable_data()) &&
             !absl::WebSafeBase64Unescape(base64, image.mutable_data())) {
    text.Fail("is not valid base64");
  }
  return image;
}

v1::Image ReadImagePart(const BodyField& part) {
  part.Accept({"type"});
  if (const BodyField source = part["source"]) {
    source.Accept({"media_type"});  // The file's own signature decides.
    if (source["type"].json() == "base64") return ReadImageText(source.Required("data"));
    if (source["type"].json() == "url") return ReadImageText(source.Required("url"));
    source["type"].Expected(R"("base64")");
    return {};
  }
  if (const BodyField id = part["file_id"])
    id.Fail("is not served; send the image as a data URL in `image_url`");
  const BodyField url = part.Required(part["type"].json() == "image" ? "source" : "image_url");
  const bool nested = url.json().is_object();
  v1::Image image = ReadImageText(nested ? url.Required("url") : url);
  image.set_low_detail(IsLowDetail((nested ? url : part)["detail"]));
  return image;
}

void AddImage(v1::Image image, const BodyField& field, v1::Message& message,
              GenerateRequest& request) {
  *message.add_parts()->mutable_image() = std::move(image);
  request.image_names.push_back(field.name());
}

}  // namespace drover
