#include "lib/errors/macros.h"
#include "llama_support.h"
#include "worker/import/import.h"
#include "worker/llama/base/footprint.h"
#include "worker/llama/base/gguf_file.h"
#include "worker/llama/base/library.h"
#include "worker/llama/base/model_files.h"
#include "worker/llama/base/preview.h"
#include "worker/llama/engine.h"

namespace drover {
namespace {

absl::StatusOr<wire::OneOffReport> Inspect(const wire::OneOffCommand& command) {
  const std::string& path = command.inspect();
  for (const std::filesystem::path& part : PartsOfModel(path)) RETURN_IF_ERROR(CheckGgufFile(part));
  if (command.check_loadable()) RETURN_IF_ERROR(CheckLoadable(path));
  wire::OneOffReport report;
  *report.mutable_footprint() = FootprintOf(path);
  const absl::StatusOr<wire::ModelDescription> preview = PreviewModel(path);
  if (preview.ok()) *report.mutable_description() = *preview;
  ASSIGN_OR_RETURN(const std::optional<ProjectorFile> projector,
                   FindProjector(path, command.mmproj()));
  if (projector && !report.footprint().encoder()) {
    *report.mutable_footprint()->mutable_projector() = projector->footprint;
    if (preview.ok()) DescribeVision(*report.mutable_description());
  }
  if (command.digest_folder().empty()) {
    RETURN_IF_ERROR(preview.status());
    return report;
  }
  ASSIGN_OR_RETURN(const ModelFiles files,
                   ModelFiles::Open(path, command.mmproj(), command.digest_folder()));
  report.mutable_footprint()->set_digest(files.Fingerprint());
  return report;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> OpenLlama(const wire::Setup& setup) {
  return OpenLlamaEngine(setup);
}

absl::StatusOr<wire::OneOffReport> RunOneOffCommand(const wire::OneOffCommand& command,
                                                    const OneOffProgress& progress) {
  CaptureLlamaLog(/*to_stderr=*/false);
  wire::OneOffReport report;
  switch (command.body_case()) {
    case wire::OneOffCommand::kListBackends: {
      ASSIGN_OR_RETURN(*report.mutable_backends(), DescribeBackends());
      return report;
    }
    case wire::OneOffCommand::kInspect:
      return Inspect(command);
    case wire::OneOffCommand::kPlanImport: {
      ASSIGN_OR_RETURN(*report.mutable_import_type(),
                       PlanImport(command.plan_import().folder(), command.plan_import().type()));
      return report;
    }
    case wire::OneOffCommand::kRunImport: {
      const wire::ImportOptions& options = command.run_import();
      RETURN_IF_ERROR(Import(options.folder(), options.type(), options.output(), progress));
      report.set_import_type(options.type());
      return report;
    }
    case wire::OneOffCommand::BODY_NOT_SET:
      break;
  }
  return absl::UnimplementedError("unknown command; install droverd and drover-worker together");
}

}  // namespace drover
