#include "daemon/store/store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "daemon/store/lease.h"
#include "daemon/store/selection.h"
#include "lib/download/digest.h"
#include "lib/download/files.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/process/one_off.h"
#include "lib/process/proc.h"
#include "lib/text/display.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDefaultLink = "default";
constexpr absl::Duration kLongestCheck = absl::Minutes(5);
constexpr absl::Duration kLongestInspection = absl::Hours(1);  // A new file is read whole.
constexpr absl::Duration kLongestImport = absl::Hours(6);

bool IsPlainFile(const ModelReference& reference) {
  std::error_code error;
  return reference.repo.empty() && !fs::is_directory(reference.path, error);
}

// The store's name for the import of a local folder. `identify` describes one of its files.
template <typename Identify>
std::string ImportName(const fs::path& folder, const Identify& identify) {
  std::set<std::string> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path type = entry.path().extension();
    if (type != ".safetensors" && type != ".json" && type != ".jinja") continue;
    files.insert(absl::StrCat(entry.path().string(), " ", identify(entry), "\n"));
  }
  std::string all;
  for (const std::string& file : files) all += file;
  return folder.filename().string() + "-" + Sha256(all).substr(0, 12);
}

// The name changes with the folder's contents, so that a retrained model is imported again.
fs::path HomeOfImport(const fs::path& folder, const fs::path& root) {
  fs::path home = root / "local" / ImportName(folder, [&](const fs::path& file) {
                    const Fd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
                    // The import reports a file that cannot be read.
                    return CachedDigest(file, fd.get(), DigestFolder(root)).value_or("");
                  });
  std::error_code error;
  if (fs::exists(home, error)) return home;
  if (fs::is_symlink(home, error)) fs::remove(home, error);  // Its target has been deleted.
  // A migration: release 0.1.0 named an import after its files' sizes and times.
  fs::path old = root / "local" / ImportName(folder, [&](const fs::directory_entry& file) {
                   return absl::StrCat(file.file_size(error), " ",
                                       file.last_write_time(error).time_since_epoch().count());
                 });
  // It is linked to only once, since other contents could have the same sizes and times.
  const fs::path adopted = old / ".adopted";
  if (!fs::exists(old, error) || fs::is_symlink(adopted, error)) return home;
  fs::create_directory_symlink(old.filename(), home, error);
  if (!fs::exists(home, error)) return old;  // The store is read-only.
  fs::create_symlink(home.filename(), adopted, error);
  return home;
}

absl::Status CheckImportable(const fs::path& folder) {
  if (std::error_code error; fs::exists(folder / "config.json", error)) return absl::OkStatus();
  const std::optional<fs::path> gguf = FirstGguf(folder);
  return Failure(Reason::kModelInvalid, "the folder ", folder.string(),
                 " has no config.json, so it is not a safetensors model",
                 gguf ? "; name the GGUF file itself: " + gguf->string() : "");
}

absl::Status LinkDefault(const fs::path& home, const std::string& quant) {
  std::error_code error;
  fs::remove(home / kDefaultLink, error);
  fs::create_directory_symlink(quant, home / kDefaultLink, error);
  return error ? DiskError("write", home / kDefaultLink, error.value()) : absl::OkStatus();
}

fs::path StagingOf(const fs::path& home, const std::string& quant) {
  return home / ("." + quant + ".partial");
}

}  // namespace

Store::Store(fs::path root, fs::path worker_program, Hub hub)
    : root_(std::move(root)), worker_program_(std::move(worker_program)), hub_(std::move(hub)) {}

fs::path Store::HomeOf(const ModelReference& reference) const {
  if (!reference.repo.empty()) return root_ / "hf" / reference.repo;
  return HomeOfImport(reference.path, root_);
}

std::optional<fs::path> Store::Find(const ModelReference& reference) const {
  if (IsPlainFile(reference)) return reference.path;
  const fs::path home = HomeOf(reference);
  if (!reference.quant.empty()) return FirstGguf(home / reference.quant);

  std::error_code error;
  const fs::path chosen = fs::read_symlink(home / kDefaultLink, error);
  return FirstGguf(home / (error ? fs::path(kDefaultLink) : chosen));
}

bool Store::NeedsFetch(const ModelReference& reference) const { return !Find(reference); }

