#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

class Startup : public Served {
 protected:
  // "CODE: LOG" of a daemon that must give up.
  std::string Refusal(const std::string& model, const std::string& address = "127.0.0.1:0") {
    Program program(
        {kDroverd, "--store", dir / "store", "--model", model, "--grpc", address, "--http", "off"});
    const int code = program.Wait().code;
    return absl::StrCat(code, ": ", program.err());
  }

  static auto Exits(int code, const std::string& cause) {
    return testing::AllOf(testing::StartsWith(absl::StrCat(code, ": ")), HasSubstr(cause));
  }
};

TEST_F(Startup, ABadModelIsNamedWithItsCause) {
  const std::string whole = ReadFile(Babbler().Write(dir / "m.gguf"));
  EXPECT_THAT(Refusal(dir / "nope.gguf"), Exits(66, "nope.gguf does not exist"));
  EXPECT_THAT(Refusal(dir.Write("a.gguf", "<!DOCTYPE html>")),
              Exits(66, "a.gguf is not a GGUF file: it starts with \"<!DOCTYPE"));
  EXPECT_THAT(Refusal(dir.Write("b.gguf", whole.substr(0, 100'000))),
              Exits(66, "b.gguf is truncated: it has 100000 of"));
  EXPECT_THAT(Refusal(dir.Write("c.gguf", whole.substr(0, 900))),
              Exits(66, "c.gguf is truncated or damaged"));
  EXPECT_THAT(Refusal(TestModel{.architecture = "abacus"}.Write(dir / "d.gguf")),
              Exits(66, "unknown model architecture: 'abacus'"));
  // As left by a download that reserved its space and then stopped.
  EXPECT_THAT(Refusal(dir.Write("zeros.gguf", whole.substr(0, 24) + std::string(100'000, '\0'))),
              Exits(66, "damaged"));
  EXPECT_THAT(Refusal(dir.path()), Exits(66, "name the GGUF file itself"));
  EXPECT_THAT(Refusal("hf:no-owner"), Exits(78, "must be hf:OWNER/REPO"));
}

TEST_F(Startup, APortInUseIsNotShared) {
  Serve(Babbler());
  EXPECT_THAT(Refusal(dir / "m.gguf", daemon().address()),
              Exits(69, "cannot listen on " + daemon().address() + ": it is in use"));
  Program second({kDroverd, "--store", dir / "store", "--model", dir / "m.gguf", "--grpc",
                  "127.0.0.1:0", "--http", daemon().http_address()});
  EXPECT_EQ(second.Wait().code, 69);
  EXPECT_THAT(second.err(), HasSubstr("name another address with --http"));
}

TEST_F(Startup, AUnixSocketIsTakenOverOnlyFromADeadDaemon) {
  const std::string model = Says({"here"}).Write(dir / "m.gguf");
  const std::string address = "unix:" + dir / "d.sock";
  for (int life = 0; life < 2; ++life) {
    Program program(
        {kDroverd, "--store", dir / "store", "--model", model, "--grpc", address, "--http", "off"});
    WaitUntil("it serves", [&] {
      return absl::StrContains(program.out(), "drover --server " + address + " chat");
    });
    EXPECT_THAT(Refusal(model, address), Exits(69, "it is in use"));
    EXPECT_EQ(Stream(Client(address), Ask("hi")).text, "here");
  }
  EXPECT_THAT(Refusal(model, "unix:" + model), Exits(69, "a file that is not a socket is there"));
}

}  // namespace
}  // namespace drover::test
