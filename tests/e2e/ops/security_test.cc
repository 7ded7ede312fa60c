#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include "lib/process/proc.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

constexpr const char* kKeys =
    "\xEF\xBB\xBF# Ours.\r\ninference user-0123456789abcdef\r\nMonitor\twatch-0123456789abcdef  # "
    "Prometheus\r\nadmin root-0123456789abcdef\r\n";

class Security : public Served {
 protected:
  void Start(const std::string& config) {
    dir.Write("keys", kKeys);
    Launch(
        "keys_file = 'keys'\n" + config + DeviceConfig() +
        ModelConfig(TestModel{.script = {{"", "Hi"}, {"Hi", "\nmore"}, {"\nmore", "\nmore"}}}.Write(
            dir / "m.gguf")));
  }

  void MakeCertificate(const std::string& name) {
    Program openssl({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                     "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", "/CN=" + name,
                     "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", dir / (name + ".key"),
                     "-out", dir / (name + ".pem")});
    ASSERT_TRUE(openssl.Wait().ok()) << openssl.err();
  }

  // Of an empty message, which every method can parse.
  grpc::StatusCode CodeOf(const std::string& method, const std::string& key) {
    grpc::ClientContext context;
    if (!key.empty()) context.AddMetadata("authorization", "Bearer " + key);
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(30));
    grpc::ByteBuffer response;
    const grpc::Slice nothing;
    const grpc::ByteBuffer request(&nothing, 1);
    std::promise<grpc::StatusCode> code;
    grpc::GenericStub stub(
        grpc::CreateChannel(daemon().address(), grpc::InsecureChannelCredentials()));
    stub.UnaryCall(&context, method, {}, &request, &response,
                   [&](const grpc::Status& status) { code.set_value(status.error_code()); });
    return code.get_future().get();
  }
};

TEST_F(Security, EveryCallNeedsAKeyOfItsRole) {
  Start("");
  int methods = 0;
  for (const auto* file :
       {v1::ChatRequest::descriptor()->file(), v1::Worker::descriptor()->file()}) {
    const auto* service = file->service(0);
    for (int i = 0; i < service->method_count(); ++i, ++methods) {
      const std::string name(service->method(i)->name());
      const std::string method = absl::StrCat("/", service->full_name(), "/", name);
      SCOPED_TRACE(method);
      EXPECT_EQ(CodeOf(method, ""), grpc::UNAUTHENTICATED);
      EXPECT_EQ(CodeOf(method, "root-0123456789abcde"), grpc::UNAUTHENTICATED);
      EXPECT_EQ(CodeOf(method, "user-0123456789abcdef") == grpc::PERMISSION_DENIED,
                service->name() == "AdminService");
      if (name == "WatchEvents") continue;  // It would not end.
      EXPECT_EQ(CodeOf(method, "watch-0123456789abcdef") != grpc::PERMISSION_DENIED,
                name.starts_with("List") || name == "ShowModel");
      EXPECT_THAT(CodeOf(method, "root-0123456789abcdef"),
                  testing::Not(testing::AnyOf(grpc::UNAUTHENTICATED, grpc::PERMISSION_DENIED)));
    }
  }
  EXPECT_GT(methods, 20);

  const auto status = [&](const char* path, const char* who) {
    return Http()
        .Get(path, absl::StrCat("Host: box.example\r\nAuthorization: bearer ", who,
                                "-0123456789abcdef\r\n"))
        .status;
  };
  EXPECT_THAT((std::vector{status("/metrics", "user"), status("/metrics", "watch"),
                           status("/admin/workers", "nobody"), status("/v1/models", "watch"),
                           status("/livez", "nobody")}),
              testing::ElementsAre(403, 200, 401, 200, 200));
  EXPECT_EQ(Http().Post("/v1/chat/completions", ChatBody("hi")).json()["error"]["code"],
            "invalid_api_key");
  EXPECT_EQ(Http()
                .Post("/v1/chat/completions", ChatBody("hi"),
                      "Authorization: Bearer watch-0123456789abcdef\r\n")
                .status,
            403);
  EXPECT_THAT(daemon().program().err(), testing::Not(HasSubstr("0123456789abcde")));
}

TEST_F(Security, KeysAreReloadedAndABadFileQuotesNone) {
  Start("");
  const Client root(daemon().address(), {.api_key = "root-0123456789abcdef"});
  for (const char* bad : {"", "secret-0123456789abcdef", "admin secret",
                          "secret-0123456789abcdef admin", "admin \"secret-0123456789abcdef\""}) {
    dir.Write("keys", bad);
    const absl::Status status = root.Reload().status();
    EXPECT_EQ(ReasonName(status), "BAD_SETTINGS");
    EXPECT_THAT(ErrorOf(status), testing::Not(HasSubstr("secret")));
  }
  dir.Write("keys", "inference,monitor next-0123456789abcdef");
  Must(root.Reload());
  EXPECT_EQ(ReasonName(root.ListWorkers()), "INVALID_API_KEY");
  Must(Client(daemon().address(), {.api_key = "next-0123456789abcdef"}).ListWorkers());
}

