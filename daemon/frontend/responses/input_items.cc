#include "daemon/frontend/responses/input_items.h"

#include "daemon/frontend/common/messages.h"
#include "daemon/frontend/responses/response_tools.h"
#include "lib/text/display.h"

namespace drover {
namespace {

std::string TypeOf(const BodyField& item) {
  if (item["type"]) return item["type"].Text();
  return item["id"] && !item["role"] ? "item_reference" : "message";
}

void ReadReasoning(const BodyField& item, v1::Message& message) {
  item.Accept({"encrypted_content"});
  for (const BodyField& part :
       item[item["content"].json().empty() ? "summary" : "content"].Items()) {
    part.Accept({"type"});
    absl::StrAppend(message.mutable_reasoning(), message.reasoning().empty() ? "" : "\n",
                    part.Required("text").Text());
  }
  item.Accept({"summary"});
}

// Gives a message the form in which input items are listed, where its content is a list of parts.
void ListParts(OrderedJson& message) {
  OrderedJson& content = message["content"];
  if (!content.is_string()) return;
  content =
      OrderedJson::array({Field(message, "role") == "assistant"
                              ? OutputText(content.get_ref<const std::string&>())
                              : OrderedJson{{"type", "input_text"}, {"text", std::move(content)}}});
}

}  // namespace

std::set<std::string> ReferencedResponses(const OrderedJson& input) {
  std::set<std::string> ids;
  if (!input.is_array()) return ids;
  BodyRecord unused;
  for (const OrderedJson& json : input) {
    if (const BodyField item(json, "", unused); TypeOf(item) == "item_reference")
      ids.insert(ResponseOfItem(item["id"].Text()));
  }
  return ids;
}

std::string_view ItemIdPrefix(std::string_view type) {
  return type == "message"            ? "msg"
         : type == "reasoning"        ? "rs"
         : type.starts_with("custom") ? "ctc"
                                      : "fc";
}

OrderedJson OutputText(std::string_view text, OrderedJson logprobs) {
  return {{"type", "output_text"},
          {"text", text},
          {"annotations", OrderedJson::array()},
          {"logprobs", std::move(logprobs)}};
}

void InputReader::AddStored(const StoredItem& item) {
  // It was checked when it was stored.
  BodyRecord record;
  const OrderedJson json = ParseJson(item.json, "a stored item").value_or(OrderedJson::object());
  Translate({json, item.id, record});
  Keep(item);
}

void InputReader::AddInput(const BodyField& input) {
  if (input.json().is_string()) {
    MessageFor("user", request_.chat).set_content(input.Text());
    Keep(OrderedJson{{"type", "message"}, {"role", "user"}, {"content", input.json()}});
  } else if (input && !input.json().is_array()) {
    input.Expected("a string or a list of items");
  }
  for (const BodyField& item : input.json().is_array() ? input.Items() : std::vector<BodyField>()) {
    if (call_.error().ok() && HasRoom(input)) AddItem(item);
  }
  HasRoom(input);
  response_.inputs = response_.items.size();
}

// References and stored responses could otherwise make a conversation of any size.
bool InputReader::HasRoom(const BodyField& field) const {
  const uint64_t most = 2 * call_.service().settings.Get()->limits.request_size;
  if (bytes_ > most)
    field.Fail(absl::StrCat("makes a conversation of more than ", FormatBytes(most),
                            ", which is twice `request_size`"));
  return bytes_ <= most;
}

void InputReader::AddItem(const BodyField& item) {
  const std::string type = TypeOf(item);
  if (type == "item_reference") return AddReference(item.Required("id"));
  Translate(item);
  if (!call_.error().ok()) return;
  OrderedJson json = {{"type", type}};
  for (const char* key : {"id", "status", "role", "phase", "content", "summary", "call_id",
                          "namespace", "name", "arguments", "input", "output"}) {
    if (const OrderedJson& member = Field(item.json(), key); !member.is_null()) json[key] = member;
  }
  Keep(std::move(json));
}

void InputReader::AddReference(const BodyField& id) {
  const std::optional<StoredItem> item = FindStoredItem(find_, id.Text());
  if (item) return AddStored(*item);
  id.Fail(
      absl::StrCat("is ", Quoted(id.Text()), ", and no such item is stored; send the item itself"));
}

void InputReader::Translate(const BodyField& item) {
  const std::string type = TypeOf(item);
  v1::ChatRequest& chat = request_.chat;
  item.Accept({"id", "status", "phase"});
  if (type == "message") {
    const std::string role =
        item.Required("role").OneOf({"user", "assistant", "system", "developer"});
    ReadContent(item.Required("content"), MessageFor(role, chat), request_);
  } else if (type == "reasoning") {
    ReadReasoning(item, MessageFor("assistant", chat));
  } else if (type == "function_call" || type == "custom_tool_call") {
    v1::ToolCall& call = *MessageFor("assistant", chat).add_tool_calls();
    call.set_id(item.Required("call_id").Text());
    call.set_name(FunctionName(item["namespace"].Text(), item.Required("name").Text()));
    call.set_arguments(type == "function_call" ? item["arguments"].TextOrJson()
                                               : CustomArguments(item["input"].Text()));
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    v1::Message& result = MessageFor("tool", chat);
    result.set_tool_call_id(item["call_id"].Text());
    result.set_name(FunctionName(item["namespace"].Text(), item["name"].Text()));
    ReadContent(item["output"], result, request_);
  } else {
    item["type"].Expected(
        "message, reasoning, item_reference, or a function's or custom tool's call or output");
  }
}

void InputReader::Keep(OrderedJson item) {
  const auto type = item["type"].get<std::string>();
  if (!Field(item, "id").is_string()) item["id"] = response_.NextItemId(ItemIdPrefix(type));
  if (!Field(item, "status").is_string()) item["status"] = "completed";
  if (type == "message") ListParts(item);
  Keep(StoredItem{item["id"], Dump(item)});
}

void InputReader::Keep(StoredItem item) {
  bytes_ += item.json.size();
  response_.items.push_back(std::move(item));
}

}  // namespace drover
