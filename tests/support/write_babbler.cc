// Writes the benchmark's scripted model. Its output is random, so speculative decoding cannot speed
// it up.
#include <iostream>

#include "tests/support/models.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: write-babbler FILE\n";
    return 2;
  }
  drover::test::Babbler().Write(argv[1]);
}
