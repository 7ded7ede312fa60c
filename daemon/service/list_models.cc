#include "daemon/service/inference.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

v1::Model DescribeModel(const ModelStatus& status, FormatCache& formats) {
  v1::Model model;
  model.set_name(status.settings->name);
  model.set_source(ToValidUtf8(status.settings->source));
  model.set_state(status.state);
  model.set_error(status.problem.message());
  model.mutable_devices()->Assign(status.settings->devices.begin(), status.settings->devices.end());
  if (!status.description) return model;
  const wire::ModelDescription& description = *status.description;
  model.set_context_size(description.context());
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

void ListModels(const ServiceContext& service, Done<v1::ListModelsResponse> done) {
  service.loop.Post([service, done = std::move(done)] {
    service.tasks.Post([service, done, models = service.pool.Models()] {
      v1::ListModelsResponse list;
      for (const ModelStatus& status : models)
        *list.add_models() = DescribeModel(status, service.formats);
      done(std::move(list));
    });
  });
}

}  // namespace drover
