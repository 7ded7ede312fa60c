#include "daemon/frontend/dialects.h"

namespace drover {

std::vector<const Dialect*> Dialects::List(const Dialect* extra) const {
  std::vector<const Dialect*> list = {&openai, &responses, &anthropic, &ollama, &page};
  if (extra != nullptr) list.push_back(extra);
  return list;
}

}  // namespace drover
