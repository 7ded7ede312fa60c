"""Kills the worker in the middle of a reply, and reports the pause that the client sees.

The daemon must run on this machine. docs/measurements.md has the commands.
"""

import argparse
import itertools
import os
import signal
import statistics
import time

import grpc
from drover.v1 import admin_pb2, admin_pb2_grpc, generation_pb2, inference_pb2, inference_pb2_grpc


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--kills", type=int, default=7)
    args = parser.parse_args()
    channel = grpc.insecure_channel(args.server)
    admin = admin_pb2_grpc.AdminServiceStub(channel)
    inference = inference_pb2_grpc.InferenceServiceStub(channel)

    def workers():
        return admin.ListWorkers(admin_pb2.ListWorkersRequest())

    pauses, same = [], 0
    for turn in range(args.kills):
        # Enabling forgets earlier crashes, so each kill is a first one, with no backoff.
        for worker in workers().workers:
            admin.EnableWorker(admin_pb2.EnableWorkerRequest(device=worker.device))
        while not workers().healthy:
            time.sleep(0.05)
        request = inference_pb2.StreamChatRequest(
            messages=[generation_pb2.Message(role="user", content=f"Tell story number {turn}.")],
            sampling=generation_pb2.Sampling(seed=turn, max_tokens=60),
        )
        calm = "".join(part.content for part in inference.StreamChat(request))
        text, times = "", []
        for part in inference.StreamChat(request):
            text += part.content
            times.append(time.monotonic())
            if len(times) == 20:
                busy = next(worker for worker in workers().workers if worker.running_requests)
                os.kill(busy.pid, signal.SIGKILL)
        assert part.finish.resumes == 1
        pauses.append(max(after - before for before, after in itertools.pairwise(times)))
        same += text == calm
    print(
        f"pause: median {statistics.median(pauses):.2f} s, {min(pauses):.2f} to {max(pauses):.2f}; "
        f"{same} of {args.kills} replies equal the undisturbed one"
    )


if __name__ == "__main__":
    main()
