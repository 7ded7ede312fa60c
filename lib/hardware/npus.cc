#include "lib/hardware/npus.h"

#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include <set>
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "lib/process/proc.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

// The entries whose names start with `prefix`, sorted. Empty if the folder is missing.
std::set<fs::path> EntriesOf(const fs::path& folder, std::string_view prefix) {
  std::set<fs::path> entries;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().filename().string().starts_with(prefix)) entries.insert(entry.path());
  }
  return entries;
}

// Reads a value from sysfs or the device tree, without its trailing newline or NUL.
std::string ValueOf(const fs::path& file) {
  const std::string text = ReadSmallFile(file);
  return std::string(absl::StripAsciiWhitespace(text.substr(0, text.find('\0'))));
}

class NpuFinder {
 public:
  NpuFinder(fs::path root, const Account& account) : root_(std::move(root)), account_(account) {}

  std::vector<Npu> FindAll() {
    FindAccelerators();
    FindCards();
    FindRockchip();
    if (Exists("/dev/fastrpc-cdsp")) {
      Add({"Qualcomm Hexagon", "/dev/fastrpc-cdsp", 0, "", "runner", "genie",
           R"(["/opt/qairt/bin/genie-t2t-run", "-c", "genie_config.json"])"});
    }
    return std::move(found_);
  }

 private:
  bool Exists(const std::string& node) const {
    std::error_code error;
    return fs::exists(root_ / node.substr(1), error);
  }

  std::string ProblemWith(const std::string& node) const {
    struct stat info{};
    if (stat((root_ / node.substr(1)).c_str(), &info) != 0)
      return absl::StrCat(node, " is missing: load its driver, or pass it into this container");
    const int shift = info.st_uid == account_.user                           ? 6
                      : std::ranges::count(account_.groups, info.st_gid) > 0 ? 3
                                                                             : 0;
    if (account_.user == 0 || (info.st_mode >> shift & 6) == 6) return "";
    const group* owner = getgrgid(info.st_gid);
    if ((info.st_mode & 060) != 060 || info.st_gid == 0)
      return absl::StrCat("no permission for ", node,
                          ": a udev rule must open it to a group of this user");
    return absl::StrCat("no permission for ", node, ": add this user to the group ",
                        owner != nullptr ? owner->gr_name : absl::StrCat(info.st_gid));
  }

  void Add(Npu npu) {
    npu.index = static_cast<int>(std::ranges::count(found_, npu.name, &Npu::name));
    npu.problem = ProblemWith(npu.where);
    found_.push_back(std::move(npu));
  }

  void FindAccelerators() {
    for (const fs::path& entry : EntriesOf(root_ / "sys/class/accel", "accel")) {
      std::error_code error;
      const std::string driver = fs::read_symlink(entry / "device/driver", error).filename();
      const std::string node = "/dev/accel/" + entry.filename().string();
      if (driver == "amdxdna") {
        Add({"AMD XDNA", node, 0, "", "server", "flm", R"(["flm", "serve", "llama3.2:1b"])"});
      } else {
        Add({driver == "intel_vpu" ? "Intel NPU" : "Accelerator (" + driver + ")", node});
      }
    }
  }

  // The PCI bus lists a card even when its driver is not loaded.
  void FindCards() {
    for (const fs::path& entry : EntriesOf(root_ / "sys/bus/pci/devices", "")) {
      const std::string vendor = ValueOf(entry / "vendor");
      if (vendor == "0x1f4b" && ValueOf(entry / "device") == "0x0650") {
        Add({"Axera AX650", "/dev/axcl_host", 0, "", "runner", "axera",
             R"(["/opt/axera/run_model.sh"])"});
      } else if (vendor == "0x1e60") {
        AddHailo(entry);
      }
    }
  }

  // Only the Hailo-10H runs language models.
  void AddHailo(const fs::path& card) {
    const std::string id = ValueOf(card / "device");
    Npu npu{id == "0x45c4" ? "Hailo-10H" : id == "0x2864" ? "Hailo-8" : "Hailo"};
    // Newer drivers list their node under the card. Otherwise assume that they count in bus order.
    const std::string newer =
        absl::StrCat("/dev/h1x-", std::ranges::count(found_, npu.name, &Npu::name));
    const auto is_older = [](const Npu& other) { return other.where.starts_with("/dev/hailo"); };
    npu.where = id != "0x2864" && Exists(newer)
                    ? newer
                    : absl::StrCat("/dev/hailo", std::ranges::count_if(found_, is_older));
    for (const char* folder : {"hailo_chardev", "hailo1x"}) {
      for (const fs::path& node : EntriesOf(card / folder, "h"))
        npu.where = "/dev/" + node.filename().string();
    }
    if (id == "0x45c4") {
      npu.engine = "server";
      npu.profile = "hailo-ollama";
      npu.command = R"(["hailo-ollama"])";
    } else {
      npu.advice = "hailo-ollama needs a Hailo-10H.";
    }
    Add(std::move(npu));
  }

  void FindRockchip() {
    std::string node = Exists("/dev/rknpu") ? "/dev/rknpu" : "";
    for (const fs::path& entry : EntriesOf(root_ / "sys/class/drm", "renderD")) {
      if (ValueOf(entry / "device/of_node/name") == "npu")
        node = "/dev/dri/" + entry.filename().string();
    }
    if (!node.empty())
      Add({"Rockchip NPU", node, 0, "", "runner", "rockchip",
           R"(["/opt/rkllm/llm_demo", "model.rkllm", "2048", "4096"])"});
  }

  fs::path root_;
  const Account& account_;
  std::vector<Npu> found_;
};

}  // namespace

Account Account::Current() {
  Account account{geteuid(), std::vector<gid_t>(std::max(0, getgroups(0, nullptr)))};
  account.groups.resize(
      std::max(0, getgroups(static_cast<int>(account.groups.size()), account.groups.data())));
  account.groups.push_back(getegid());
  return account;
}

std::vector<Npu> FindNpus(const fs::path& root, const Account& account) {
  return NpuFinder(root, account).FindAll();
}

}  // namespace drover