absl::Status Store::FetchIfMissing(const ModelReference& reference,
                                   const FetchControl& control) const {
  if (!IsPlainFile(reference)) RETURN_IF_ERROR(CheckFormat(root_, /*mark=*/false));
  if (!NeedsFetch(reference)) return absl::OkStatus();
  if (reference.repo.empty()) RETURN_IF_ERROR(CheckImportable(reference.path));
  const fs::path home = HomeOf(reference);
  ASSIGN_OR_RETURN(const Fd lock, LockFolder(home, control));
  RETURN_IF_ERROR(CheckFormat(root_, /*mark=*/true));
  if (!NeedsFetch(reference)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string quant, reference.repo.empty()
                                                ? ImportFolder(reference, control)
                                                : FetchFromHub(reference, control));
  return reference.quant.empty() ? LinkDefault(home, quant) : absl::OkStatus();
}

absl::StatusOr<StoredModel> Store::Resolve(const ModelReference& reference,
                                           const FetchControl& control) const {
  RETURN_IF_ERROR(FetchIfMissing(reference, control));
  const std::optional<fs::path> file = Find(reference);
  if (!file)
    return Failure(Reason::kModelInvalid, "the model's files changed while they were read");
  return Inspect(*file, /*check_loadable=*/false, control);
}

absl::StatusOr<std::optional<StoredModel>> Store::Preview(const ModelReference& reference,
                                                          const FetchControl& control) const {
  if (reference.repo.empty() && !IsPlainFile(reference)) {
    RETURN_IF_ERROR(CheckImportable(reference.path));
    RETURN_IF_ERROR(PlanImport(reference.path, reference.quant, control).status());
    if (std::error_code error; !fs::exists(root_ / "local", error)) return std::nullopt;
  }
  const std::optional<fs::path> file = Find(reference);
  if (!file) return std::nullopt;
  return Inspect(*file, /*check_loadable=*/true, control);
}

absl::StatusOr<StoredModel> Store::Inspect(const fs::path& file, bool check_loadable,
                                           const FetchControl& control) const {
  // Take the lease first, so that the file cannot be deleted after it passes the checks below.
  std::shared_ptr<const void> lease = TakeLease(file, root_ / "hf");
  if (std::error_code error; !fs::exists(file, error) && !error) {
    return Failure(
        Reason::kModelInvalid, file.string(),
        " does not exist; a model is a GGUF file, a folder of safetensors, or hf:OWNER/REPO");
  }
  wire::OneOffCommand command;
  command.set_inspect(file.string());
  command.set_check_loadable(check_loadable);
  command.set_digest_folder(DigestFolder(root_));
  ASSIGN_OR_RETURN(const wire::OneOffReport report,
                   RunOneOff({.argv = {worker_program_}}, command, "reading " + file.string(),
                             {kLongestInspection, control.cancelled}));
  return StoredModel{file, report.footprint(), DigestFolder(root_), std::move(lease)};
}

absl::StatusOr<uint64_t> Store::Remove(const ModelReference& reference,
                                       const std::vector<ModelReference>& configured) const {
  RETURN_IF_ERROR(CheckFormat(root_, /*mark=*/false));
  const fs::path home = HomeOf(reference);
  std::error_code error;
  if (!fs::is_directory(home / reference.quant, error))
    return Failure(Reason::kModelNotFound, "the store has no ", reference.repo,
                   reference.quant.empty() ? "" : ":", reference.quant);
  const Fd lock(open(home.c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0)
    return Failure(Reason::kModelInUse, reference.repo,
                   " is locked by a download or another deletion");
  const std::string inside = (home / reference.quant / "").string();
  for (const ModelReference& used : configured) {
    if (Find(used).value_or("").string().starts_with(inside))
      return Failure(Reason::kModelInUse,
                     "the settings name this model; take it out of them and reload first");
  }
  const fs::path bin = home / ".removed";
  std::vector<fs::path> doomed;
  for (const fs::path& entry : fs::directory_iterator(home)) {
    if (entry != bin && (reference.quant.empty() || entry.filename() == reference.quant ||
                         fs::read_symlink(entry, error) == reference.quant))
      doomed.push_back(entry);
  }
  {
    ASSIGN_OR_RETURN(const std::vector<Fd> unleased, ExcludeLeases(doomed));
    // Rename first, so that a deletion cut short by a kill leaves nothing that looks like a model.
    fs::remove_all(bin, error);
    RETURN_IF_ERROR(MakeFolder(bin));
    for (const fs::path& entry : doomed) {
      if (rename(entry.c_str(), (bin / entry.filename()).c_str()) != 0)
        return DiskError("delete", entry, errno);
    }
  }
  uint64_t bytes = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(bin))
    bytes += entry.is_regular_file() ? entry.file_size() : 0;
  fs::remove_all(bin);
  fs::remove(home, error);
  fs::remove(home.parent_path(), error);
  return bytes;
}

