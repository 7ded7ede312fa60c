// The interface between the worker's loop and an inference library.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/process/fd.h"
#include "proto/wire.h"

namespace drover {

// A copy of one sequence's KV cache, which can outlive the worker.
struct CheckpointFile {
  wire::Checkpoint info;
  SharedFd file;
};

// One loaded model. The const methods may be called on any thread, concurrently with Step(). The
// others are called only on the worker's single stepping thread.
class EngineModel {
 public:
  virtual ~EngineModel() = default;

  virtual wire::ModelDescription Describe() const = 0;
  virtual absl::StatusOr<wire::TokenIds> Tokenize(const wire::Tokenize& call) const = 0;
  virtual absl::StatusOr<std::string> Detokenize(const wire::Detokenize& call) const = 0;

  // A health check that runs a real forward pass, without disturbing the slots or their KV caches.
  // An error makes the worker exit.
  virtual absl::Status Probe() = 0;

  // Whether results are bit-identical for any batch, prefix cache hit and thread count. Valid after
  // Probe().
  virtual bool IsExact() { return false; }

  // Starts generating in a free slot. The daemon never starts more calls than there are slots.
  // `checkpoint` is the file of the call's checkpoint, or null.
  virtual absl::Status Start(uint64_t id, const wire::Generate& call, SharedFd checkpoint) = 0;
  // Like Start(), for a model that outputs vectors: embeddings, scores or label logits.
  virtual absl::Status StartEncode(uint64_t /*id*/, const wire::Encode& /*call*/) {
    return absl::UnimplementedError("the model makes no vectors");
  }
  // Frees the call's slot, if it has one.
  virtual void Cancel(uint64_t id) = 0;
  virtual bool Busy() const = 0;

  // Does a bounded amount of work, such as one batch, and adds a Progress report for each call that
  // advanced. `others_waiting` means that other models are waiting to step, so the step should be
  // short. An error makes the worker exit.
  virtual absl::Status Step(bool others_waiting, std::vector<wire::Report>& reports) = 0;

  // Makes the next checkpoint that is due, and returns those that are new. After each Start(), and
  // after each Step() once its reports are sent, it is called until it returns none. So the daemon
  // can drop old checkpoints as new ones come. The last call, with `unloading`, is on the loading
  // thread.
  virtual std::vector<CheckpointFile> TakeCheckpoints(bool /*unloading*/) { return {}; }
};

// An inference library opened on one device. It lives until the worker exits.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string DescribeDevice() const = 0;
  // For a CPU, the instruction sets that the engine was built to use, such as "AVX2".
  virtual std::vector<std::string> InstructionSets() const { return {}; }
  // For a CPU, the target that Drover's kernels use, such as "avx2", or "off".
  virtual std::string Kernels() const { return ""; }
  // In bytes, or 0 if it is not known.
  virtual uint64_t DeviceMemory() const { return 0; }
  // Whether that memory is the machine's RAM, which other devices may use too.
  virtual bool UsesRam() const { return false; }

  // Runs on the loading thread, concurrently with other models' steps.
  virtual absl::StatusOr<std::unique_ptr<EngineModel>> Load(const wire::Load& call) = 0;
};

using EngineFactory = std::function<absl::StatusOr<std::unique_ptr<Engine>>(const wire::Setup&)>;

}  // namespace drover
