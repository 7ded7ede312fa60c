#include "worker/llama/base/loaded_model.h"

#include "absl/strings/str_cat.h"
#include "lib/errors/macros.h"
#include "worker/llama/base/library.h"

namespace drover {

wire::ModelDescription LoadedModel::Describe() const {
  wire::ModelDescription description;
  description.set_fingerprint(parts_.files->Fingerprint());
  description.set_architecture(Metadata(parts_.model.get(), "general.architecture"));
  description.set_context(parts_.context_size);
  description.set_can_resume(true);
  vocabulary_.Describe(description);
  return description;
}

absl::Status LoadedModel::Run(const llama_batch& batch) const {
  // Checked first too, since reading a truncated file would end the worker with no explanation.
  RETURN_IF_ERROR(parts_.files->CheckUnchanged(/*was_read=*/false));
  if (const int code = llama_decode(parts_.context.get(), batch); code != 0) {
    return absl::InternalError(absl::StrCat("decoding failed (", code, "): ", TakeLlamaError()));
  }
  llama_synchronize(parts_.context.get());
  return parts_.files->CheckUnchanged(/*was_read=*/true);
}

}  // namespace drover
