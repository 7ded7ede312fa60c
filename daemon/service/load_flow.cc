// Loading and unloading a model at a client's request.
#include "daemon/service/inference.h"

namespace drover {
namespace {

class LoadFlow final : public WholeFlow<std::string> {
 public:
  LoadFlow(const ServiceContext& service, RequestHead head, Done<std::string> done)
      : WholeFlow(std::move(done), service, std::move(head), Work::kLoad) {}

 private:
  // Every engine answers an empty Tokenize call, once it has loaded the model.
  absl::StatusOr<wire::Command> Prepare() override {
    wire::Command command;
    command.mutable_tokenize();
    return command;
  }

  std::string_view TextField() const override { return "model"; }
  void OnResult(const wire::Report& /*report*/) override { Succeed(head().model); }
};

}  // namespace

CancelHandle LoadModel(const ServiceContext& service, RequestHead head, Done<std::string> done) {
  return std::make_shared<LoadFlow>(service, std::move(head), std::move(done))
      ->Start(absl::OkStatus());
}

void ReleaseModel(const ServiceContext& service, std::string name) {
  service.loop.Post([&pool = service.pool, name = std::move(name)] {
    pool.KeepAlive(name, absl::ZeroDuration());
  });
}

}  // namespace drover
