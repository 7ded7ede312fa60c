"""Streams the answer to a question, and cancels it after a line.

docs/api.md shows how to generate the stubs. DROVER_CA names a certificate to trust, for TLS.
"""

import os
import pathlib
import sys

import grpc
from drover.v1 import generation_pb2, inference_pb2, inference_pb2_grpc


def connect() -> grpc.Channel:
    address = os.environ.get("DROVER_SERVER", "127.0.0.1:50051")
    if "DROVER_CA" not in os.environ:
        return grpc.insecure_channel(address)
    trusted = pathlib.Path(os.environ["DROVER_CA"]).read_bytes()
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(trusted))


def main() -> None:
    request = inference_pb2.StreamChatRequest(
        messages=[generation_pb2.Message(role="user", content=" ".join(sys.argv[1:]))],
        sampling=generation_pb2.Sampling(temperature=0),
    )
    key = [("authorization", "Bearer " + os.environ.get("DROVER_API_KEY", ""))]
    with connect() as channel:
        stream = inference_pb2_grpc.InferenceServiceStub(channel).StreamChat(request, metadata=key)
        for part in stream:
            line, end, _ = part.content.partition("\n")
            print(line, end="", flush=True)
            if end:
                stream.cancel()
                break
    print()


if __name__ == "__main__":
    main()
