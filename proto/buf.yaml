version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore:
    # Its names are fixed by the gRPC health checking protocol.
    - grpc/health/v1/health.proto
  ignore_only:
    COMMENTS:
      - drover/wire
