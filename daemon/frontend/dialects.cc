#include "daemon/frontend/dialects.h"

namespace drover {

std::vector<const Dialect*> Dialects::List() const {
  return {&openai, &responses, &anthropic, &ollama, &page};
}

}  // namespace drover
