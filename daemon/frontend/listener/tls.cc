#include "daemon/frontend/listener/tls.h"

#include <openssl/err.h>
#include <cstring>
#include "lib/errors/failure.h"

namespace drover {

absl::StatusOr<TlsContext> MakeTlsContext(const Tls& tls) {
  TlsContext context(tls.certificate.empty() ? nullptr : SSL_CTX_new(TLS_server_method()),
                     SSL_CTX_free);
  if (tls.certificate.empty()) return context;
  const auto bad = [](const std::filesystem::path& file, std::string_view what) {
    const auto code = ERR_get_error();
    ERR_clear_error();
    const char* why = ERR_SYSTEM_ERROR(code) ? std::strerror(ERR_GET_REASON(code))
                                             : ERR_reason_error_string(code);
    return Failure(Reason::kInvalidArgument, "cannot use ", file.string(), " as ", what, ": ",
                   why != nullptr ? why : "it is not valid");
  };
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // Fail instead of prompting for a passphrase, since the daemon runs unattended.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char* /*out*/, int /*size*/, int /*writing*/,
                                                  void* /*user*/) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context.get(), tls.certificate.c_str()) != 1)
    return bad(tls.certificate, "a PEM certificate");
  if (SSL_CTX_use_PrivateKey_file(context.get(), tls.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return bad(tls.key, "the certificate's PEM key, with no passphrase");
  }
  if (tls.client_ca.empty()) return context;
  if (SSL_CTX_load_verify_locations(context.get(), tls.client_ca.c_str(), nullptr) != 1)
    return bad(tls.client_ca, "PEM certificates");
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Without a session id context, OpenSSL refuses a client that resumes its session.
  SSL_CTX_set_session_id_context(context.get(), reinterpret_cast<const uint8_t*>("drover"), 6);
  return context;
}

}  // namespace drover
