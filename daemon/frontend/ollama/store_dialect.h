#pragma once

#include "daemon/frontend/ollama/ollama_dialect.h"
#include "daemon/service/store_admin.h"

namespace drover {

// Ollama's /api/pull and /api/delete. They stand apart because only they need the store.
class OllamaStoreDialect final : public OllamaDialect {
 public:
  // `store` must outlive this object.
  explicit OllamaStoreDialect(StoreAdmin& store) : store_(store) {}

  std::span<const Route> routes() const override;
  StoreAdmin& store() const { return store_; }

 private:
  StoreAdmin& store_;
};

}  // namespace drover
