// Included first in every file of a sanitized build.
//
// Abseil, protobuf and gRPC change their types' layout and poison their own memory when they see a
// sanitizer. The prebuilt libraries did not see one, and the mismatch gives false reports. Hiding
// the sanitizer from their headers restores one layout; our code is still fully instrumented.
#pragma once

#include <absl/base/config.h>

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_LEAK_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
