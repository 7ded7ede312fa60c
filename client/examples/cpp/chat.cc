// Streams the answer to a question from the daemon at $DROVER_SERVER, with the key in
// $DROVER_API_KEY, and cancels it after a line. $DROVER_CA names a certificate to trust, for TLS.
#include <drover/client.h>

#include <fstream>
#include <iostream>

int main(int argc, char** argv) {
  drover::Credentials credentials;
  if (const char* file = std::getenv("DROVER_CA"))
    std::getline(std::ifstream(file), credentials.trusted_certificates, '\0');

  drover::v1::StreamChatRequest request;
  drover::v1::Message& message = *request.add_messages();
  message.set_role("user");
  message.set_content(argc > 1 ? argv[1] : "What is the capital of France?");

  const absl::Status status =
      drover::Client("", credentials).StreamChat(request, [](const auto& part) {
        const size_t end = part.content().find('\n');
        std::cout << part.content().substr(0, end) << std::flush;
        return end == std::string::npos;  // False cancels the request.
      });
  std::cout << '\n';
  if (status.ok() || absl::IsCancelled(status)) return 0;
  std::cerr << status.message() << (drover::DetailsOf(status).retryable ? " (retryable)\n" : "\n");
  return 1;
}
