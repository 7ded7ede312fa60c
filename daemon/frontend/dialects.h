#pragma once

#include <vector>

#include "daemon/frontend/anthropic/anthropic_dialect.h"
#include "daemon/frontend/ollama/ollama_dialect.h"
#include "daemon/frontend/openai/openai_dialect.h"
#include "daemon/frontend/page/page_dialect.h"
#include "daemon/frontend/responses/responses_dialect.h"

namespace drover {

// All the dialects that the daemon serves. They must outlive every request.
struct Dialects {
  explicit Dialects(Background& background) : responses(background) {}

  // With `extra`, if that is not null.
  std::vector<const Dialect*> List(const Dialect* extra) const;

  OpenAiDialect openai;
  ResponsesDialect responses;
  AnthropicDialect anthropic;
  OllamaDialect ollama;
  PageDialect page;
};

}  // namespace drover
