#pragma once

#include "absl/strings/escaping.h"
#include "tests/e2e/durable/fixture.h"
#include "tests/support/images.h"

namespace drover::test {

// A daemon whose model "m" has a projector beside it.
class Vision : public Durable {
 protected:
  void ServeVision(const std::string& model_keys = "") {
    WriteProjector(dir / "mmproj-m-F16.gguf");
    Serve(VisionModel(), "", model_keys);
  }

  // With random weights, these change with every pixel and every token of the prompt.
  static std::vector<float> LogprobsOf(const Streamed& reply) {
    Must(reply.status);
    std::vector<float> values(reply.logprobs.size());
    std::ranges::transform(reply.logprobs, values.begin(), &v1::TokenLogprob::logprob);
    return values;
  }
  std::vector<float> Uncached(v1::StreamChatRequest request) const {
    request.mutable_cache()->set_off(true);
    return LogprobsOf(Stream(client(), request));
  }

  static std::string DataUrl(const std::string& file) {
    return "data:image/png;base64," + absl::Base64Escape(file);
  }
  static Json ImagePart(const std::string& url) {
    return {{"type", "image_url"}, {"image_url", {{"url", url}}}};
  }
  static Json UserSays(const Json& content) {
    return Json::array({{{"role", "user"}, {"content", content}}});
  }
};

}  // namespace drover::test
