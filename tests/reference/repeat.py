"""Asks each seeded request three times, from a cold cache, and counts the texts that differ.

docs/measurements.md has the commands.
"""

import argparse

import grpc
from drover.v1 import admin_pb2, admin_pb2_grpc, generation_pb2, inference_pb2, inference_pb2_grpc


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--requests", type=int, default=10)
    args = parser.parse_args()
    channel = grpc.insecure_channel(args.server)
    admin = admin_pb2_grpc.AdminServiceStub(channel)
    stub = inference_pb2_grpc.InferenceServiceStub(channel)

    def empty_caches():
        for worker in admin.ListWorkers(admin_pb2.ListWorkersRequest()).workers:
            admin.RestartWorker(admin_pb2.RestartWorkerRequest(device=worker.device, now=True))

    def ask(question, seed, streamed=False, max_tokens=40):
        fields = {
            "messages": [generation_pb2.Message(role="user", content=question)],
            "sampling": generation_pb2.Sampling(seed=seed, max_tokens=max_tokens),
        }
        if not streamed:
            return stub.Chat(inference_pb2.ChatRequest(**fields)).content
        return "".join(
            p.content for p in stub.StreamChat(inference_pb2.StreamChatRequest(**fields))
        )

    repeated = partly_warm = 0
    for seed in range(args.requests):
        question = f"Tell story number {seed}. " + "Make it vivid. " * seed * 4
        empty_caches()
        texts = [ask(question, seed, streamed) for streamed in (False, True, False)]
        repeated += len(set(texts)) == 1
        empty_caches()
        ask("Hello.", 0, max_tokens=1)
        partly_warm += ask(question, seed) == texts[0]
    print(f"of {args.requests}: {repeated} repeat; {partly_warm} equal with a partly warm cache")


if __name__ == "__main__":
    main()
