#include "daemon/service/resolve_model.h"

#include "absl/strings/str_join.h"
#include "config/reference.h"
#include "lib/text/display.h"

namespace drover {
namespace {

using Entries = std::vector<const ModelDirectory::Entry*>;

std::string NamesOf(const Entries& entries) {
  constexpr size_t kMaxShown = 20;
  const std::string names = absl::StrJoin(
      std::span(entries).first(std::min(entries.size(), kMaxShown)), ", ",
      [](std::string* out, const ModelDirectory::Entry* entry) { *out += entry->settings->name; });
  return entries.size() > kMaxShown
             ? absl::StrCat(names, " and ", entries.size() - kMaxShown, " more")
             : names;
}

absl::Status NotFound(const ModelDirectory& directory, std::string_view wanted,
                      const Entries& all) {
  const absl::StatusOr<ModelReference> reference = ParseHubReference(wanted);
  const std::string what =
      wanted.empty() ? "there is no model" : "there is no model named " + Quoted(wanted);
  const std::string others = all.empty() ? "" : "; the models are " + NamesOf(all);
  if (!directory.FindStored(wanted).empty()) {
    return Failure(Reason::kModelNotFound, what,
                   ": the store has it, but the daemon is not set to serve the store", others);
  }
  if (!reference.ok() && !all.empty()) return Failure(Reason::kModelNotFound, what, others);
  return Failure(Reason::kModelNotFound, what, "; download ", reference.ok() ? "it" : "one",
                 " with `drover pull ", reference.ok() ? reference->ToString() : "hf:OWNER/REPO",
                 "`", others);
}

// A model whose file has not been read yet is assumed to be able to do the work.
bool MayDo(const ModelDirectory::Entry& entry, Work work, FormatCache& formats) {
  if (!entry.description) return entry.settings->configured || !entry.unusable;
  return Capabilities(*entry.settings, *entry.description,
                      formats.Get(entry.settings, entry.description).get())
      .Can(work);
}

absl::StatusOr<std::string> OnlyAble(const Entries& all, Work work, FormatCache& formats) {
  Entries able;
  for (const bool configured : {true, false}) {
    for (const ModelDirectory::Entry* entry : all) {
      if (entry->settings->configured == configured && MayDo(*entry, work, formats))
        able.push_back(entry);
    }
    if (!able.empty()) break;
  }
  if (able.size() == 1) return able[0]->settings->name;
  // Leave the refusal to the only configured model, whose error says what it can do.
  if (able.empty() && all[0]->settings->configured && !all[1]->settings->configured)
    return all[0]->settings->name;
  return Failure(Reason::kInvalidArgument,
                 able.empty() ? "none of the models can serve this request; they are "
                              : "the request must name a model: one of ",
                 NamesOf(able.empty() ? all : able));
}

}  // namespace

absl::StatusOr<std::string> ResolveModel(const ServiceContext& service, std::string_view wanted,
                                         Work work) {
  const std::shared_ptr<const ModelDirectory> directory = service.pool.models().Directory();
  if (const ModelDirectory::Entry* entry = wanted.empty() ? nullptr : directory->Find(wanted))
    return entry->settings->name;
  Entries all;
  for (const ModelDirectory::Entry& entry : directory->served) all.push_back(&entry);
  if (!wanted.empty() || all.empty()) return WithParam(NotFound(*directory, wanted, all), "model");
  if (all.size() == 1) return all[0]->settings->name;
  return WithParam(OnlyAble(all, work, service.formats), "model");
}

}  // namespace drover
