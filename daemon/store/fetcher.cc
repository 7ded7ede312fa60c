#include "daemon/store/fetcher.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "daemon/store/layout.h"
#include "daemon/store/origin.h"
#include "lib/download/digest.h"
#include "lib/download/files.h"
#include "lib/errors/macros.h"
#include "lib/process/one_off.h"
#include "lib/text/display.h"
#include "lib/text/gguf_names.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kLongestCheck = absl::Minutes(5);
constexpr absl::Duration kLongestImport = absl::Hours(6);

// Keeps what an interrupted download left in `folder` only if it was a download of the same files.
absl::Status PrepareDownload(const fs::path& folder, const Origin& origin) {
  if (Origin::Read(folder).value_or(Origin()).files != origin.files) Discard(folder);
  for (const fs::path& file : GgufFiles(folder)) {
    const auto is_it = [&](const auto& wanted) {
      return fs::path(wanted.first).filename() == file.filename();
    };
    if (std::ranges::none_of(origin.files, is_it)) Discard(file);
  }
  RETURN_IF_ERROR(MakeFolder(folder));
  return origin.Write(folder);
}

// An update, such as one that only adds a projector, need not download a file that it leaves as it
// is.
absl::Status CopyIfUnchanged(const HubFile& file, const fs::path& folder,
                             const FetchControl& control) {
  const fs::path name = fs::path(file.path).filename();
  if (file.sha256.empty() || std::cmp_not_equal(FileStamp::Of(folder / name).size, file.size))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string sum, Sha256OfFile(folder / name, control));
  // What a failed copy leaves is taken for a partial download.
  if (std::error_code error; sum == file.sha256)
    fs::copy_file(folder / name, StagingOf(folder) / name, fs::copy_options::overwrite_existing,
                  error);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<fs::path> Fetcher::FromFolder(const ModelReference& reference) const {
  ASSIGN_OR_RETURN(const std::string type, PlanImport(reference.path, reference.quant));
  if (!FirstGguf(home_ / type))
    RETURN_IF_ERROR(Import(reference.path, reference.path.filename(), home_ / type));
  return home_ / type;
}

absl::StatusOr<fs::path> Fetcher::FromHub(const HubSnapshot& snapshot, const Selection& selection,
                                          const std::string& revision, bool replace) const {
  if (!selection.settings.empty()) {
    absl::StatusOr<fs::path> folder = ImportFromHub(snapshot, selection, revision, replace);
    // After any other failure, a second attempt can use what has been downloaded.
    if (folder.ok() || Is(folder.status(), Reason::kModelInvalid)) Discard(SourceFolderOf(home_));
    return folder;
  }
  fs::path folder = home_ / FolderName{selection.quant, revision}.ToString();
  if (!replace && FirstGguf(folder)) return folder;
  RETURN_IF_ERROR(PrepareDownload(StagingOf(folder), Origin::Of(snapshot, selection)));
  for (const HubFile& file : selection.weights) {
    RETURN_IF_ERROR(CopyIfUnchanged(file, folder, control_));
    RETURN_IF_ERROR(hub_.Download(snapshot, file, StagingOf(folder), control_));
  }
  if (const std::optional<HubFile>& projector = selection.projector) {
    RETURN_IF_ERROR(hub_.Download(snapshot, *projector, StagingOf(folder), control_));
    const fs::path stored = StagingOf(folder) / kStoredProjector;
    if (rename((StagingOf(folder) / fs::path(projector->path).filename()).c_str(),
               stored.c_str()) != 0)
      return DiskError("write", stored, errno);
  }
  return folder;
}

absl::StatusOr<fs::path> Fetcher::ImportFromHub(const HubSnapshot& snapshot,
                                                const Selection& selection,
                                                const std::string& revision, bool replace) const {
  const fs::path source = SourceFolderOf(home_);
  const Origin origin = Origin::Of(snapshot, selection);
  RETURN_IF_ERROR(PrepareDownload(source, origin));
  for (const HubFile& file : selection.settings) {
    // These paths come from a fixed list in selection.cc, so they are safe. Some are in subfolders.
    const fs::path subfolder = (source / file.path).parent_path();
    RETURN_IF_ERROR(MakeFolder(subfolder));
    RETURN_IF_ERROR(hub_.Download(snapshot, file, subfolder, control_));
  }
  ASSIGN_OR_RETURN(const std::string type, PlanImport(source, selection.quant));
  fs::path folder = home_ / FolderName{type, revision}.ToString();
  if (!replace && FirstGguf(folder)) return folder;
  for (const HubFile& file : selection.weights)
    RETURN_IF_ERROR(hub_.Download(snapshot, file, source, control_));
  RETURN_IF_ERROR(Import(source, home_.filename(), folder));
  RETURN_IF_ERROR(origin.Write(StagingOf(folder)));
  return folder;
}

absl::Status Fetcher::Import(const fs::path& source, const std::string& name,
                             const fs::path& folder) const {
  const fs::path staged = StagingOf(folder);
  const std::string quant = FolderName::Parse(folder).quant;
  Discard(staged);
  RETURN_IF_ERROR(MakeFolder(staged));
  wire::OneOffCommand command;
  command.mutable_run_import()->set_folder(source);
  command.mutable_run_import()->set_type(quant);
  command.mutable_run_import()->set_output(staged / absl::StrCat(name, "-", quant, ".gguf"));
  const auto on_progress = [&](uint64_t done, uint64_t total) {
    control_.progress("Importing as " + quant, done, total);
  };
  absl::Status status =
      RunOneOff({.argv = {worker_program_}}, command, "reading " + source.string(),
                {kLongestImport, control_.cancelled, on_progress})
          .status();
  if (!status.ok()) Discard(staged);
  return status;
}

absl::StatusOr<std::string> Fetcher::PlanImport(const fs::path& source,
                                                const std::string& quant) const {
  wire::OneOffCommand command;
  command.mutable_plan_import()->set_folder(source);
  command.mutable_plan_import()->set_type(quant);
  ASSIGN_OR_RETURN(const wire::OneOffReport report,
                   RunOneOff({.argv = {worker_program_}}, command, "reading " + source.string(),
                             {kLongestCheck, control_.cancelled}));
  // The type is validated because it becomes a folder name.
  const std::string& type = report.import_type();
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!type.empty() && std::ranges::all_of(type, is_plain)) return type;
  return Failure(Reason::kInternal, "the worker named the quantization ", Quoted(type));
}

}  // namespace drover