absl::StatusOr<std::string> Store::ImportFolder(const ModelReference& reference,
                                                const FetchControl& control) const {
  const fs::path home = HomeOf(reference);
  ASSIGN_OR_RETURN(std::string type, PlanImport(reference.path, reference.quant, control));
  if (!FirstGguf(home / type))
    RETURN_IF_ERROR(Import(reference.path, reference.path.filename(), type, home, control));
  return type;
}

absl::StatusOr<std::string> Store::FetchFromHub(const ModelReference& reference,
                                                const FetchControl& control) const {
  const fs::path home = HomeOf(reference);
  ASSIGN_OR_RETURN(const std::vector<HubFile> files, hub_.List(reference.repo, control));
  ASSIGN_OR_RETURN(const Selection selection, SelectFiles(files, reference.quant));
  const auto download = [&](const std::vector<HubFile>& wanted, const fs::path& folder) {
    absl::Status status = MakeFolder(folder);
    for (const HubFile& file : wanted) {
      if (status.ok()) status = hub_.Download(reference.repo, file, folder, control);
    }
    return status;
  };

  if (selection.settings.empty()) {
    if (FirstGguf(home / selection.quant)) return selection.quant;
    RETURN_IF_ERROR(download(selection.weights, StagingOf(home, selection.quant)));
    RETURN_IF_ERROR(Publish(StagingOf(home, selection.quant), home / selection.quant));
    return selection.quant;
  }
  const fs::path source = home / ".source";
  for (const HubFile& file : selection.settings) {
    // These paths come from a fixed list in selection.cc, so they are safe. One is in a subfolder.
    RETURN_IF_ERROR(download({file}, (source / file.path).parent_path()));
  }
  ASSIGN_OR_RETURN(std::string type, PlanImport(source, selection.quant, control));
  if (!FirstGguf(home / type)) {
    RETURN_IF_ERROR(download(selection.weights, source));
    RETURN_IF_ERROR(Import(source, home.filename(), type, home, control));
  }
  std::error_code ignored;
  fs::remove_all(source, ignored);
  return type;
}

absl::Status Store::Import(const fs::path& source, const std::string& name,
                           const std::string& quant, const fs::path& home,
                           const FetchControl& control) const {
  const fs::path staged = StagingOf(home, quant);
  RETURN_IF_ERROR(MakeFolder(staged));
  wire::OneOffCommand command;
  command.mutable_run_import()->set_folder(source);
  command.mutable_run_import()->set_type(quant);
  command.mutable_run_import()->set_output(staged / absl::StrCat(name, "-", quant, ".gguf"));
  const auto on_progress = [&](uint64_t done, uint64_t total) {
    control.progress("Importing as " + quant, done, total);
  };
  absl::Status status =
      RunOneOff({.argv = {worker_program_}}, command, "reading " + source.string(),
                {kLongestImport, control.cancelled, on_progress})
          .status();
  if (status.ok()) status = Publish(staged, home / quant);
  std::error_code ignored;
  fs::remove_all(staged, ignored);
  return status;
}

absl::StatusOr<std::string> Store::PlanImport(const fs::path& folder, const std::string& quant,
                                              const FetchControl& control) const {
  wire::OneOffCommand command;
  command.mutable_plan_import()->set_folder(folder);
  command.mutable_plan_import()->set_type(quant);
  ASSIGN_OR_RETURN(const wire::OneOffReport report,
                   RunOneOff({.argv = {worker_program_}}, command, "reading " + folder.string(),
                             {kLongestCheck, control.cancelled}));
  // The type is validated because it becomes a folder name.
  const std::string& type = report.import_type();
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!type.empty() && std::ranges::all_of(type, is_plain)) return type;
  return Failure(Reason::kInternal, "the worker named the quantization ", Quoted(type));
}

}  // namespace drover
