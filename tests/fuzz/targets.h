// The fuzz targets. Each takes any bytes, and aborts if the code under test misbehaves.
#pragma once

#include <array>
#include <string_view>

namespace drover::test {

void FuzzFrames(std::string_view input);
void FuzzGguf(std::string_view input);
void FuzzGrammar(std::string_view input);
void FuzzHttp(std::string_view input);
void FuzzReply(std::string_view input);
void FuzzReports(std::string_view input);
void FuzzSafetensors(std::string_view input);
void FuzzSchema(std::string_view input);
void FuzzTemplate(std::string_view input);

struct FuzzTarget {
  std::string_view name;  // Also that of its folder in corpus/.
  void (*run)(std::string_view);
};

inline constexpr auto kFuzzTargets = std::to_array<FuzzTarget>({
    {"frames", FuzzFrames},
    {"gguf", FuzzGguf},
    {"grammar", FuzzGrammar},
    {"http", FuzzHttp},
    {"reply", FuzzReply},
    {"reports", FuzzReports},
    {"safetensors", FuzzSafetensors},
    {"schema", FuzzSchema},
    {"template", FuzzTemplate},
});

}  // namespace drover::test
