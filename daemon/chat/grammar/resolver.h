#pragma once

#include "daemon/chat/grammar/keywords.h"
#include "daemon/chat/grammar/validator.h"

namespace drover {

// Reduces the parts of one schema to what a grammar is built from: it resolves references, and
// merges the schemas that apply together. It limits their depth and the work on them. Throws
// Refusal.
class SchemaResolver {
 public:
  // Counts one level of nesting while it lives.
  class Level {
   public:
    explicit Level(SchemaResolver& resolver);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth_; }

   private:
    int& depth_;
  };

  // `root` must outlive the resolver.
  explicit SchemaResolver(const Schema& root) : root_(root), validator_(root) {}

  // The schema's constraints, with $ref and allOf merged into them.
  Schema Flattened(const Schema& schema);
  // The flattened alternatives of a flattened schema's anyOf or oneOf.
  std::vector<Schema> Branches(const Schema& schema, bool wide);
  // The values of a const or an enum that fit the rest of the schema.
  std::vector<Schema> ListedValues(const Schema& schema);
  // The listed and the required properties that may appear, each with all that applies to it.
  std::vector<std::pair<std::string, Schema>> Properties(const Schema& schema);

  void Spend(size_t bytes);

 private:
  const Schema& root_;
  Validator validator_;
  int depth_ = 0;
  size_t work_ = 0;
};

}  // namespace drover
