#include "worker/import/pooling.h"

#include "absl/strings/strip.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "worker/import/mapping.h"

namespace drover {

absl::StatusOr<enum llama_pooling_type> ReadPooling(const std::filesystem::path& folder) {
  if (std::error_code error; !std::filesystem::exists(folder / "modules.json", error))
    return LLAMA_POOLING_TYPE_NONE;
  ASSIGN_OR_RETURN(const std::string modules, ReadTextFile(folder / "modules.json"));
  for (const Json& module : Json::parse(modules)) {
    const auto type = module.at("type").get<std::string>();
    if (!type.ends_with(".Transformer") && !type.ends_with(".Pooling") &&
        !type.ends_with(".Normalize")) {
      return CannotImport("a model with the module " + Quoted(type));
    }
  }
  ASSIGN_OR_RETURN(const Json pooling, ReadJsonFile(folder / "1_Pooling" / "config.json"));
  auto modes = MemberOr<std::string>(pooling, "pooling_mode", "");
  for (const auto& [key, value] : pooling.items()) {
    if (std::string_view mode = key; absl::ConsumePrefix(&mode, "pooling_mode_") && value == true) {
      absl::StrAppend(&modes, modes.empty() ? "" : ", ", mode);
    }
  }
  if (modes == "mean_tokens" || modes == "mean") return LLAMA_POOLING_TYPE_MEAN;
  if (modes == "cls_token" || modes == "cls") return LLAMA_POOLING_TYPE_CLS;
  if (modes == "lasttoken") return LLAMA_POOLING_TYPE_LAST;
  return CannotImport("the pooling " + Quoted(modes));
}

}  // namespace drover
