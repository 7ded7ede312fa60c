// The tools of the Responses API. The model sees each as a function: a tool in a namespace is named
// NAMESPACE.NAME, and a custom tool has one argument, the string `input`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/frontend/http/body_field.h"
#include "drover/v1/inference.pb.h"

namespace drover {

// A tool as the client knows it.
struct ClientTool {
  std::string name;
  std::string name_space;  // Empty if it has none.
  bool custom = false;
};

struct ResponseTools {
  std::map<std::string, ClientTool> by_function;
  std::vector<std::string> unenforced;  // The fields with grammars that the model is only shown.
};

ResponseTools ReadResponseTools(const BodyField& tools, v1::ChatRequest& chat);

// Lets `choice` name a tool without its namespace, if no other tool has that name.
void UseFunctionNames(const ResponseTools& tools, v1::ToolChoice& choice);

std::string FunctionName(std::string_view name_space, std::string_view name);
std::string CustomArguments(std::string_view input);

// Decodes a custom tool's input from its function's arguments, as they are written.
class CustomInput {
 public:
  // `arguments` is all of them so far. Returns the text that is new.
  std::string Push(std::string_view arguments);
  const std::string& text() const { return text_; }

 private:
  size_t read_ = 0;  // An offset into the string's source, or 0 before that has begun.
  std::string text_;
};

}  // namespace drover
