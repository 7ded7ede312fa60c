#pragma once

#include <openssl/ssl.h>
#include <memory>
#include "absl/status/statusor.h"
#include "config/settings.h"

namespace drover {

using TlsContext = std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)>;

// A server's context for TLS 1.2 and later; null without a certificate. A failure names the file.
absl::StatusOr<TlsContext> MakeTlsContext(const Tls& tls);

}  // namespace drover
