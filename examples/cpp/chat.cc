// Streams the answer to a question from the daemon at $DROVER_SERVER.
#include <drover/client.h>

#include <iostream>

int main(int argc, char** argv) {
  drover::v1::StreamChatRequest request;
  drover::v1::Message& message = *request.add_messages();
  message.set_role("user");
  message.set_content(argc > 1 ? argv[1] : "What is the capital of France?");

  const absl::Status status = drover::Client().StreamChat(request, [](const auto& part) {
    std::cout << part.content() << std::flush;
    return true;  // False would cancel the request.
  });
  std::cout << '\n';
  if (status.ok()) return 0;
  std::cerr << status.message() << (drover::DetailsOf(status).retryable ? " (retryable)\n" : "\n");
  return 1;
}
