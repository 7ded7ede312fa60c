#include "daemon/app/devices.h"

#include "daemon/app/reloader.h"
#include "drover/wire/v1/one_off.pb.h"
#include "lib/hardware/runtime.h"
#include "proto/frames.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace drover::test {
namespace {

// The worker is a script that lists the devices it has been given, and fails if it has none.
class BestDevice : public testing::Test {
 protected:
  enum Probe { kFails, kCpu, kBoth };

  BestDevice() { std::filesystem::permissions(worker, std::filesystem::perms::owner_all); }

  void SetProbe(Probe probe) {
    wire::OneOffReport report;
    const auto add = [&](const char* name, const char* kind) {
      wire::Backend& backend = *report.mutable_backends()->add_backends();
      backend.set_name(name);
      backend.set_kind(kind);
    };
    add("CPU", "cpu");
    if (probe == kBoth) add("Vulkan0", "gpu");
    std::string frame;
    AppendFrame(report, frame);
    dir.Write("worker.backends", frame);
    if (probe == kFails) std::filesystem::remove(dir / "worker.backends");
  }

  Settings Unconfigured() {
    Settings settings;
    settings.store = dir / "store";
    settings.best_device = true;
    settings.devices.push_back({.name = "cpu0", .backend = "CPU"});
    settings.models.emplace_back().devices = {"cpu0"};
    return settings;
  }

  // Where the model runs after a reload.
  std::string Reload(Probe probe) {
    SetProbe(probe);
    Settings settings = Unconfigured();
    chooser.Choose(settings);
    return settings.models[0].devices[0] + " " + settings.devices[0].backend;
  }

  TempDir dir;
  std::string worker = dir.Write("worker", "#!/bin/sh\ncat \"$0.backends\" >&3\n");
  DeviceChooser chooser{worker};
};

TEST_F(BestDevice, AGpuIsChosenAgainOnlyWhenTheRuntimeChanges) {
  const std::string home = "store/runtime/llama-b9222/";
  EXPECT_EQ(Reload(kCpu), "cpu0 CPU");
  dir.Write(home + "libggml-vulkan.so", "");
  dir.Write(absl::StrCat(home, kRuntimeStamp), "first");
  EXPECT_EQ(Reload(kBoth), "gpu0 Vulkan0");
  EXPECT_EQ(Reload(kCpu), "gpu0 Vulkan0") << "a driver's passing fault moves nothing";
  dir.Write(absl::StrCat(home, kRuntimeStamp), "second");
  EXPECT_EQ(Reload(kCpu), "cpu0 CPU");
  std::filesystem::remove_all(dir / home);
  EXPECT_EQ(Reload(kBoth), "gpu0 Vulkan0");
}

TEST_F(BestDevice, AProbeThatFailedOrFoundNoGpuIsNotRemembered) {
  EXPECT_EQ(Reload(kFails), "cpu0 CPU");
  EXPECT_EQ(Reload(kCpu), "cpu0 CPU");
  EXPECT_EQ(Reload(kBoth), "gpu0 Vulkan0");
  EXPECT_EQ(chooser.RetryAfter(), absl::InfiniteDuration());
}

TEST_F(BestDevice, OnlyAProbeThatFailsIsRepeatedWithoutEnd) {
  for (const int seconds : {5, 15, 45, 135}) {
    Reload(kCpu);
    EXPECT_EQ(chooser.RetryAfter(), absl::Seconds(seconds));
  }
  Reload(kCpu);
  EXPECT_EQ(chooser.RetryAfter(), absl::InfiniteDuration());
  for (const int seconds : {405, 1215}) {
    Reload(kFails);
    EXPECT_EQ(chooser.RetryAfter(), absl::Seconds(seconds));
  }
}

TEST_F(BestDevice, OnlyARepeatedProbeGivesWayToAReload) {
  const auto choose = [&] {
    Settings settings = Unconfigured();
    chooser.Choose(settings, nullptr, /*postponed=*/[] { return true; });
    return chooser.RetryAfter();
  };
  EXPECT_EQ(choose(), absl::Seconds(5)) << "the first probe runs to its end, and fails";
  dir.Write("worker", "#!/bin/sh\nexec sleep 600\n");
  EXPECT_EQ(choose(), absl::ZeroDuration());
}

TEST_F(BestDevice, AGpuThatComesUpLateIsUsedWithoutAReload) {
  std::atomic<bool> moved = false;
  Reloader reloader({Unconfigured()}, worker);
  EXPECT_EQ(reloader.Initial().settings.devices[0].name, "cpu0");
  SetProbe(kBoth);
  reloader.Start({.move_models = [&](const Settings& settings) {
    moved = settings.models[0].devices[0] == "gpu0";
  }});
  WaitUntil("the model is on the GPU", [&] { return moved.load(); });
}

}  // namespace
}  // namespace drover::test
