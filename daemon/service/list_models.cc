#include "daemon/service/inference.h"
#include "text/utf8.h"

namespace drover {
namespace {

v1::Model DescribeModel(const ModelStatus& status, Catalog& catalog) {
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
  model.set_architecture(description.architecture());
  model.add_capabilities(v1::CAPABILITY_GENERATE);
  const std::shared_ptr<const ChatFormat> format =
      catalog.FormatOf(model.name(), status.description);
  if (format->status().ok()) model.add_capabilities(v1::CAPABILITY_CHAT);
  model.add_capabilities(v1::CAPABILITY_TOKEN_IDS);
  if (description.can_resume()) model.add_capabilities(v1::CAPABILITY_RESUME);
  model.add_capabilities(v1::CAPABILITY_GRAMMAR);
  if (format->tool_format() != ToolFormat::kNone) model.add_capabilities(v1::CAPABILITY_TOOLS);
  if (!format->reasoning().close.empty()) model.add_capabilities(v1::CAPABILITY_REASONING);
  return model;
}

}  // namespace

void ListModels(const Runtime& runtime, Done<v1::ListModelsResponse> done) {
  runtime.loop.Post([runtime, done = std::move(done)] {
    runtime.tasks.Post([runtime, done, models = runtime.pool.Models()] {
      v1::ListModelsResponse list;
      for (const ModelStatus& status : models)
        *list.add_models() = DescribeModel(status, runtime.catalog);
      done(std::move(list));
    });
  });
}

}  // namespace drover
