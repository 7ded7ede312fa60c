#include "worker/llama/vision/image_runs.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/download/files.h"
#include "proto/images.h"

namespace drover {

std::string HashOfRun(const wire::Image& image, int image_size, int index) {
  return Sha256(
      absl::StrCat(image.digest(), " ", image_size, image.low_detail() ? " low " : " ", index));
}

absl::StatusOr<std::vector<ImageRun>> FindImageRuns(const wire::Generate& call, int image_size) {
  std::vector<std::shared_ptr<const wire::Image>> images;
  for (const wire::Image& image : call.images())
    images.push_back(std::make_shared<wire::Image>(image));
  const std::span<const int32_t> prompt(call.prompt());
  absl::Status unknown = absl::InvalidArgumentError("the prompt's images are not the call's");
  std::vector<ImageRun> runs;
  for (size_t begin = 0; begin < prompt.size(); ++begin) {
    if (!IsImageId(prompt[begin])) continue;
    const std::span<const int32_t> rest = prompt.subspan(begin);
    const size_t tokens = std::ranges::find_if(rest, EndsImageRun) - rest.begin() + 1;
    // A token of text must follow, for its logits.
    if (tokens >= rest.size()) return unknown;
    const auto add_if_it_is = [&](const std::shared_ptr<const wire::Image>& image, int index) {
      const std::string hash = HashOfRun(*image, image_size, index);
      if (!std::ranges::equal(rest.first(tokens),
                              ImageRunIds(hash, tokens, rest[tokens - 1] - kRunEndIds)))
        return false;
      runs.push_back(
          {begin, begin + tokens, image, index, call.cache_scope(), hash + call.cache_scope()});
      return true;
    };
    const bool continues = !runs.empty() && add_if_it_is(runs.back().image, runs.back().index + 1);
    if (!continues &&
        std::ranges::none_of(images, [&](const auto& image) { return add_if_it_is(image, 0); }))
      return unknown;
    begin += tokens - 1;
  }
  return runs;
}

}  // namespace drover
