"""Streams the answer to a question. docs/api.md shows how to generate the stubs."""

import os
import sys

import grpc
from drover.v1 import generation_pb2, inference_pb2, inference_pb2_grpc


def main() -> None:
    channel = grpc.insecure_channel(os.environ.get("DROVER_SERVER", "127.0.0.1:50051"))
    request = inference_pb2.StreamChatRequest(
        messages=[generation_pb2.Message(role="user", content=" ".join(sys.argv[1:]))],
        sampling=generation_pb2.Sampling(temperature=0),
    )
    for part in inference_pb2_grpc.InferenceServiceStub(channel).StreamChat(request):
        print(part.content, end="", flush=True)
    print()


if __name__ == "__main__":
    main()
