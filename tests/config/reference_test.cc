#include "config/reference.h"

#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace drover::test {
namespace {

TEST(HubReference, IsReadInEveryFormThatPeoplePaste) {
  for (const auto& [typed, meant] : {
           std::pair("acme/tiny", "hf:acme/tiny"),
           {"HF:acme/tiny:ud-q4_k_xl", "hf:acme/tiny:UD-Q4_K_XL"},
           {"hf.co/acme/tiny:latest", "hf:acme/tiny"},
           {"hf.co/acme/tiny:tiny-q8_0.gguf", "hf:acme/tiny:TINY-Q8_0"},
           {"acme/tiny@refs/pr/3:q8_0", "hf:acme/tiny@refs/pr/3:Q8_0"},
           {"acme/tiny:q8_0@v1", "hf:acme/tiny@v1:Q8_0"},
           {"acme/tiny@main", "hf:acme/tiny"},
           {"https://huggingface.co/acme/tiny/", "hf:acme/tiny"},
           {"https://huggingface.co/acme/tiny?library=x#files", "hf:acme/tiny"},
           {"huggingface.co/acme/tiny/tree/refs%2Fpr%2F3", "hf:acme/tiny@refs/pr/3"},
           {"https://huggingface.co/acme/tiny/blob/main/config.json", "hf:acme/tiny"},
           {"https://huggingface.co/acme/Tiny-GGUF/resolve/main/Tiny-UD-Q4_K_XL.gguf?download=true",
            "hf:acme/Tiny-GGUF:UD-Q4_K_XL"},
           {"hf.co/acme/tiny/blob/main/v2/x-v2-Q8_0.gguf", "hf:acme/tiny:V2-X-V2-Q8_0"},
           {"hf.co/acme/tiny/blob/main/4%20bit/w.gguf", "hf:acme/tiny:4-BIT-W"},
           {"https://hf.co/acme/tiny/blob/abc/Q8_0/other-q8_0-00002-of-00003.gguf",
            "hf:acme/tiny@abc:OTHER-Q8_0"},
       }) {
    EXPECT_EQ(Must(ParseHubReference(typed)).ToString(), meant) << typed;
  }
}

TEST(HubReference, CannotNameAnotherHostOrPath) {
  for (const char* typed :
       {"", "tiny", "hf:../x", "hf:a/b/c", "hf:a/b:", "hf:a/b@", "hf:a/b@../x", "hf:a/b:c:d",
        "hf:a/b:../c", "/a/b", "https://example.org/a/b", "https://hf.co/datasets/a/b",
        "hf.co/a/b/tree/%2E%2E", "hf.co/a/b/blob/main/%2E%2E%2Fx.gguf"}) {
    EXPECT_FALSE(ParseHubReference(typed).ok()) << typed;
  }
}

TEST(HubReference, OwnerAndRepoAloneAreAPathIfThatFolderExists) {
  const TempDir dir;
  dir.Write("models/readme", "");
  EXPECT_EQ(WithHubPrefix("acme/tiny:Q8_0", dir.path()), "hf:acme/tiny:Q8_0");
  for (const char* path : {"models/missing", "other/m.gguf", "./a", "/a/b", "~/a", "a/b/c"})
    EXPECT_EQ(WithHubPrefix(path, dir.path()), path);
}

}  // namespace
}  // namespace drover::test
