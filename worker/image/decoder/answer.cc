#include "worker/image/decoder/answer.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "proto/frames.h"

namespace drover::image {

void Answer(const wire::DecodedImage& answer) {
  std::string frame;
  AppendFrame(answer, frame);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t size = write(wire::kChannelFd, rest.data(), rest.size());
    if (size < 0) _exit(1);
    rest.remove_prefix(size);
  }
  _exit(0);
}

void Refuse(std::string_view why) {
  wire::DecodedImage answer;
  answer.set_error(why);
  Answer(answer);
}

void RefuseAsDamaged(std::string_view format, std::string_view cause) {
  Refuse(absl::StrCat("is a ", format, " file that cannot be decoded: ", cause));
}

}  // namespace drover::image
