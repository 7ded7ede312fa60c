#include "daemon/chat/jinja/expression_parser.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/error.h"

namespace drover::jinja {

Node& Node::Add(Node child) {
  height = std::max(height, child.height + 1);
  if (height > kMaxNesting) FailAt(line, "the template nests more than ", kMaxNesting, " deep");
  children.push_back(std::move(child));
  return *this;
}

namespace {

template <typename... Children>
Node With(Node node, Children... children) {
  (node.Add(std::move(children)), ...);
  return node;
}

}  // namespace

Node ExpressionParser::Make(Node::Kind kind, std::string name) const {
  return {.kind = kind, .line = in_.line(), .name = std::move(name)};
}

Node ExpressionParser::Expression(bool conditional) {
  const Nested nested(depth_, in_.line());
  Node value = Logical(Node::kOr);
  while (conditional && in_.Take("if")) {
    Node condition = Logical(Node::kOr);
    Node otherwise = in_.Take("else") ? Expression() : Node();
    value = With(Make(Node::kConditional), std::move(condition), std::move(value),
                 std::move(otherwise));
  }
  return value;
}

Node ExpressionParser::Tuple(bool conditional) {
  Node first = Expression(conditional);
  if (!in_.At(",")) return first;
  Node tuple = With(Make(Node::kTuple), std::move(first));
  while (in_.Take(",") && in_.Peek().kind != Token::kClose && !in_.At(")")) {
    tuple.Add(Expression(conditional));
  }
  return tuple;
}

Node ExpressionParser::Target() {
  const Nested nested(depth_, in_.line());
  Node tuple = Make(Node::kTuple);
  do {
    if (in_.Take("(")) {
      tuple.Add(Target());
      in_.Expect(")");
    } else {
      Node variable = Make(Node::kVariable, in_.ExpectName());
      tuple.Add(in_.Take(".") ? With(Make(Node::kAttribute, in_.ExpectName()), std::move(variable))
                              : std::move(variable));
    }
  } while (in_.Take(","));
  return tuple.children.size() == 1 ? std::move(tuple.children[0]) : std::move(tuple);
}

Node ExpressionParser::Logical(Node::Kind kind) {
  const auto operand = [&] { return kind == Node::kOr ? Logical(Node::kAnd) : Not(); };
  Node left = operand();
  while (in_.Take(kind == Node::kOr ? "or" : "and"))
    left = With(Make(kind), std::move(left), operand());
  return left;
}

Node ExpressionParser::Not() {
  const Nested nested(depth_, in_.line());
  return in_.Take("not") ? With(Make(Node::kNot), Not()) : Comparison();
}

Node ExpressionParser::Comparison() {
  constexpr auto kOperators =
      std::to_array<std::string_view>({"==", "!=", "<", "<=", ">", ">=", "in"});
  // In `a < b < c` the second comparison has the first as its left child, and is marked as chained.
  Node left = Binary(0);
  for (bool chained = false;; chained = true) {
    const bool negated = in_.At("not") && in_.At("in", 1) && in_.Take("not");
    if (std::ranges::none_of(kOperators, [&](std::string_view op) { return in_.At(op); }))
      return left;
    Node comparison = Make(Node::kComparison, (negated ? "not " : "") + in_.Next().text);
    comparison.constant = chained;
    left = With(std::move(comparison), std::move(left), Binary(0));
  }
}

Node ExpressionParser::Binary(size_t level) {
  static const std::vector<std::vector<std::string_view>> levels = {
      {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
  if (level == levels.size()) return Unary(true);
  Node left = Binary(level + 1);
  while (std::ranges::any_of(levels[level], [&](std::string_view op) { return in_.At(op); })) {
    Node operation = Make(Node::kArithmetic, in_.Next().text);
    left = With(std::move(operation), std::move(left), Binary(level + 1));
  }
  return left;
}

Node ExpressionParser::Unary(bool with_filters) {
  const Nested nested(depth_, in_.line());
  Node value;
  if (in_.At("-") || in_.At("+")) {
    Node zero = Make(Node::kConstant);
    zero.constant = int64_t{0};
    Node operation = Make(Node::kArithmetic, in_.Next().text);
    value = With(std::move(operation), std::move(zero), Unary(false));
  } else {
    value = Postfix(Primary());
  }
  while (with_filters) {
    if (in_.Take("|")) {
      value = Filter(std::move(value));
    } else if (in_.Take("is")) {
      value = Test(std::move(value));
    } else {
      break;
    }
  }
  return value;
}

Node ExpressionParser::Primary() {
  Node node = Make(Node::kConstant);
  if (in_.Peek().kind == Token::kNumber) return Number();
  if (in_.Peek().kind == Token::kString) {
    Text text;
    while (in_.Peek().kind == Token::kString) text.Append(in_.Next().text);
    node.constant = std::move(text);
  } else if (in_.Take("true") || in_.Take("True")) {
    node.constant = true;
  } else if (in_.Take("false") || in_.Take("False")) {
    node.constant = false;
  } else if (in_.Take("none") || in_.Take("None")) {
    node.constant = Value::None();
  } else {
    return in_.Peek().kind == Token::kName ? Make(Node::kVariable, in_.ExpectName()) : Bracketed();
  }
  return node;
}

Node ExpressionParser::Number() {
  Node node = Make(Node::kConstant);
  const std::string& text = in_.Next().text;
  int64_t integer = 0;
  double real = 0;
  if (absl::SimpleAtoi(text, &integer)) {
    node.constant = integer;
  } else if (text.find_first_of(".eE") != std::string::npos && absl::SimpleAtod(text, &real)) {
    node.constant = real;
  } else {
    FailAt(node.line, "an integer does not fit in 64 bits");
  }
  return node;
}

Node ExpressionParser::Bracketed() {
  if (in_.Take("(")) {
    Node inner = in_.At(")") ? Make(Node::kTuple) : Tuple();
    in_.Expect(")");
    return inner;
  }
  const bool dict = in_.Take("{");
  if (!dict && !in_.Take("[")) in_.FailExpecting("a value");
  const std::string_view close = dict ? "}" : "]";
  Node node = Make(dict ? Node::kDict : Node::kList);
  while (!in_.Take(close)) {
    node.Add(Expression());
    if (dict) {
      in_.Expect(":");
      node.Add(Expression());
    }
    if (!in_.At(close)) in_.Expect(",");
  }
  return node;
}

Node ExpressionParser::Postfix(Node value) {
  while (true) {
    if (in_.At("(")) {
      value = WithArguments(With(Make(Node::kCall), std::move(value)));
    } else if (in_.Take("[")) {
      value = Subscript(std::move(value));
    } else if (!in_.Take(".")) {
      return value;
    } else if (in_.Peek().kind == Token::kNumber) {
      value = With(Make(Node::kItem), std::move(value), Number());
    } else {
      value = With(Make(Node::kAttribute, in_.ExpectName()), std::move(value));
    }
  }
}

Node ExpressionParser::Subscript(Node object) {
  const auto bound = [&] { return in_.At(":") || in_.At("]") ? Node() : Expression(); };
  Node node = With(Make(Node::kItem), std::move(object), bound());
  if (in_.Take(":")) {
    node.kind = Node::kSlice;
    node.Add(bound());
    node.Add(in_.Take(":") ? bound() : Node());
  }
  in_.Expect("]");
  return node;
}

Node ExpressionParser::Filter(Node value) {
  return WithArguments(With(Make(Node::kFilter, in_.ExpectName()), std::move(value)));
}

Node ExpressionParser::Test(Node value) {
  const bool negated = in_.Take("not");
  Node test = With(Make(Node::kTest, in_.ExpectName()), std::move(value));
  const Token::Kind next = in_.Peek().kind;
  const bool keyword = in_.At("else") || in_.At("or") || in_.At("and") || in_.At("if");
  if (next == Token::kString || next == Token::kNumber || (next == Token::kName && !keyword) ||
      in_.At("[") || in_.At("{")) {
    test.Add(Postfix(Primary()));
  } else {
    test = WithArguments(std::move(test));
  }
  return negated ? With(Make(Node::kNot), std::move(test)) : std::move(test);
}

Node ExpressionParser::WithArguments(Node call) {
  if (!in_.Take("(")) return call;
  while (!in_.Take(")")) {
    if (in_.At("*") || in_.At("**")) {
      Node spread = Make(Node::kSpread, in_.Next().text);
      call.Add(With(std::move(spread), Expression()));
    } else if (in_.At("=", 1)) {
      Node named = Make(Node::kNamedArgument, in_.ExpectName());
      in_.Expect("=");
      call.Add(With(std::move(named), Expression()));
    } else {
      call.Add(Expression());
    }
    if (!in_.At(")")) in_.Expect(",");
  }
  return call;
}

}  // namespace drover::jinja
