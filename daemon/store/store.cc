#include "daemon/store/store.h"

#include "absl/cleanup/cleanup.h"
#include "daemon/store/fetcher.h"
#include "daemon/store/inventory.h"
#include "daemon/store/layout.h"
#include "daemon/store/lease.h"
#include "daemon/store/origin.h"
#include "lib/download/digest.h"
#include "lib/download/files.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/process/one_off.h"
#include "lib/text/display.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kLongestHeaderRead = absl::Minutes(1);
constexpr absl::Duration kLongestInspection = absl::Hours(1);  // A new file is read whole.

absl::Status CheckImportable(const fs::path& folder) {
  if (std::error_code error; fs::exists(folder / "config.json", error)) return absl::OkStatus();
  const std::optional<fs::path> gguf = FirstGguf(folder);
  return Failure(Reason::kModelInvalid, "the folder ", folder.string(),
                 " has no config.json, so it is not a safetensors model",
                 gguf ? "; name the GGUF file itself: " + gguf->string() : "");
}

// Whether the model in `file` was made from the selected files. Release 0.1.0 did not record that,
// so its downloads are compared by their checksums, and its imports by their age.
absl::StatusOr<bool> IsUpToDate(const fs::path& file, const HubSnapshot& snapshot,
                                const Selection& selection, const FetchControl& control) {
  if (const std::optional<Origin> origin = Origin::Read(file.parent_path()))
    return origin->files == Origin::Of(snapshot, selection).files;
  if (!selection.settings.empty()) return snapshot.modified < FileStamp::Of(file).modified;
  if (selection.projector) return false;
  control.progress("Comparing the stored files with the hub's", 0, 0);
  for (const HubFile& part : selection.weights) {
    const fs::path stored = file.parent_path() / fs::path(part.path).filename();
    if (std::cmp_not_equal(FileStamp::Of(stored).size, part.size)) return false;
    ASSIGN_OR_RETURN(const std::string sum, Sha256OfFile(stored, control));
    if (sum != part.sha256) return false;
  }
  return true;
}

}  // namespace

Store::Store(fs::path root, fs::path worker_program, Hub hub)
    : root_(std::move(root)), worker_program_(std::move(worker_program)), hub_(std::move(hub)) {}

bool Store::NeedsFetch(const ModelReference& reference) const {
  return !FindModel(root_, reference);
}

absl::StatusOr<fs::path> Store::Stage(const ModelReference& reference, const fs::path& home,
                                      const FetchControl& control) const {
  const Fetcher fetcher(worker_program_, hub_, home, control);
  if (reference.repo.empty()) return fetcher.FromFolder(reference);
  ASSIGN_OR_RETURN(const HubSnapshot snapshot,
                   hub_.List(reference.repo, reference.revision, control));
  ASSIGN_OR_RETURN(const Selection selection, SelectFiles(snapshot.files, reference.quant));
  return fetcher.FromHub(snapshot, selection, reference.revision, /*replace=*/false);
}

absl::Status Store::FetchIfMissing(const ModelReference& reference,
                                   const FetchControl& control) const {
  if (!IsPlainFile(reference)) RETURN_IF_ERROR(CheckFormat(root_, /*mark=*/false));
  if (!NeedsFetch(reference)) return absl::OkStatus();
  if (reference.repo.empty()) RETURN_IF_ERROR(CheckImportable(reference.path));
  const fs::path home = HomeOf(root_, reference);
  ASSIGN_OR_RETURN(const Fd lock, LockFolder(home, control));
  RETURN_IF_ERROR(CheckFormat(root_, /*mark=*/true));
  if (!NeedsFetch(reference)) return absl::OkStatus();
  const absl::StatusOr<fs::path> folder = Stage(reference, home, control);
  if (!folder.ok()) {
    RemoveEmptyHome(home);
    return folder.status();
  }
  // The link comes first, so that the model never shows up under another name.
  if (reference.quant.empty()) RETURN_IF_ERROR(LinkDefault(*folder));
  return FirstGguf(*folder) ? absl::OkStatus() : Publish(StagingOf(*folder), *folder);
}

absl::StatusOr<std::optional<StoredModel>> Store::Update(const ModelReference& reference,
                                                         const FetchControl& control,
                                                         const Approval& approve) const {
  RETURN_IF_ERROR(CheckFormat(root_, /*mark=*/false));
  if (NeedsFetch(reference)) return std::nullopt;
  const fs::path home = HomeOf(root_, reference);
  ASSIGN_OR_RETURN(const Fd lock, LockFolder(home, control));
  const std::optional<fs::path> file = FindModel(root_, reference);
  if (!file) return std::nullopt;
  const absl::StatusOr<HubSnapshot> snapshot =
      hub_.List(reference.repo, reference.revision, control);
  RETURN_IF_ERROR(control.Check());
  if (!snapshot.ok()) {
    control.progress("Not checked for an update: " + Printable(snapshot.status().message()), 0, 0);
    return std::nullopt;
  }
  ASSIGN_OR_RETURN(const Selection selection,
                   SelectFiles(snapshot->files, FolderName::Parse(file->parent_path()).quant));
  ASSIGN_OR_RETURN(const bool up_to_date, IsUpToDate(*file, *snapshot, selection, control));
  if (up_to_date) {
    Origin::Of(*snapshot, selection).Write(file->parent_path()).IgnoreError();  // Only saves time.
    control.progress("Up to date", 0, 0);
    return std::nullopt;
  }
  RETURN_IF_ERROR(Fetcher(worker_program_, hub_, home, control)
                      .FromHub(*snapshot, selection, reference.revision, /*replace=*/true)
                      .status());
  absl::StatusOr<StoredModel> next = Replace(*file, control, approve);
  if (next.ok()) return next;
  if (Is(next.status(), Reason::kModelInvalid)) Discard(StagingOf(file->parent_path()));
  return WithContext(next.status(), "the model has changed on the hub, but the stored one stays");
}

