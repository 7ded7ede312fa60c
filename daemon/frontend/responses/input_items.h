#pragma once

#include <set>
#include "daemon/frontend/http/route_context.h"
#include "daemon/frontend/responses/response_store.h"

namespace drover {

// Reads the items of a conversation into a request's messages, and into the response that may be
// stored. The constructor's arguments must outlive this object.
class InputReader {
 public:
  InputReader(const RouteContext& call, const ResponseFinder& find, GenerateRequest& request,
              StoredResponse& response)
      : call_(call), find_(find), request_(request), response_(response) {}

  void AddStored(const StoredItem& item);
  // `input` is a string or a list of items.
  void AddInput(const BodyField& input);

 private:
  void AddItem(const BodyField& item);
  void AddReference(const BodyField& id);
  void Translate(const BodyField& item);
  void Keep(OrderedJson item);
  void Keep(StoredItem item);
  bool HasRoom(const BodyField& field) const;

  const RouteContext& call_;
  const ResponseFinder& find_;
  GenerateRequest& request_;
  StoredResponse& response_;
  uint64_t bytes_ = 0;
};

// The ids of the responses whose items `input` refers to.
std::set<std::string> ReferencedResponses(const OrderedJson& input);

// The start of the id of an item of that type, such as "msg".
std::string_view ItemIdPrefix(std::string_view type);
// A part of an assistant's message.
OrderedJson OutputText(std::string_view text, OrderedJson logprobs = OrderedJson::array());

}  // namespace drover
