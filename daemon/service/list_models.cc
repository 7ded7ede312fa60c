#include "daemon/service/inference.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

v1::Model ModelOf(const ModelStatus& status, FormatCache& formats) {
  v1::Model model;
  model.set_name(status.settings->name);
  model.set_source(ToValidUtf8(status.settings->source));
  model.set_state(status.state);
  model.set_error(status.problem.message());
  model.mutable_devices()->Assign(status.settings->devices.begin(), status.settings->devices.end());
  model.set_configured(status.configured);
  model.mutable_aliases()->Assign(status.settings->aliases.begin(), status.settings->aliases.end());
  if (!status.description) return model;
  const wire::ModelDescription& description = *status.description;
  model.set_context_size(status.context);
  model.set_vocabulary_size(description.vocabulary_size());
  model.set_exact(status.exact);
  model.set_architecture(description.architecture());
  if (description.output() == wire::OUTPUT_EMBEDDING) model.set_dimensions(description.width());
  *model.mutable_labels() = description.labels();
  const std::shared_ptr<const ChatFormat> format = formats.Get(status.settings, status.description);
  const Capabilities capabilities(*status.settings, description, format.get());
  for (const v1::Capability capability : capabilities.List()) model.add_capabilities(capability);
  if (capabilities.Can(Work::kChat))
    *model.mutable_reply_format() = format->ForTools().reply_format();
  return model;
}

}  // namespace

void DescribeModels(const ServiceContext& service, Done<std::vector<DescribedModel>> done) {
  service.loop.Post([service, done = std::move(done)] {
    service.tasks.Post([service, done, models = service.pool.Models()] {
      std::vector<DescribedModel> list;
      list.reserve(models.size());
      for (const ModelStatus& status : models)
        list.push_back({ModelOf(status, service.formats), status});
      done(std::move(list));
    });
  });
}

void DescribeModel(const ServiceContext& service, std::string name, Done<DescribedModel> done) {
  service.loop.Post([service, name = std::move(name), done = std::move(done)] {
    service.tasks.Post([service, name, done, models = service.pool.Models()] {
      for (const ModelStatus& status : models) {
        if (status.settings->name == name)
          return done(DescribedModel{ModelOf(status, service.formats), status});
      }
      done(JustRemoved(name));
    });
  });
}

void ListModels(const ServiceContext& service, Done<v1::ListModelsResponse> done) {
  DescribeModels(service,
                 [done = std::move(done)](const absl::StatusOr<std::vector<DescribedModel>>& list) {
                   if (!list.ok()) return done(list.status());
                   v1::ListModelsResponse response;
                   for (const DescribedModel& one : *list) *response.add_models() = one.model;
                   done(std::move(response));
                 });
}

}  // namespace drover