TEST_F(Security, ACredentialIsTakenAndAWorkerInheritsNoKeyAndNoListener) {
  dir.Write("credentials/drover.keys", kKeys);
  const Daemon served(dir, DeviceConfig() + ModelConfig(Babbler().Write(dir / "m.gguf")),
                      {"CREDENTIALS_DIRECTORY=" + dir / "credentials", "HF_TOKEN=hf_secret"});
  HttpClient open(served.http_address());
  EXPECT_EQ(open.Get("/metrics").status, 401);
  const Client root(served.address(), {.api_key = "root-0123456789abcdef"});
  Must(Stream(root, Ask("hi")).status);
  const std::string worker = absl::StrCat("/proc/", Must(root.ListWorkers()).workers(0).pid());
  EXPECT_THAT(ReadSmallFile(worker + "/environ"),
              testing::Not(testing::AnyOf(HasSubstr("CREDENTIALS"), HasSubstr("hf_secret"))));
  std::vector<std::string> sockets;
  for (const auto& entry : std::filesystem::directory_iterator(worker + "/fd")) {
    if (std::filesystem::read_symlink(entry).string().starts_with("socket:"))
      sockets.push_back(entry.path().filename());
  }
  EXPECT_THAT(sockets, testing::ElementsAre("3"));
}

TEST_F(Security, TheExamplesStreamAndCancelOverTlsWithAKey) {
  MakeCertificate("server");
  Start("[tls]\ncertificate = 'server.pem'\nkey = 'server.key'\n");
  const std::vector<std::string> environment = {
      "DROVER_SERVER=" + daemon().address(), "DROVER_CA=" + dir / "server.pem",
      "DROVER_API_KEY=user-0123456789abcdef", "PYTHONPATH=" + dir.path(), "no_proxy=127.0.0.1"};
  const char* generate =
      R"("$0" -m grpc_tools.protoc -I "$1" --python_out="$2" --grpc_python_out="$2" "$1"/drover/v1/*.proto)";
  ASSERT_TRUE(
      Program({"sh", "-c", generate, TEST_PYTHON, std::string(SOURCE_DIR) + "/proto", dir.path()})
          .Wait()
          .ok());
  for (const std::vector<std::string>& argv :
       {std::vector<std::string>{BUILD_DIR "/tests/example-chat"},
        {TEST_PYTHON, SOURCE_DIR "/client/examples/python/chat.py", "hi"}}) {
    Program example(argv, environment);
    EXPECT_TRUE(example.Wait().ok()) << example.err();
    EXPECT_EQ(example.out(), "Hi\n");
  }
  EXPECT_TRUE(absl::IsUnavailable(client().ListModels().status()));
  EXPECT_EQ(Http().Get("/livez").status, 0);
}

TEST_F(Security, MutualTlsLetsInOnlyASignedClientOnBothListeners) {
  for (const char* name : {"server", "client", "stranger"}) MakeCertificate(name);
  Start("[tls]\ncertificate = 'server.pem'\nkey = 'server.key'\nclient_ca = 'client.pem'\n");
  const char* post = R"(
import http.client, ssl, sys
address, folder, who, body = sys.argv[1:]
context = ssl.create_default_context(cafile=folder + "/server.pem")
if who: context.load_cert_chain(f"{folder}/{who}.pem", f"{folder}/{who}.key")
connection = http.client.HTTPSConnection(address, context=context)
for _ in range(2):
    connection.request("POST", "/v1/chat/completions", body, {"Authorization": "Bearer user-0123456789abcdef"})
    print(connection.getresponse().read().decode()[-8:], end=""))";
  for (const std::string who : {"client", "stranger", ""}) {
    Program https({TEST_PYTHON, "-c", post, daemon().http_address(), dir.path(), who,
                   ChatBody("hi", {{"stream", true}}).dump()});
    https.Wait();
    EXPECT_EQ(https.out(), who == "client" ? "[DONE]\n\n[DONE]\n\n" : "") << https.err();
    std::vector<std::string> argv = {
        kDrover, "models",           "--server",       daemon().address(),
        "--ca",  dir / "server.pem", "--api-key-file", dir.Write("key", "user-0123456789abcdef\n")};
    if (!who.empty())
      argv.insert(argv.end(), {"--cert", dir / (who + ".pem"), "--cert-key", dir / (who + ".key")});
    EXPECT_EQ(Program(argv).Wait().code, who == "client" ? 0 : 3);
  }
  Rewrite("[tls]\ncertificate = 'server.pem'\nkey = 'client.key'\n" + ModelConfig("m.gguf"));
  Program check({kDroverd, "--check", "--config", dir / "drover.toml"});
  EXPECT_EQ(check.Wait().code, 78);
  EXPECT_THAT(check.err(), HasSubstr("client.key as the certificate's PEM key"));
}

}  // namespace

}  // namespace drover::test
