#include "client/cli/runtime.h"

#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <pwd.h>
#include <algorithm>
#include <fstream>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/cli/runtime/archive.h"
#include "client/cli/runtime/install.h"
#include "config/toml_file.h"
#include "lib/download/meter.h"
#include "lib/errors/macros.h"
#include "lib/hardware/runtime.h"
#include "lib/text/display.h"

namespace drover::cli {
namespace {

constexpr const char* kServiceStore = "/var/lib/drover";
constexpr const char* kReloadHint = "Run `drover reload` to apply this to a running daemon.\n";

struct RuntimeFlags {
  StoreFlags where;
  std::string archive;
  std::string sha256;
  bool cpu = false;
  bool vulkan = false;
};

// If run as root, switches to the user who owns the store. Root must not load libraries from a
// folder that another user can change, nor leave files there that its owner cannot replace.
absl::Status BecomeOwnerOf(const std::filesystem::path& store) {
  struct stat info{};
  if (geteuid() != 0 || stat(store.c_str(), &info) != 0 || info.st_uid == 0)
    return absl::OkStatus();
  // The user's supplementary groups give access to the GPU.
  const passwd* user = getpwuid(info.st_uid);
  const int grouped =
      user != nullptr ? initgroups(user->pw_name, info.st_gid) : setgroups(0, nullptr);
  if (grouped == 0 && setgid(info.st_gid) == 0 && setuid(info.st_uid) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot act as the owner of " + store.string());
}

// Rejects an empty value, so that an unset shell variable is not mistaken for an omitted flag.
std::string NotEmpty(const std::string& value) { return value.empty() ? "it is empty" : ""; }

std::string IsSha256(const std::string& value) {
  return value.size() == 64 && std::ranges::all_of(value, absl::ascii_isxdigit)
             ? ""
             : absl::StrCat(Quoted(value), " is not 64 hexadecimal digits");
}

void PrintBackends(const std::vector<Backend>& backends) {
  for (const Backend& backend : backends) {
    std::cout << "  " << backend.name << " (" << backend.description << ") "
              << absl::StrJoin(backend.instruction_sets, " ") << '\n';
  }
}

absl::Status InstallIn(const std::filesystem::path& store, const RuntimeFlags& flags) {
  InstallOptions order{store, BesideThisProgram("drover-worker"), flags.archive, nullptr,
                       flags.sha256};
  std::ifstream file;
  if (flags.archive.empty()) {
    RETURN_IF_ERROR(CheckReleaseLoads());
    const auto sees_gpu = [&] {
      return BestGpu(ListBackends(order.worker_program, "").value_or(std::vector<Backend>()))
          .has_value();
    };
    order.url = ReleaseUrl(flags.vulkan || (!flags.cpu && sees_gpu()));
  } else if (!absl::StrContains(flags.archive, "://")) {
    file.open(flags.archive, std::ios::binary);
    if (!file) return absl::ErrnoToStatus(errno, "cannot read " + flags.archive);
    order.archive = &file;
  }
  RETURN_IF_ERROR(BecomeOwnerOf(store));
  umask(022);  // The daemon may run as another user.
  auto meter = std::make_unique<ProgressMeter>();
  ASSIGN_OR_RETURN(
      const std::vector<Backend> backends,
      InstallRuntime(order, {[&](std::string_view step, uint64_t done, uint64_t total) {
                       meter->Show(step, done, total);
                     }}));
  meter.reset();
  std::cout << "Installed " << RuntimeHome(store).string() << ", which drives:\n";
  PrintBackends(backends);
  std::cout << "The archive's SHA-256"
            << (flags.sha256.empty() ? ", which only --sha256 checks," : "") << " is "
            << ReadSmallFile(RuntimeHome(store) / kRuntimeStamp) << kReloadHint;
  return absl::OkStatus();
}

absl::Status RemoveFrom(const std::filesystem::path& store, const RuntimeFlags& /*flags*/) {
  RETURN_IF_ERROR(BecomeOwnerOf(store));
  ASSIGN_OR_RETURN(const bool removed, RemoveRuntime(store));
  if (!removed)
    return absl::NotFoundError(absl::StrCat("the store ", store.string(), " has no runtime"));
  std::cout << "Removed " << RuntimeHome(store).string() << ". " << kReloadHint;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::filesystem::path> FindStore(const StoreFlags& flags) {
  if (!flags.store.empty()) return std::filesystem::absolute(flags.store);
  if (!flags.config.empty()) {
    ASSIGN_OR_RETURN(const Settings settings, ReadConfigFile(flags.config));
    if (!settings.store.empty()) return std::filesystem::absolute(settings.store);
  }
  const absl::StatusOr<std::filesystem::path> own = DefaultStore();
  std::error_code error;
  const bool prefers_own = own.ok() && (std::getenv("XDG_DATA_HOME") != nullptr ||
                                        (geteuid() != 0 && std::filesystem::exists(*own, error)));
  return !prefers_own && std::filesystem::exists(kServiceStore, error) ? kServiceStore : own;
}

void AddRuntimeCommands(CLI::App& runtime, std::function<ExitCode(const Client&)>& run) {
  const auto flags = std::make_shared<RuntimeFlags>();
  const auto add = [&](const char* name, const char* help, decltype(&InstallIn) action) {
    CLI::App* command = runtime.add_subcommand(name, help)->callback([&run, flags, action] {
      run = [flags, action](const Client& /*client*/) {
        const absl::StatusOr<std::filesystem::path> store = FindStore(flags->where);
        const absl::Status status = store.ok() ? action(*store, *flags) : store.status();
        // Not Report(), which would give a failed download the exit code for an unreachable daemon.
        if (!status.ok()) std::cerr << "drover: " << Printable(status.message()) << '\n';
        return status.ok() ? kOk : kFailed;
      };
    });
    command->add_option("--store", flags->where.store, "The daemon's store")
        ->type_name("DIR")
        ->check(NotEmpty);
    command->add_option("--config", flags->where.config, "Its config file, if that names the store")
        ->type_name("FILE")
        ->check(NotEmpty);
    return command;
  };
  runtime.require_subcommand(1);
  CLI::App* install =
      add("install", "Put a build of llama.cpp in the store: by default the official release",
          InstallIn);
  CLI::Option* archive = install
                             ->add_option("archive", flags->archive,
                                          "A tar file or its URL, with a build of " + RuntimeName())
                             ->check(NotEmpty);
  CLI::Option* cpu =
      install->add_flag("--cpu", flags->cpu, "The official release for CPUs")->excludes(archive);
  install
      ->add_flag("--vulkan", flags->vulkan,
                 "The official release for CPUs and Vulkan; the default if there is a GPU")
      ->excludes(archive)
      ->excludes(cpu);
  install->add_option("--sha256", flags->sha256, "Refuse an archive with another checksum")
      ->type_name("HEX")
      ->check(IsSha256);
  add("remove", "Go back to the build that Drover came with", RemoveFrom);
}

}  // namespace drover::cli
