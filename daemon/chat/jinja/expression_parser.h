#pragma once

#include "daemon/chat/jinja/lexer.h"
#include "daemon/chat/jinja/node.h"

namespace drover::jinja {

// Parses expressions with Jinja's precedence. Each method throws Error.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& in) : in_(in) {}

  // Without `conditional`, stops before an `if`.
  Node Expression(bool conditional = true);
  // An expression, or several with commas and no brackets.
  Node Tuple(bool conditional = true);
  // The target that `for` or `set` assigns to.
  Node Target();
  // One filter, after its `|`.
  Node Filter(Node value);

 private:
  Node Make(Node::Kind kind, std::string name = "") const;
  Node Logical(Node::Kind kind);
  Node Not();
  Node Comparison();
  Node Binary(size_t level);
  Node Unary(bool with_filters);
  Node Primary();
  Node Number();
  Node Bracketed();
  Node Postfix(Node value);
  Node Subscript(Node object);
  Node Test(Node value);
  Node WithArguments(Node call);

  TokenStream& in_;
  int depth_ = 0;
};

}  // namespace drover::jinja
