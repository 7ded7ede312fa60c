#pragma once

#include <memory>
#include <optional>
#include <string>

#include "config/settings.h"
#include "drover/wire/v1/one_off.pb.h"
#include "proto/wire.h"

namespace drover {

using ModelSettingsPtr = std::shared_ptr<const ModelSettings>;
using DescriptionPtr = std::shared_ptr<const wire::ModelDescription>;

// Whether a request that was prepared for `a` may run on a worker that reported `b`. The sizes are
// compared too, because the worker's reports are checked against `b` and then read using `a`.
inline bool SameModel(const wire::ModelDescription& a, const wire::ModelDescription& b) {
  return a.fingerprint() == b.fingerprint() && a.input() == b.input() && a.output() == b.output() &&
         a.vocabulary_size() == b.vocabulary_size() && a.width() == b.width() &&
         a.context() == b.context() && a.vision() == b.vision();
}

// A model's file, as the store found it.
struct ModelFile {
  bool SameAs(const ModelFile& other) const {
    return path == other.path && footprint.digest() == other.footprint.digest();
  }

  std::string path;
  wire::Footprint footprint;
  std::string digest_folder;
  // While any copy of this exists, no daemon can delete the file from the store.
  std::shared_ptr<const void> lease;
  std::string real_path;  // With symlinks resolved, so that it identifies the file.
  // What the file's header tells, until a worker has loaded it. May be null.
  DescriptionPtr preview;
};

// What the model registry tells a device about a model that it should serve.
struct ModelAssignment {
  ModelSettingsPtr settings;
  std::optional<ModelFile> file;  // Absent until the store has it.
  bool fetch_failed = false;
  bool pinned = true;    // A pinned model stays loaded. Others are loaded on demand.
  uint64_t version = 0;  // Changes whenever a new file or new settings require loading it again.
};

}  // namespace drover
