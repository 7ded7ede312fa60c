#include "config/settings.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "config/reference.h"
#include "status/failure.h"
#include "status/macros.h"
#include "text/display.h"
#include "text/utf8.h"

namespace drover {
namespace {

// Names are matched without regard to case, so `taken` holds them in lower case.
absl::Status ClaimName(std::string_view kind, const std::string& name,
                       std::set<std::string>& taken) {
  if (name.empty() || Printable(name, 200) != name) {
    return Failure(Reason::kInvalidArgument, "the ", kind, " name ", Quoted(name),
                   " must be 1 to 200 bytes of printable text");
  }
  if (!taken.insert(absl::AsciiStrToLower(name)).second) {
    return Failure(Reason::kInvalidArgument, "two ", kind, "s are named ", Quoted(name),
                   "; give each its own `name`");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::filesystem::path> DefaultStore() {
  if (const char* data = std::getenv("XDG_DATA_HOME"); data != nullptr && *data == '/') {
    return std::filesystem::path(data) / "drover";
  }
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != 0) {
    return std::filesystem::path(home) / ".local/share/drover";
  }
  return Failure(Reason::kInvalidArgument,
                 "neither XDG_DATA_HOME nor HOME is set; name a folder for models with --store");
}

absl::Status CheckDoor(const std::string& text, const Settings& settings) {
  ASSIGN_OR_RETURN(const Address address, ParseAddress(text));
  if (address.IsLocal() || settings.allow_unauthenticated) return absl::OkStatus();
  return Failure(Reason::kInvalidArgument, text,
                 " is not a loopback address, and anyone who reaches it could use and control "
                 "this daemon; pass --allow-unauthenticated if you mean that");
}

absl::Status CheckStrings(const ModelSettings& model) {
  const auto fits = [](const std::string& text) {
    return !text.empty() && text.size() <= kMaxStopBytes && ToValidUtf8(text) == text;
  };
  if (model.stop.size() > kMaxStops || !std::ranges::all_of(model.stop, fits)) {
    return Failure(Reason::kInvalidArgument, "model ", Quoted(model.name), " may have ", kMaxStops,
                   " stop strings, each of 1 to ", kMaxStopBytes, " bytes of UTF-8");
  }
  const auto is_marker = [&](const std::string& text) {
    return fits(text) && absl::StripAsciiWhitespace(text) == text;
  };
  if (!model.reasoning_markers.empty() &&
      (model.reasoning_markers.size() != 2 ||
       !std::ranges::all_of(model.reasoning_markers, is_marker))) {
    return Failure(
        Reason::kInvalidArgument, "the reasoning_markers of model ", Quoted(model.name),
        R"( must be an opener and a closer with no space at their ends, such as ["<think>", "</think>"])");
  }
  return absl::OkStatus();
}

absl::Status PlaceModel(ModelSettings& model, const std::vector<std::string>& devices) {
  if (model.devices.empty()) model.devices = devices;
  std::set<std::string> seen;
  for (std::string& wanted : model.devices) {
    const auto found = std::ranges::find_if(
        devices, [&](const std::string& name) { return absl::EqualsIgnoreCase(name, wanted); });
    if (found == devices.end()) {
      return Failure(Reason::kInvalidArgument, "model ", Quoted(model.name), " is placed on ",
                     Quoted(wanted), ", but the devices are ", absl::StrJoin(devices, ", "));
    }
    wanted = *found;
    if (!seen.insert(wanted).second) {
      return Failure(Reason::kInvalidArgument, "model ", Quoted(model.name), " lists device ",
                     Quoted(wanted), " twice");
    }
  }
  return absl::OkStatus();
}

}  // namespace

const std::vector<std::string>& LogLevels() {
  static const std::vector<std::string> levels = {"debug", "info", "warning", "error"};
  return levels;
}

absl::Status CompleteSettings(Settings& settings) {
  if (IsOff(settings.http)) settings.http.clear();
  RETURN_IF_ERROR(CheckDoor(settings.grpc, settings));
  if (!settings.http.empty()) RETURN_IF_ERROR(CheckDoor(settings.http, settings));
  if (settings.store.empty()) {
    ASSIGN_OR_RETURN(settings.store, DefaultStore());
  }
  settings.store = std::filesystem::absolute(settings.store);
  if (settings.supervision.backoff_max < settings.supervision.backoff_initial) {
    return Failure(Reason::kInvalidArgument, "backoff_max (",
                   FormatSpan(settings.supervision.backoff_max), ") is less than backoff_initial (",
                   FormatSpan(settings.supervision.backoff_initial), ")");
  }

  if (settings.devices.empty()) settings.devices.push_back({.name = "cpu0"});
  std::set<std::string> taken;
  std::vector<std::string> devices;
  for (const DeviceSettings& device : settings.devices) {
    RETURN_IF_ERROR(ClaimName("device", device.name, taken));
    devices.push_back(device.name);
  }

  if (settings.models.empty()) {
    return Failure(Reason::kInvalidArgument,
                   "there is no model to serve; pass --model PATH_OR_REF, or add a [[model]] to "
                   "the config file");
  }
  taken.clear();
  std::set<std::string> used;
  for (ModelSettings& model : settings.models) {
    ASSIGN_OR_RETURN(const ModelReference reference, ParseReference(model.source));
    if (model.name.empty()) model.name = reference.DefaultName();
    RETURN_IF_ERROR(ClaimName("model", model.name, taken));
    RETURN_IF_ERROR(PlaceModel(model, devices));
    RETURN_IF_ERROR(CheckStrings(model));
    used.insert(model.devices.begin(), model.devices.end());
  }
  for (const std::string& device : devices) {
    if (!used.contains(device)) {
      return Failure(Reason::kInvalidArgument, "no model is placed on device ", Quoted(device),
                     "; add it to a model's `devices`, or remove it");
    }
  }
  return absl::OkStatus();
}

}  // namespace drover
