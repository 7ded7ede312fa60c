#pragma once

#include <string>
#include <vector>

#include "daemon/chat/jinja/value.h"

namespace drover::jinja {

// A node of the syntax tree. The comments give its children.
struct Node {
  enum Kind {
    // Expressions.
    kAbsent,  // In place of an optional child.
    kConstant,
    kVariable,
    kList,           // items
    kTuple,          // items
    kDict,           // key, value, key, value...
    kAttribute,      // object
    kItem,           // object, key
    kSlice,          // object, start, stop, step
    kCall,           // function, arguments
    kFilter,         // value, arguments
    kTest,           // value, arguments
    kNamedArgument,  // value
    kSpread,         // value; `name` is "*" or "**"
    kNot,            // value
    kAnd,            // left, right
    kOr,             // left, right
    kArithmetic,     // left, right
    kComparison,     // left, right
    kConditional,    // condition, then, else
    kCapture,        // statements, whose output is the value

    // Statements.
    kBlock,      // statements
    kOutput,     // value
    kIf,         // condition, block, condition, block..., and perhaps a last block
    kFor,        // target, sequence, condition, block, else block; `name` is set if it is recursive
    kSet,        // target, value
    kWith,       // target, value, target, value..., block
    kMacro,      // a kNamedArgument with its default for each parameter, block
    kCallBlock,  // call, macro
    kBreak,
    kContinue,
  };

  Kind kind = kAbsent;
  int line = 0;
  std::string name;  // A name, or the operator.
  Value constant;
  std::vector<Node> children;
  int height = 1;

  // Throws Error if the tree becomes too deep to walk recursively.
  Node& Add(Node child);
};

}  // namespace drover::jinja
