#include "daemon/store/store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <set>
#include <sstream>

#include "daemon/store/selection.h"
#include "lib/download/files.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/process/proc.h"
#include "lib/process/run.h"
#include "lib/text/display.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDefaultLink = "default";
constexpr absl::Duration kLongestStep = absl::Hours(6);

bool IsPlainFile(const ModelReference& reference) {
  std::error_code error;
  return reference.repo.empty() && !fs::is_directory(reference.path, error);
}

// Changes when a file in the folder does, so that a retrained model is imported again.
std::string FolderVersion(const fs::path& folder) {
  std::set<std::string> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path type = entry.path().extension();
    if (type != ".safetensors" && type != ".json" && type != ".jinja") continue;
    files.insert(absl::StrCat(entry.path().string(), " ", entry.file_size(error), " ",
                              entry.last_write_time(error).time_since_epoch().count(), "\n"));
  }
  std::string all;
  for (const std::string& file : files) all += file;
  return Sha256(all).substr(0, 12);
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
  return root_ / "local" /
         (reference.path.filename().string() + "-" + FolderVersion(reference.path));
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

absl::StatusOr<fs::path> Store::Resolve(const ModelReference& reference,
                                        const FetchControl& control, Footprint* footprint) const {
  if (!IsPlainFile(reference)) RETURN_IF_ERROR(CheckFormat(root_, /*mark=*/false));
  if (NeedsFetch(reference)) {
    if (reference.repo.empty()) RETURN_IF_ERROR(CheckImportable(reference.path));
    const fs::path home = HomeOf(reference);
    ASSIGN_OR_RETURN(const Fd lock, LockFolder(home, control));
    RETURN_IF_ERROR(CheckFormat(root_, /*mark=*/true));
    if (NeedsFetch(reference)) {
      ASSIGN_OR_RETURN(const std::string quant, reference.repo.empty()
                                                    ? ImportFolder(reference, control)
                                                    : FetchFromHub(reference, control));
      if (reference.quant.empty()) RETURN_IF_ERROR(LinkDefault(home, quant));
    }
  }
  const std::optional<fs::path> file = Find(reference);
  if (!file)
    return Failure(Reason::kModelInvalid, "the model's files changed while they were read");
  if (std::error_code error; !fs::exists(*file, error) && !error) {
    return Failure(
        Reason::kModelInvalid, file->string(),
        " does not exist; a model is a GGUF file, a folder of safetensors, or hf:OWNER/REPO");
  }
  ASSIGN_OR_RETURN(const std::string sizes, RunWorker({"inspect", *file}, "", control));
  if (footprint != nullptr)
    std::istringstream(sizes) >> footprint->weight_bytes >> footprint->token_bytes >>
        footprint->trained_context;
  return *file;
}

absl::StatusOr<uint64_t> Store::Remove(const ModelReference& reference,
                                       const std::vector<ModelReference>& in_use) const {
  RETURN_IF_ERROR(CheckFormat(root_, /*mark=*/false));
  const fs::path home = HomeOf(reference);
  std::error_code error;
  if (!fs::is_directory(home / reference.quant, error))
    return Failure(Reason::kModelNotFound, "the store has no ", reference.repo,
                   reference.quant.empty() ? "" : ":", reference.quant);
  const Fd lock(open(home.c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0)
    return Failure(Reason::kModelInUse, reference.repo, " is being downloaded");
  const std::string inside = (home / reference.quant / "").string();
  for (const ModelReference& used : in_use) {
    if (Find(used).value_or("").string().starts_with(inside))
      return Failure(Reason::kModelInUse,
                     "the settings name this model; take it out of them and reload first");
  }
  // Out of sight first, so that what a kill leaves does not look like a model.
  const fs::path bin = home / ".removed";
  fs::remove_all(bin, error);
  RETURN_IF_ERROR(MakeFolder(bin));
  for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(home), {})) {
    const bool doomed = reference.quant.empty() || entry.filename() == reference.quant ||
                        fs::read_symlink(entry, error) == reference.quant;
    if (doomed && entry != bin && rename(entry.c_str(), (bin / entry.filename()).c_str()) != 0)
      return DiskError("delete", entry, errno);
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
  ASSIGN_OR_RETURN(std::string type,
                   RunWorker({"plan", reference.path, reference.quant}, "", control));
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
    // These paths are from a list of ours, and one has a folder.
    RETURN_IF_ERROR(download({file}, (source / file.path).parent_path()));
  }
  ASSIGN_OR_RETURN(std::string type, RunWorker({"plan", source, selection.quant}, "", control));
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
  absl::Status status =
      RunWorker({"import", source, quant, staged / absl::StrCat(name, "-", quant, ".gguf")},
                "Importing as " + quant, control)
          .status();
  if (status.ok()) status = Publish(staged, home / quant);
  std::error_code ignored;
  fs::remove_all(staged, ignored);
  return status;
}

// The daemon never opens a model itself: a bad file could crash it.
absl::StatusOr<std::string> Store::RunWorker(std::vector<std::string> arguments,
                                             const std::string& step,
                                             const FetchControl& control) const {
  std::string last_line;
  const auto on_line = [&](std::string_view line) {
    last_line = line;
    uint64_t done = 0;
    uint64_t total = 0;
    if (std::istringstream(std::string(line)) >> done >> total) control.progress(step, done, total);
  };
  const std::string subject = arguments[1];
  arguments.insert(arguments.begin(), worker_program_);
  const absl::StatusOr<RunResult> result =
      RunToEnd({.argv = arguments},
               {step.empty() ? absl::Minutes(5) : kLongestStep, on_line, control.cancelled});
  if (!result.ok()) {
    return Failure(absl::IsCancelled(result.status()) ? Reason::kCancelled : Reason::kInternal,
                   result.status().message());
  }
  if (result->status.ok()) return last_line;
  const std::string said = Printable(result->last_error_line);
  if (result->status.code == 1) return Failure(Reason::kModelInvalid, said);
  if (result->status.code == 3) return Failure(Reason::kStoreFailed, said);
  return Failure(result->status.signal != 0 ? Reason::kModelInvalid : Reason::kInternal, "reading ",
                 subject, " ended with ", result->status.ToString(), ": ", said);
}

}  // namespace drover
