#pragma once

#include <sys/types.h>
#include <filesystem>
#include <string>
#include <vector>

namespace drover {

struct Npu {
  std::string name;     // Such as "Axera AX650".
  std::string where;    // Its device node.
  int index = 0;        // Its index among NPUs of the same name.
  std::string problem;  // Why this user cannot use it and how to fix that, or empty.
  // The suggested model settings. All three are empty if Drover cannot drive this NPU.
  std::string engine;
  std::string profile;
  std::string command;  // An example, as a TOML list.
  // Why there is no profile, or what else to try.
  std::string advice = "A llama.cpp build for it, named in `llama_dir`, shows it as a GPU.";
};

// The user and groups whose access to the device nodes is checked.
struct Account {
  static Account Current();

  uid_t user = 0;
  std::vector<gid_t> groups;
};

// Reads /sys and /dev under `root`. Opens no device.
std::vector<Npu> FindNpus(const std::filesystem::path& root = "/",
                          const Account& account = Account::Current());

}  // namespace drover
