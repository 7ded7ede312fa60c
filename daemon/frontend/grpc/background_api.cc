#include "daemon/frontend/grpc/background_api.h"

#include "daemon/frontend/grpc/reactors.h"
#include "daemon/frontend/grpc/requests.h"
#include "daemon/service/reply_parts.h"
#include "drover/v1/background.grpc.pb.h"
#include "lib/errors/failure.h"

namespace drover {
namespace {

constexpr size_t kWatchBuffer = size_t{256} << 10;

class BackgroundApi final : public v1::BackgroundService::CallbackService {
 public:
  BackgroundApi(Background& background, const ApiKeyAuth& auth)
      : background_(background), auth_(auth) {}

  grpc::ServerUnaryReactor* SubmitJob(grpc::CallbackServerContext* context,
                                      const v1::SubmitJobRequest* request,
                                      v1::SubmitJobResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return AnswerWith(context, response->mutable_job(), [&](const Done<v1::Job>& done) {
      if (!request->has_chat() && !request->has_complete())
        return done(Failure(Reason::kInvalidArgument, "give either `chat` or `complete`"));
      const auto translate = [&](const auto& inner) {
        return ToInternal(inner, RequestHeadOf(inner, Background::NewId("job_"), KeyOf(context)));
      };
      GenerateRequest internal =
          request->has_chat() ? translate(request->chat()) : translate(request->complete());
      int32_t& priority = internal.head.claim.priority;
      if (request->has_priority() || priority == 0)
        priority = request->has_priority() ? request->priority() : kBackgroundPriority;
      background_.Submit(std::move(internal), "", done);
    });
  }

  grpc::ServerUnaryReactor* GetJob(grpc::CallbackServerContext* context,
                                   const v1::GetJobRequest* request,
                                   v1::GetJobResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Answer<JobView>(
        context,
        [&](UnaryReactor& /*call*/, const auto& done) {
          background_.Get(KeyOf(context), request->id(), done);
        },
        [response](const std::string& /*id*/, const JobView& view) {
          *response->mutable_job() = view.job;
          response->mutable_reply()->set_request_id(view.job.id());
          for (const v1::StreamChatResponse& part : view.parts)
            AddPart(part, *response->mutable_reply());
        });
  }

  grpc::ServerWriteReactor<v1::WatchJobResponse>* WatchJob(
      grpc::CallbackServerContext* context, const v1::WatchJobRequest* request) override {
    if (auto* refusal = Refusal<v1::WatchJobResponse>(auth_, context, kInference)) return refusal;
    const auto call = StreamReactor<v1::WatchJobResponse>::Open(context, kWatchBuffer);
    JobWatcher watcher{.keeps_up = [call] { return call->KeepsUp(); }};
    watcher.on_part = [call](const v1::Job& job, uint64_t sequence, v1::StreamChatResponse part) {
      part.set_request_id(job.id());
      part.clear_continuation();
      v1::WatchJobResponse response;
      response.set_sequence(sequence);
      *response.mutable_part() = std::move(part);
      call->Send(std::move(response));
    };
    watcher.on_end = [call](const absl::StatusOr<v1::Job>& job) {
      if (job.ok()) {
        v1::WatchJobResponse response;
        response.set_sequence(job->parts());
        *response.mutable_job() = *job;
        call->Send(std::move(response));
      }
      call->End(job.status());
    };
    call->SetCancelHandle(background_.Watch(KeyOf(context), request->id(), request->from_sequence(),
                                            std::move(watcher)));
    return call.get();
  }

  grpc::ServerUnaryReactor* CancelJob(grpc::CallbackServerContext* context,
                                      const v1::CancelJobRequest* request,
                                      v1::CancelJobResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Answer<JobView>(
        context,
        [&](UnaryReactor& /*call*/, const auto& done) {
          background_.Cancel(KeyOf(context), request->id(), done);
        },
        [response](const std::string& /*id*/, const JobView& view) {
          *response->mutable_job() = view.job;
        });
  }

  grpc::ServerUnaryReactor* DeleteJob(grpc::CallbackServerContext* context,
                                      const v1::DeleteJobRequest* request,
                                      v1::DeleteJobResponse* /*response*/) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    const auto call = UnaryReactor::Open(context);
    background_.Delete(KeyOf(context), request->id(),
                       [call](const absl::Status& status) { call->End(status); });
    return call.get();
  }

  grpc::ServerUnaryReactor* ListJobs(grpc::CallbackServerContext* context,
                                     const v1::ListJobsRequest* request,
                                     v1::ListJobsResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return AnswerWith(context, response,
                      [&](const auto& done) { background_.List(KeyOf(context), *request, done); });
  }

 private:
  std::string KeyOf(const grpc::CallbackServerContext* context) const {
    return auth_.IdOf(AuthorizationOf(context));
  }

  Background& background_;
  const ApiKeyAuth& auth_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeBackgroundApi(Background& background, const ApiKeyAuth& auth) {
  return std::make_unique<BackgroundApi>(background, auth);
}

}  // namespace drover
