#include "config/placement.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "config/engines.h"
#include "config/profile.h"
#include "config/reference.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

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

absl::Status PlaceModel(ModelSettings& model, std::vector<DeviceSettings>& devices) {
  const auto is_fallback = [&](const std::string& name) {
    return std::ranges::any_of(
        model.fallback, [&](const std::string& one) { return absl::EqualsIgnoreCase(one, name); });
  };
  const bool everywhere = model.devices.empty();
  for (const DeviceSettings& device : devices) {
    if (everywhere && device.engine == model.engine && !is_fallback(device.name))
      model.devices.push_back(device.name);
  }
  if (model.devices.empty()) {
    return Failure(Reason::kInvalidArgument, "model ", Quoted(model.name),
                   " needs a [[device]] with engine = \"", model.engine, "\"",
                   model.fallback.empty() ? "" : " that is not its fallback");
  }
  std::set<std::string> seen;
  for (std::vector<std::string>* list : {&model.devices, &model.fallback}) {
    for (std::string& wanted : *list) {
      const auto found = std::ranges::find_if(devices, [&](const DeviceSettings& device) {
        return absl::EqualsIgnoreCase(device.name, wanted);
      });
      if (found == devices.end()) {
        return Failure(
            Reason::kInvalidArgument, "model ", Quoted(model.name), " is placed on ",
            Quoted(wanted), ", but the devices are ",
            absl::StrJoin(devices, ", ", [](std::string* out, const DeviceSettings& device) {
              *out += device.name;
            }));
      }
      wanted = found->name;
      if (!seen.insert(wanted).second)
        return Failure(Reason::kInvalidArgument, "model ", Quoted(model.name), " lists device ",
                       Quoted(wanted), " twice");
      if (found->engine != model.engine) {
        return Failure(Reason::kInvalidArgument, "model ", Quoted(model.name),
                       " needs the engine \"", model.engine, "\", but device ", Quoted(wanted),
                       " has \"", found->engine, "\"");
      }
      if (!TraitsOf(model.engine).runs_profiles) continue;
      // One `quit_timeout` each for the quit command, SIGTERM, and the helpers' SIGTERM.
      found->stop_grace =
          std::max(found->stop_grace, absl::Milliseconds(3 * model.profile.quit_timeout() + 1000));
      found->trace |= model.profile.trace();
    }
  }
  model.devices.insert(model.devices.end(), model.fallback.begin(), model.fallback.end());
  return absl::OkStatus();
}

void AddDefaultDevices(Settings& settings) {
  for (const EngineTraits& engine : kEngines) {
    if (settings.models.empty()
            ? engine.name == settings.stored_models.engine
            : std::ranges::count(settings.models, engine.name, &ModelSettings::engine) > 0)
      settings.devices.push_back(
          {.name = std::string(engine.default_device), .engine = std::string(engine.name)});
  }
  const auto names_devices = [](const ModelSettings& model) {
    return !model.devices.empty() || !model.fallback.empty();
  };
  settings.best_device = !settings.devices.empty() &&
                         TraitsOf(settings.devices[0].engine).uses_llama_cpp &&
                         std::ranges::none_of(settings.models, names_devices) &&
                         !names_devices(settings.stored_models);
}

// The store is served only if a device can run its models, so a box with nothing but vendors'
// programs gets no further worker.
absl::Status PlaceStoredModels(Settings& settings) {
  ModelSettings& stored = settings.stored_models;
  if (!settings.serve_store) stored.devices.clear();
  if (!settings.serve_store ||
      (stored.devices.empty() &&
       std::ranges::count(settings.devices, stored.engine, &DeviceSettings::engine) == 0))
    return absl::OkStatus();
  stored.name = "[stored_models]";  // For error messages.
  return PlaceModel(stored, settings.devices);
}

absl::Status CompleteModels(Settings& settings) {
  RETURN_IF_ERROR(PlaceStoredModels(settings));
  std::set<std::string> used(settings.stored_models.devices.begin(),
                             settings.stored_models.devices.end());
  if (settings.models.empty() && used.empty()) {
    return Failure(Reason::kInvalidArgument,
                   "there is no model to serve, and the store is not served; pass --model "
                   "PATH_OR_REF, or add a [[model]] to the config file");
  }
  std::set<std::string> taken;
  for (ModelSettings& model : settings.models) {
    if (!TraitsOf(model.engine).runs_profiles) {
      ASSIGN_OR_RETURN(const ModelReference reference, ParseReference(model.source));
      if (model.name.empty()) model.name = reference.DefaultName();
    } else {
      RETURN_IF_ERROR(CompleteProfile(model));
    }
    RETURN_IF_ERROR(ClaimName("model", model.name, taken));
    for (const std::string& alias : model.aliases)
      RETURN_IF_ERROR(ClaimName("model", alias, taken));
    RETURN_IF_ERROR(PlaceModel(model, settings.devices));
    RETURN_IF_ERROR(CheckStrings(model));
    used.insert(model.devices.begin(), model.devices.end());
  }
  for (const DeviceSettings& device : settings.devices) {
    if (!used.contains(device.name)) {
      return Failure(Reason::kInvalidArgument, "no model is placed on device ", Quoted(device.name),
                     "; add it to a model's `devices`, or remove it");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CompleteDevicesAndModels(Settings& settings) {
  if (settings.devices.empty()) AddDefaultDevices(settings);
  std::set<std::string> taken;
  for (DeviceSettings& device : settings.devices) {
    RETURN_IF_ERROR(ClaimName("device", device.name, taken));
    if (device.backend.empty()) device.backend = TraitsOf(device.engine).default_backend;
  }
  return CompleteModels(settings);
}

}  // namespace drover
