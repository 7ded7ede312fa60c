#pragma once

#include <sys/types.h>
#include <filesystem>
#include <string>
#include <vector>

namespace drover {

struct Npu {
  std::string name;     // Such as "Axera AX650".
  std::string where;    // Its device node.
  int index = 0;        // Among those of its kind.
  std::string problem;  // Why this user cannot use it, with the fix; or empty.
  // How it is driven; these are empty if Drover knows of no way.
  std::string engine;
  std::string profile;
  std::string command;  // An example, as a TOML list.
};

// Whose permissions are checked.
struct Account {
  static Account Current();

  uid_t user = 0;
  std::vector<gid_t> groups;
};

// Reads /sys and /dev under `root`. Opens no device.
std::vector<Npu> FindNpus(const std::filesystem::path& root = "/",
                          const Account& account = Account::Current());

}  // namespace drover
