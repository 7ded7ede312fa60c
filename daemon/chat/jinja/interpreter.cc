#include "daemon/chat/jinja/interpreter.h"

#include <deque>
#include <map>
#include <optional>
#include <span>

#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/builtins.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/operators.h"
#include "daemon/chat/jinja/print.h"

namespace drover::jinja {
namespace {

struct Scope;
using ScopePtr = std::shared_ptr<Scope>;

struct Scope {
  ScopePtr parent;
  std::map<std::string, Value, std::less<>> variables;
};

ScopePtr Inside(const ScopePtr& parent) { return std::make_shared<Scope>(Scope{parent}); }

enum class Flow { kNext, kBreak, kContinue };

class Interpreter {
 public:
  Interpreter() = default;
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  Text Run(const Node& root, const Entries& variables, absl::Time now) {
    const ScopePtr scope = Inside(nullptr);
    for (const auto& [name, value] : Globals(namespaces_, now))
      scope->variables[name.bytes()] = value;
    for (const auto& [name, value] : variables) scope->variables[name.bytes()] = value;
    return Output(root, scope);
  }

 private:
  // Charges a node to the budget, and adds its line number to an error that has none.
  template <typename Visit>
  auto Guarded(const Node& node, const Visit& visit) {
    const Nested nested(depth_, node.line);
    try {
      Budget::Step();
      return visit();
    } catch (Error& error) {
      if (error.line == 0) error.line = node.line;
      throw;
    }
  }

  Flow Execute(const Node& node, const ScopePtr& scope, Text& out) {
    return Guarded(node, [&] { return ExecuteNode(node, scope, out); });
  }

  Value Evaluate(const Node& node, const ScopePtr& scope) {
    return Guarded(node, [&] { return EvaluateNode(node, scope); });
  }

  Text Output(const Node& block, const ScopePtr& scope) {
    Text out;
    Execute(block, scope, out);
    return out;
  }

  Flow ExecuteNode(const Node& node, const ScopePtr& scope, Text& out) {
    const std::vector<Node>& child = node.children;
    switch (node.kind) {
      case Node::kBlock:
        for (const Node& statement : child) {
          if (const Flow flow = Execute(statement, scope, out); flow != Flow::kNext) return flow;
        }
        break;
      case Node::kOutput:
        out.Append(Str(Evaluate(child[0], scope)));
        break;
      case Node::kIf:
        for (size_t i = 0; i < child.size(); i += 2) {
          if (i + 1 == child.size()) return Execute(child[i], scope, out);
          if (Evaluate(child[i], scope).truth()) return Execute(child[i + 1], scope, out);
        }
        break;
      case Node::kFor:
        Loop(node, Evaluate(child[1], scope), scope, 0, out);
        break;
      case Node::kSet:
        Assign(child[0], Evaluate(child[1], scope), scope);
        break;
      case Node::kWith: {
        const ScopePtr inner = Inside(scope);
        for (size_t i = 0; i + 1 < child.size(); i += 2)
          Assign(child[i], Evaluate(child[i + 1], scope), inner);
        return Execute(child.back(), inner, out);
      }
      case Node::kMacro:
        scope->variables[node.name] = Macro(node, scope);
        break;
      case Node::kCallBlock: {
        Arguments arguments = ArgumentsOf(child[0], scope);
        arguments.named.emplace_back("caller", Macro(child[1], scope));
        out.Append(Str(Evaluate(child[0].children[0], scope).function()(arguments)));
        break;
      }
      default:
        return node.kind == Node::kBreak ? Flow::kBreak : Flow::kContinue;
    }
    return Flow::kNext;
  }

  void Assign(const Node& target, const Value& value, const ScopePtr& scope) {
    if (target.kind == Node::kVariable) {
      scope->variables[target.name] = value;
    } else if (target.kind == Node::kAttribute) {
      Store(Evaluate(target.children[0], scope).attributes(), Text(target.name), value);
    } else {
      const Items items = Iterate(value);
      if (items.size() != target.children.size()) {
        Fail("cannot unpack ", items.size(), " values into ", target.children.size(), " names");
      }
      for (size_t i = 0; i < items.size(); ++i) Assign(target.children[i], items[i], scope);
    }
  }

  // The state of a running for loop, as the `loop` variable exposes it.
  struct Turn {
    Items items;
    int64_t index = 0;
    int64_t level = 0;
    Value last_changed;
  };