// All that is slow comes before the approval, so that little can change between it and the switch.
absl::StatusOr<StoredModel> Store::Replace(const fs::path& old_file, const FetchControl& control,
                                           const Approval& approve) const {
  const fs::path folder = old_file.parent_path();
  const fs::path staged = StagingOf(folder);
  const std::vector<fs::path> parts = GgufFiles(staged);
  const fs::path staged_file = parts.empty() ? staged : parts[0];
  const absl::Cleanup forget_digests = [this, files = GgufFilesWithProjector(staged)] {
    for (const fs::path& part : files) Discard(DigestEntry(part, DigestFolder(root_)));
  };
  ASSIGN_OR_RETURN(StoredModel next,
                   Inspect(staged_file, /*mmproj=*/"", /*check_loadable=*/true, control));
  RETURN_IF_ERROR(SyncFolder(staged));
  // Settings and other daemons may know the model by its path, so the parts keep their names.
  const std::vector<fs::path> old_parts = GgufFiles(folder);
  const bool keeps_names = parts.size() == old_parts.size();
  next.path = keeps_names ? old_file : folder / staged_file.filename();
  RETURN_IF_ERROR(approve(old_file, next));
  RETURN_IF_ERROR(control.Check());
  for (size_t i = 0; keeps_names && i < parts.size(); ++i)
    fs::rename(parts[i], staged / old_parts[i].filename());
  for (const fs::path& part : GgufFilesWithProjector(folder))
    Discard(DigestEntry(part, DigestFolder(root_)));
  if (const std::optional<absl::Time> used = LastUse(folder)) MarkUsed(staged, *used);
  RETURN_IF_ERROR(Publish(staged, folder));
  return next;
}

absl::StatusOr<StoredModel> Store::Resolve(const ModelReference& reference,
                                           const FetchControl& control) const {
  RETURN_IF_ERROR(FetchIfMissing(reference, control));
  const std::optional<fs::path> file = FindModel(root_, reference);
  if (!file)
    return Failure(Reason::kModelInvalid, "the model's files changed while they were read");
  return Inspect(*file, reference.mmproj, /*check_loadable=*/false, control);
}

absl::StatusOr<std::optional<StoredModel>> Store::Preview(const ModelReference& reference,
                                                          const FetchControl& control) const {
  if (reference.repo.empty() && !IsPlainFile(reference)) {
    RETURN_IF_ERROR(CheckImportable(reference.path));
    RETURN_IF_ERROR(Fetcher(worker_program_, hub_, "", control)
                        .PlanImport(reference.path, reference.quant)
                        .status());
    if (std::error_code error; !fs::exists(root_ / "local", error)) return std::nullopt;
  }
  const std::optional<fs::path> file = FindModel(root_, reference);
  if (!file) return std::nullopt;
  return Inspect(*file, reference.mmproj, /*check_loadable=*/true, control);
}

absl::StatusOr<StoredModel> Store::ReadHeader(const fs::path& file,
                                              const FetchControl& control) const {
  return RunInspection({}, file, control);
}

absl::StatusOr<StoredModel> Store::Inspect(const fs::path& file, const std::string& mmproj,
                                           bool check_loadable, const FetchControl& control) const {
  // Take the lease first, so that the file cannot be deleted after it passes the checks below.
  std::shared_ptr<const void> lease = TakeLease(file, root_);
  if (std::error_code error; !fs::exists(file, error) && !error) {
    return Failure(
        Reason::kModelInvalid, file.string(),
        " does not exist; a model is a GGUF file, a folder of safetensors, or hf:OWNER/REPO");
  }
  wire::OneOffCommand command;
  command.set_check_loadable(check_loadable);
  command.set_mmproj(mmproj);
  command.set_digest_folder(DigestFolder(root_));
  ASSIGN_OR_RETURN(StoredModel model, RunInspection(command, file, control));
  model.lease = std::move(lease);
  return model;
}

absl::StatusOr<StoredModel> Store::RunInspection(wire::OneOffCommand command, const fs::path& file,
                                                 const FetchControl& control) const {
  command.set_inspect(file.string());
  const absl::Duration limit =
      command.digest_folder().empty() ? kLongestHeaderRead : kLongestInspection;
  ASSIGN_OR_RETURN(const wire::OneOffReport report,
                   RunOneOff({.argv = {worker_program_}}, command, "reading " + file.string(),
                             {limit, control.cancelled}));
  StoredModel model{file, report.footprint(), DigestFolder(root_)};
  if (report.has_description())
    model.preview = std::make_shared<wire::ModelDescription>(report.description());
  return model;
}

}  // namespace drover
