// What a worker needs from an inference library.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/wire.h"

namespace drover {

// One loaded model. The const methods may run on any thread, beside a step; the others run on the
// worker's one stepping thread.
class EngineModel {
 public:
  virtual ~EngineModel() = default;

  virtual wire::ModelDescription Describe() const = 0;
  virtual absl::StatusOr<wire::TokenIds> Tokenize(const wire::Tokenize& call) const = 0;
  virtual absl::StatusOr<std::string> Detokenize(const wire::Detokenize& call) const = 0;

  // Really runs the model, and leaves the slots and their caches alone. An error ends the worker.
  virtual absl::Status Probe() = 0;

  // After a probe: whether results do not depend on the batch, the cache or the threads.
  virtual bool IsExact() { return false; }

  // Takes a slot. The daemon never starts more calls than there are slots.
  virtual absl::Status Start(uint64_t id, const wire::Generate& call) = 0;
  // The same, for a model whose output is not tokens.
  virtual absl::Status StartEncode(uint64_t /*id*/, const wire::Encode& /*call*/) {
    return absl::UnimplementedError("the model makes no vectors");
  }
  // Frees the call's slot, if it has one.
  virtual void Cancel(uint64_t id) = 0;
  virtual bool Busy() const = 0;

  // Does a bounded amount of work, and adds a Progress report for each call that advanced. With
  // `hurry`, other models are waiting for their turn. An error ends the worker.
  virtual absl::Status Step(bool hurry, std::vector<wire::Report>& reports) = 0;
};

// An open device.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string DescribeDevice() const = 0;
  // For a CPU, those that the engine was built to use, such as "AVX2".
  virtual std::vector<std::string> InstructionSets() const { return {}; }
  // For a CPU, the target of our kernels, or "off".
  virtual std::string Kernels() const { return ""; }
  // In bytes, or 0 if it is not known.
  virtual uint64_t DeviceMemory() const { return 0; }

  // Runs on the loading thread, beside other models' steps.
  virtual absl::StatusOr<std::unique_ptr<EngineModel>> Load(const wire::Load& call) = 0;
};

using EngineFactory = std::function<absl::StatusOr<std::unique_ptr<Engine>>(const wire::Setup&)>;

}  // namespace drover
