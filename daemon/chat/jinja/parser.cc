#include "daemon/chat/jinja/parser.h"

#include <algorithm>
#include <initializer_list>

#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/expression_parser.h"

namespace drover::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : in_(Lex(source)), expressions_(in_) {}

  // Statements up to a tag that starts with one of `ends`, whose name is then the next token.
  Node Block(std::initializer_list<std::string_view> ends) {
    const Nested nested(depth_, in_.line());
    Node block = Make(Node::kBlock);
    while (in_.Peek().kind != Token::kEnd) {
      Node output = Make(Node::kOutput);
      const Token& token = in_.Next();
      if (token.kind == Token::kData) {
        output.Add({.kind = Node::kConstant, .constant = Text(token.text)});
        block.Add(std::move(output));
        continue;
      }
      if (token.kind == Token::kOpenOutput) {
        output.Add(expressions_.Tuple());
        block.Add(std::move(output));
      } else if (std::ranges::any_of(ends, [&](std::string_view end) { return in_.At(end); })) {
        return block;
      } else {
        block.Add(Statement());
      }
      in_.ExpectClose();
    }
    if (ends.size() > 0) in_.FailExpecting(absl::StrCat("'", *std::rbegin(ends), "'"));
    return block;
  }

 private:
  Node Make(Node::Kind kind) const { return {.kind = kind, .line = in_.line()}; }

  // Consumes the end of the opening tag, and parses statements up to one of `ends`.
  Node Body(std::initializer_list<std::string_view> ends) {
    in_.Take(":");
    in_.ExpectClose();
    return Block(ends);
  }

  Node BodyThrough(std::string_view end) {
    Node body = Body({end});
    in_.Expect(end);
    return body;
  }

  // The statement parsers leave the closing `%}` of their last tag for the caller.
  Node Statement() {
    Node node = Make(Node::kBreak);
    const std::string tag = in_.ExpectName();
    if (tag == "if") return If();
    if (tag == "for") return For();
    if (tag == "set") return Set();
    if (tag == "with") return With();
    if (tag == "macro") return Macro(in_.ExpectName(), "endmacro");
    if (tag == "call") return CallBlock();
    if (tag == "filter" || tag == "generation") {
      node.kind = Node::kOutput;
      node.Add(Captured(tag == "filter", "end" + tag));
    } else if (tag == "continue") {
      node.kind = Node::kContinue;
    } else if (tag != "break") {
      FailAt(node.line, "unexpected tag '", tag, "'");
    }
    return node;
  }

  Node If() {
    Node node = Make(Node::kIf);
    do {
      node.Add(expressions_.Tuple());
      node.Add(Body({"elif", "else", "endif"}));
    } while (in_.Take("elif"));
    if (in_.Take("else")) node.Add(Body({"endif"}));
    in_.Expect("endif");
    return node;
  }

  Node For() {
    Node node = Make(Node::kFor);
    node.Add(expressions_.Target());
    in_.Expect("in");
    node.Add(expressions_.Tuple(/*conditional=*/false));
    node.Add(in_.Take("if") ? expressions_.Expression() : Node());
    if (in_.Take("recursive")) node.name = "recursive";
    node.Add(Body({"else", "endfor"}));
    node.Add(in_.Take("else") ? Body({"endfor"}) : Make(Node::kBlock));
    in_.Expect("endfor");
    return node;
  }

  Node Set() {
    Node node = Make(Node::kSet);
    node.Add(expressions_.Target());
    node.Add(in_.Take("=") ? expressions_.Tuple() : Captured(in_.Take("|"), "endset"));
    return node;
  }

  Node With() {
    Node node = Make(Node::kWith);
    while (in_.Peek().kind == Token::kName) {
      node.Add(expressions_.Target());
      in_.Expect("=");
      node.Add(expressions_.Expression());
      in_.Take(",");
    }
    node.Add(BodyThrough("endwith"));
    return node;
  }

  // A body's output as a value, through the filters that the tag names.
  Node Captured(bool filtered, std::string_view end) {
    Node value = Make(Node::kCapture);
    for (; filtered; filtered = in_.Take("|")) value = expressions_.Filter(std::move(value));
    PutInCapture(value, BodyThrough(end));
    return value;
  }

  static void PutInCapture(Node& value, Node body) {
    if (value.kind == Node::kCapture) {
      value.Add(std::move(body));
    } else {
      PutInCapture(value.children[0], std::move(body));
      value.height = std::max(value.height, value.children[0].height + 1);
    }
  }

  Node Parameters(std::string name) {
    Node macro = Make(Node::kMacro);
    macro.name = std::move(name);
    if (!in_.Take("(")) return macro;
    while (!in_.Take(")")) {
      Node parameter = Make(Node::kNamedArgument);
      parameter.name = in_.ExpectName();
      parameter.Add(in_.Take("=") ? expressions_.Expression() : Node());
      macro.Add(std::move(parameter));
      if (!in_.At(")")) in_.Expect(",");
    }
    return macro;
  }

  Node Macro(std::string name, std::string_view end) {
    Node macro = Parameters(std::move(name));
    macro.Add(BodyThrough(end));
    return macro;
  }

  Node CallBlock() {
    Node node = Make(Node::kCallBlock);
    Node caller = Parameters("caller");
    node.Add(expressions_.Expression());
    if (node.children[0].kind != Node::kCall) FailAt(node.line, "a call block needs a call");
    caller.Add(BodyThrough("endcall"));
    node.Add(std::move(caller));
    return node;
  }

  TokenStream in_;
  ExpressionParser expressions_;
  int depth_ = 0;
};

}  // namespace

Node ParseTemplate(std::string_view source) {
  if (source.size() > kMaxSourceBytes) FailAt(1, "the template is over 1 MiB");
  return StatementParser(source).Block({});
}

}  // namespace drover::jinja
