#pragma once

#include <string>
#include <vector>

namespace drover {

using TableRows = std::vector<std::vector<std::string>>;

// Formats rows as aligned columns, and never cuts a cell. To fit `width`, the last column is
// wrapped between words, and a first cell that is too long gets a line of its own. All rows must
// have the same number of cells, at least two, and the first row is the header.
std::string FormatTable(const TableRows& rows, size_t width);

}  // namespace drover