  static Value LoopAttribute(const std::shared_ptr<Turn>& turn, std::string_view name) {
    const int64_t index = turn->index;
    const int64_t left = std::ssize(turn->items) - index;
    if (name == "index0") return index;
    if (name == "index") return index + 1;
    if (name == "first") return index == 0;
    if (name == "last") return left == 1;
    if (name == "length") return index + left;
    if (name == "revindex") return left;
    if (name == "revindex0") return left - 1;
    if (name == "depth0") return turn->level;
    if (name == "depth") return turn->level + 1;
    if (name == "previtem" && index > 0) return turn->items[index - 1];
    if (name == "nextitem" && left > 1) return turn->items[index + 1];
    if (name == "cycle") {
      return Value::Callable([index](const Arguments& a) {
        if (a.positional.empty()) Fail("loop.cycle needs values");
        return a.positional[index % std::ssize(a.positional)];
      });
    }
    if (name == "changed") {
      return Value::Callable([weak = std::weak_ptr(turn)](const Arguments& a) -> Value {
        const std::shared_ptr<Turn> live = weak.lock();
        return live && !Equal(std::exchange(live->last_changed, a.positional), a.positional);
      });
    }
    return Value::Undefined(name);
  }

  void Loop(const Node& node, const Value& sequence, const ScopePtr& scope, int64_t level,
            Text& out) {
    const std::vector<Node>& child = node.children;
    const auto turn = std::make_shared<Turn>(Turn{.items = Iterate(sequence), .level = level});
    if (child[2].kind != Node::kAbsent) {
      const ScopePtr inner = Inside(scope);
      std::erase_if(turn->items, [&](const Value& item) {
        Assign(child[0], item, inner);
        return !Evaluate(child[2], inner).truth();
      });
    }
    if (turn->items.empty()) Execute(child[4], Inside(scope), out);
    if (!node.name.empty()) Capture(scope);
    const Value loop =
        Value::Callable([this, &node, level, weak = std::weak_ptr(scope)](const Arguments& a) {
          if (node.name.empty()) Fail("the loop is not marked as recursive");
          Text text;
          Loop(node, a.Get(0, ""), weak.lock(), level + 1, text);
          return Value(std::move(text));
        });
    running_.emplace_back(&loop.function(), turn);
    for (; turn->index < std::ssize(turn->items); ++turn->index) {
      const ScopePtr inner = Inside(scope);
      inner->variables["loop"] = loop;
      Assign(child[0], turn->items[turn->index], inner);
      if (Execute(child[3], inner, out) == Flow::kBreak) break;
    }
    running_.pop_back();
  }

  Value Attribute(const Value& object, std::string_view name) {
    if (object.is_function()) {
      for (const auto& [loop, turn] : running_) {
        if (loop == &object.function()) return LoopAttribute(turn, name);
      }
    }
    return GetAttribute(object, name);
  }

  void Capture(const ScopePtr& scope) {
    Budget::Allocate(256 * (1 + scope->variables.size()));
    captured_.push_back(scope);
  }

  Value Macro(const Node& node, const ScopePtr& scope) {
    Capture(scope);
    return Value::Callable([this, &node, weak = std::weak_ptr(scope)](const Arguments& a) -> Value {
      const ScopePtr inner = Inside(weak.lock());
      const size_t count = node.children.size() - 1;
      Entries extra = a.named;
      for (size_t i = 0; i < count; ++i) {
        const Node& parameter = node.children[i];
        const bool named = std::erase_if(extra, [&](const auto& e) {
                             return e.first.bytes() == parameter.name;
                           }) > 0;
        inner->variables[parameter.name] = named || i < a.positional.size()
                                               ? a.Get(i, parameter.name)
                                               : Evaluate(parameter.children[0], inner);
      }
      if (const Value* caller = Lookup(extra, std::string_view("caller")))
        inner->variables["caller"] = *caller;
      inner->variables["kwargs"] = std::move(extra);
      inner->variables["varargs"] =
          Slice({a.positional, ListKind::kTuple}, static_cast<int64_t>(count), {}, {});
      return Output(node.children.back(), inner);
    });
  }

  // The children of a call, a filter or a test, after the first.
  Arguments ArgumentsOf(const Node& call, const ScopePtr& scope) {
    Arguments arguments;
    for (const Node& node : std::span(call.children).subspan(1)) {
      if (node.kind != Node::kNamedArgument && node.kind != Node::kSpread) {
        arguments.positional.push_back(Evaluate(node, scope));
        continue;
      }
      const Value value = Evaluate(node.children[0], scope);
      if (node.kind == Node::kNamedArgument) {
        arguments.named.emplace_back(Text(node.name), value);
      } else if (node.name == "*") {
        for (const Value& item : Iterate(value)) arguments.positional.push_back(item);
      } else {
        for (const auto& entry : value.entries()) arguments.named.push_back(entry);
      }
    }
    return arguments;
  }

