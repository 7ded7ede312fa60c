"""Streams the answer to a question, and cancels it after a line. It outlasts a daemon's restart.

docs/api.md shows how to generate the stubs. DROVER_CA names a certificate to trust, for TLS.
"""

import os
import pathlib
import sys
import time
from collections.abc import Generator
from contextlib import closing

import grpc
from drover.v1 import generation_pb2, inference_pb2, inference_pb2_grpc


def lost_daemon(error: grpc.RpcError) -> bool:
    codes = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
    # A proxy whose backend has died resets the stream.
    return error.code() in codes or "RST_STREAM" in error.details()


def connect() -> grpc.Channel:
    address = os.environ.get("DROVER_SERVER", "127.0.0.1:50051")
    if "DROVER_CA" not in os.environ:
        return grpc.insecure_channel(address)
    trusted = pathlib.Path(os.environ["DROVER_CA"]).read_bytes()
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(trusted))


def reply(
    channel: grpc.Channel, request: inference_pb2.StreamChatRequest
) -> Generator[str, None, None]:
    """Yields the reply's text. A stream that breaks off is continued, for up to two minutes."""
    stub = inference_pb2_grpc.InferenceServiceStub(channel)
    key = [("authorization", "Bearer " + os.environ.get("DROVER_API_KEY", ""))]
    # Fails at once if there is no daemon to begin with.
    stub.ListModels(inference_pb2.ListModelsRequest(), metadata=key)
    continuable = True
    finished = False
    deadline: float | None = None
    while True:
        try:
            # A stream that is dropped before its end is cancelled.
            for part in stub.StreamChat(request, metadata=key):
                request.continuation += part.continuation
                # A keep-alive has neither, and changes nothing.
                if part.continuation or part.content:
                    continuable = bool(part.continuation)
                finished = part.HasField("finish")
                deadline = None
                yield part.content
            return
        except grpc.RpcError as error:
            if finished:
                return
            deadline = deadline or time.monotonic() + 120
            if not continuable or not lost_daemon(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.25)


def main() -> None:
    request = inference_pb2.StreamChatRequest(
        messages=[generation_pb2.Message(role="user", content=" ".join(sys.argv[1:]))],
        sampling=generation_pb2.Sampling(temperature=0),
    )
    with connect() as channel, closing(reply(channel, request)) as texts:
        for text in texts:
            line, end, _ = text.partition("\n")
            print(line, end="", flush=True)
            if end:
                break
    print()


if __name__ == "__main__":
    main()
