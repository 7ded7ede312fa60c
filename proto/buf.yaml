version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore:
    # Their names are fixed by gRPC.
    - google/rpc/error_details.proto
    - grpc/health/v1/health.proto
  ignore_only:
    COMMENTS:
      - drover/state
      - drover/wire