  // Returns the right operand if this comparison and those chained before it are all true.
  std::optional<Value> Comparison(const Node& node, const ScopePtr& scope) {
    const std::optional<Value> left = node.constant.truth() ? Comparison(node.children[0], scope)
                                                            : Evaluate(node.children[0], scope);
    if (!left) return std::nullopt;
    const Value right = Evaluate(node.children[1], scope);
    return Compare(node.name, *left, right) ? std::optional(right) : std::nullopt;
  }

  Value EvaluateNode(const Node& node, const ScopePtr& scope) {
    switch (node.kind) {
      case Node::kAbsent:
      case Node::kConstant:
        return node.constant;
      case Node::kVariable:
        for (const Scope* s = scope.get(); s != nullptr; s = s->parent.get()) {
          if (const auto found = s->variables.find(node.name); found != s->variables.end())
            return found->second;
        }
        return Value::Undefined(node.name);
      case Node::kList:
      case Node::kTuple:
      case Node::kDict:
        return Collection(node, scope);
      case Node::kComparison:
        return Comparison(node, scope).has_value();
      case Node::kCapture:
        return Output(node.children[0], Inside(scope));
      default:
        if (std::optional<Value> result = ChangeList(node, scope)) return *std::move(result);
        return Apply(node, Evaluate(node.children[0], scope), scope);
    }
  }

  // Runs `ns.list.append(x)` or `ns.list.pop(i)`. Lists are immutable, so the namespace gets a new
  // one. Returns nothing for any other node.
  std::optional<Value> ChangeList(const Node& call, const ScopePtr& scope) {
    const Node& method = call.children[0];
    if (call.kind != Node::kCall || method.kind != Node::kAttribute ||
        (method.name != "append" && method.name != "pop"))
      return std::nullopt;
    const Node& place = method.children[0];
    if (place.kind != Node::kAttribute || place.children[0].kind != Node::kVariable ||
        !Evaluate(place.children[0], scope).is_namespace())
      return std::nullopt;
    const Value argument = ArgumentsOf(call, scope).Get(0, "", int64_t{-1});
    Items items = Evaluate(place, scope).items();
    Value result = Value::None();
    if (method.name == "append") {
      items.push_back(argument);
    } else {
      const int64_t index = argument.integer() + (argument.integer() < 0 ? std::ssize(items) : 0);
      if (index < 0 || index >= std::ssize(items)) Fail("pop index out of range");
      result = items[index];
      items.erase(items.begin() + index);
    }
    Assign(place, std::move(items), scope);
    return result;
  }

  Value Collection(const Node& node, const ScopePtr& scope) {
    Items items;
    for (const Node& item : node.children) items.push_back(Evaluate(item, scope));
    if (node.kind != Node::kDict)
      return {std::move(items), node.kind == Node::kTuple ? ListKind::kTuple : ListKind::kList};
    Entries entries;
    for (size_t i = 0; i < items.size(); i += 2) Store(entries, items[i], items[i + 1]);
    return entries;
  }

  // An operation whose first child has the value `first`.
  Value Apply(const Node& node, const Value& first, const ScopePtr& scope) {
    const auto child = [&](size_t index) { return Evaluate(node.children[index], scope); };
    switch (node.kind) {
      case Node::kAttribute:
        return Attribute(first, node.name);
      case Node::kItem: {
        const Value key = child(1);
        return first.is_function() && key.is_text() ? Attribute(first, key.bytes())
                                                    : GetItem(first, key);
      }
      case Node::kSlice:
        return Slice(first, child(1), child(2), child(3));
      case Node::kCall:
        return first.function()(ArgumentsOf(node, scope));
      case Node::kFilter:
        return ApplyFilter(node.name, first, ArgumentsOf(node, scope));
      case Node::kTest:
        return ApplyTest(node.name, first, ArgumentsOf(node, scope));
      case Node::kNot:
        return !first.truth();
      case Node::kAnd:
      case Node::kOr:
        return first.truth() == (node.kind == Node::kOr) ? first : child(1);
      case Node::kConditional:
        return child(first.truth() ? 1 : 2);
      default:
        return Arithmetic(node.name, first, child(1));
    }
  }

  std::deque<Entries> namespaces_;
  std::vector<ScopePtr> captured_;  // Scopes that functions refer to, kept until the end.
  // The running loops, each keyed by the function that is its `loop` variable.
  std::vector<std::pair<const Function*, std::shared_ptr<Turn>>> running_;
  int depth_ = 0;
};

}  // namespace

Text Interpret(const Node& root, const Entries& variables, absl::Time now) {
  return Interpreter().Run(root, variables, now);
}

}  // namespace drover::jinja
