// Images in the real engine, for each way in which a model's family takes them.
#include <mtmd-helper.h>

#include <llama-cpp.h>
#include <cmath>

#include "lib/download/files.h"
#include "proto/images.h"
#include "tests/support/images.h"
#include "tests/worker/llama/real_attention.h"
#include "worker/image/decode.h"
#include "worker/llama/vision/image_encoder.h"

namespace drover::test {
namespace {

struct VisionFamily {
  const char* name;
  const char* architecture;
  const char* projector;
};

class Seeing : public RealAttention, public testing::WithParamInterface<VisionFamily> {
 protected:
  Seeing() {
    std::filesystem::remove(path);
    WriteProjector(dir / "mmproj-other.gguf", GetParam().projector);
    TestModel language = VisionModel();
    language.architecture = GetParam().architecture;
    Become(language);
  }

  llama_model_ptr LoadWeights() const {
    llama_model_params params = llama_model_default_params();
    std::array<ggml_backend_dev_t, 1> no_devices = {};
    params.devices = no_devices.data();
    return llama_model_ptr(llama_model_load_from_file(path.c_str(), params));
  }

  static wire::Image ImageOf(const std::string& file) {
    wire::Image image;
    image.set_file(file);
    image.set_digest(Sha256(file));
    return image;
  }

  // `lead` tokens of text, each image with two tokens after it, and a question.
  wire::Generate About(const std::vector<std::string>& files, int question, int lead = 20) {
    wire::Generate call = Generation(lead, 0, question);
    for (const std::string& file : files) {
      wire::Tokenize tokenize;
      *tokenize.add_pieces()->mutable_image() = *call.add_images() = ImageOf(file);
      call.mutable_prompt()->MergeFrom(Must(model->Tokenize(tokenize)).ids());
      for (const int32_t id : model.Ids("ab")) call.add_prompt(id);
    }
    call.mutable_prompt()->MergeFrom(Generation(0, 9, question).prompt());
    call.mutable_plan()->set_logprobs(true);
    call.mutable_plan()->set_repeat_window(64);
    return call;
  }

  static int EndOfImages(const wire::Generate& call) {
    return static_cast<int>(call.prompt().rend() -
                            std::find_if(call.prompt().rbegin(), call.prompt().rend(), IsImageId));
  }

  std::vector<float> ColdLogprobs(const wire::Generate& call) {
    Loaded fresh(path, 1, 0, /*draft=*/false);
    Must(fresh->Start(1, call));
    fresh.Finish();
    return fresh.logprobs[1];
  }

  void RunExactly(uint64_t id, const wire::Generate& call) {
    Must(model->Start(id, call));
    model.Finish();
    EXPECT_EQ(model.logprobs[id], ColdLogprobs(call)) << id;
  }
};

TEST_P(Seeing, ASecondQuestionReusesTheImageAndAnotherImageOfItsSizeDoesNot) {
  ASSERT_TRUE(model->Describe().vision());
  const wire::Generate first = About({Png(1)}, 1);
  RunExactly(1, first);
  RunExactly(2, About({Png(1)}, 2));
  EXPECT_GE(model.cached[2], EndOfImages(first));

  const wire::Generate other = About({Png(2)}, 1);
  ASSERT_EQ(other.prompt_size(), first.prompt_size());
  RunExactly(3, other);
  EXPECT_LE(model.cached[3],
            std::ranges::find_if(other.prompt(), IsImageId) - other.prompt().begin());
  EXPECT_NE(model.logprobs[3], model.logprobs[1]);
}

TEST_P(Seeing, AnImageAfterOtherTextIsNotReadAgainExceptInAnotherScope) {
  RunExactly(1, About({Png(1)}, 1));
  wire::Generate moved = About({Png(1)}, 1, /*lead=*/7);
  const std::vector<float> expected = ColdLogprobs(moved);
  moved.mutable_images(0)->set_file("not needed");
  Must(model->Start(2, moved));
  model.Finish();
  EXPECT_EQ(model.logprobs[2], expected);

  moved.set_cache_scope("another key");
  Must(model->Start(3, moved));
  std::string error;
  while (model->Busy()) {
    for (const wire::Report& report : model.Step()) error += report.error();
  }
  EXPECT_THAT(error, testing::HasSubstr("is in no known format"));
}

TEST_P(Seeing, AnEmbeddingIsKeptForItsImageAndScopeAlone) {
  const llama_model_ptr weights = LoadWeights();
  const ProjectorFile file = Must(FindProjector(path, "")).value_or(ProjectorFile());
  ImageEncoder encoder(Must(Projector::Load(file, weights.get(), {})), file, 0, absl::Minutes(1));
  const auto first_run = [&](const wire::Generate& call) {
    return Must(FindImageRuns(call, encoder.tokenizer().image_size())).at(0);
  };
  wire::Generate call = About({Png(1)}, 1);
  ImageEncoder::EmbeddingPtr made;
  while (!made)
    made = Must(encoder.Step(first_run(call), /*others_waiting=*/false, absl::ZeroDuration()));
  EXPECT_EQ(encoder.Find(first_run(About({Png(1)}, 2, /*lead=*/7))), made);
  EXPECT_EQ(encoder.Find(first_run(About({Png(2)}, 1))), nullptr);
  call.set_cache_scope("another key");
  EXPECT_EQ(encoder.Find(first_run(call)), nullptr);
}

TEST_P(Seeing, BatchesChunksAndProbesChangeNoLogprob) {
  // With M-RoPE, the second image has more tokens than a chunk.
  Loaded slow(path, 4, 1 << 24, /*draft=*/true, {.threads = 2});
  const std::vector<wire::Generate> calls = {About({Png(1), Png(2, 200, 120), Png(1)}, 1),
                                             About({Png(1), Png(3)}, 2), About({Png(1)}, 3),
                                             About({}, 4)};
  for (size_t i = 0; i < calls.size(); ++i) Must(slow->Start(i, calls[i]));
  while (slow->Busy()) {
    slow.Step();
    Must(slow->Probe());
  }
  EXPECT_TRUE(slow->IsExact());
  for (size_t i = 0; i < calls.size(); ++i)
    EXPECT_EQ(slow.logprobs[i], ColdLogprobs(calls[i])) << i;
}

TEST_P(Seeing, ACallThatIsCutOffAtAnyStepLeavesOnlyValidState) {
  const wire::Generate call = About({Png(2, 200, 120), Png(1)}, 1);
  const std::vector<float> expected = ColdLogprobs(call);
  for (int steps = 1; steps < 30; steps += 2) {
    Loaded first(path);
    Must(first->Start(1, call));
    for (int i = 0; i < steps && first.replies[1].size() < 5; ++i) first.Step();
    first->Cancel(1);
    first->Unload();
    wire::Generate resumed = call;
    resumed.mutable_reply()->Assign(first.replies[1].begin(), first.replies[1].end());
    const std::vector<float> rest(expected.begin() + resumed.reply_size(), expected.end());

    Loaded restarted(path);
    restarted->cache = first->cache;
    for (Loaded* next : {&restarted, &first}) {
      Must((*next)->Start(2, resumed));
      next->Finish();
      EXPECT_EQ(next->logprobs[2], rest) << steps;
    }
    if (resumed.reply_size() > 0) {
      EXPECT_GE(restarted.cached[2], EndOfImages(call));
      break;
    }
  }
}

TEST_P(Seeing, IdsThatAreNotThoseOfTheCallsImagesAreRefused) {
  wire::Generate call = About({Png(1)}, 1);
  *call.mutable_images(0) = ImageOf(Png(2));
  EXPECT_THAT(ErrorOf(model->Start(1, call)), testing::HasSubstr("not the call's"));
}

// libmtmd's own loop is the reference for positions and attention masks.
class SeeingLikeLibmtmd : public Seeing {
 protected:
  float ReferenceLogprob(const std::vector<std::string>& files, const std::string& text,
                         int32_t id) {
    const llama_model_ptr weights = LoadWeights();
    const llama_context_ptr context(
        llama_init_from_model(weights.get(), llama_context_default_params()));
    mtmd_context_params params = mtmd_context_params_default();
    params.use_gpu = params.warmup = false;
    const mtmd::context_ptr vision(
        mtmd_init_from_file((dir / "mmproj-other.gguf").c_str(), weights.get(), params));
    mtmd::bitmaps bitmaps;
    for (const std::string& file : files) {
      bitmaps.entries.emplace_back(mtmd_helper_bitmap_init_from_buf(
          vision.get(), reinterpret_cast<const uint8_t*>(file.data()), file.size()));
    }
    const mtmd::input_chunks_ptr chunks(mtmd_input_chunks_init());
    const mtmd_input_text input{text.c_str()};
    EXPECT_EQ(
        mtmd_tokenize(vision.get(), chunks.get(), &input, bitmaps.c_ptr().data(), files.size()), 0);
    llama_pos end = 0;
    EXPECT_EQ(
        mtmd_helper_eval_chunks(vision.get(), context.get(), chunks.get(), 0, 0, 512, true, &end),
        0);
    const std::span logits(llama_get_logits_ith(context.get(), -1),
                           model->Describe().vocabulary_size());
    double total = 0;
    for (const float logit : logits) total += std::exp(logit);
    return logits[id] - static_cast<float>(std::log(total));
  }
};

TEST_P(SeeingLikeLibmtmd, PositionsAndMasksAreThoseOfItsOwnLoop) {
  const std::vector<std::string> files = {Png(1, 96, 40), Png(2, 32, 56)};
  wire::Generate call = About(files, 1, /*lead=*/0);
  call.mutable_prompt()->Truncate(call.prompt_size() - 9);
  Must(model->Start(1, call));
  model.Finish();
  EXPECT_NEAR(model.logprobs[1][0],
              ReferenceLogprob(files, "<__media__>ab<__media__>ab", model.replies[1][0]), 0.01);
  if (GetParam().architecture == std::string_view("qwen2vl")) {
    // Grids of 12 by 5 and 4 by 7 tokens take as many positions as their longer sides.
    EXPECT_EQ(call.prompt_size() - PositionAfter(call.prompt()), (60 - 12) + (28 - 7));
  }
}

constexpr std::array kVisionFamilies = {VisionFamily{"Mrope", "qwen2vl", "qwen2vl_merger"},
                                        VisionFamily{"Bidirectional", "gemma3", "gemma3"},
                                        VisionFamily{"Tiled", "llama", "idefics3"},
                                        VisionFamily{"Recurrent", "lfm2", "idefics3"}};
constexpr auto kFamilyName = [](const auto& test) { return std::string(test.param.name); };
INSTANTIATE_TEST_SUITE_P(Families, Seeing, testing::ValuesIn(kVisionFamilies), kFamilyName);
INSTANTIATE_TEST_SUITE_P(Families, SeeingLikeLibmtmd,
                         testing::Values(kVisionFamilies[0], kVisionFamilies[1]), kFamilyName);

TEST(SteppedTask, RunsOnlyWhileItIsAdvancedAndCanBeAbandoned) {
  std::atomic<int> pauses = 0;
  std::atomic<bool> gave_up = false;
  {
    SteppedTask task([&](SteppedTask& self) {
      while (self.Pause()) ++pauses;
      gave_up = true;
    });
    for (int expected = 1; expected <= 3; ++expected) {
      EXPECT_FALSE(task.Advance(-std::chrono::seconds(1), std::chrono::minutes(1)));
      EXPECT_EQ(pauses, expected);
    }
  }
  EXPECT_TRUE(gave_up);
  EXPECT_EQ(pauses, 3);
}

TEST(DecodeInChild, ADecoderThatTakesTooLongIsKilledAndTheImageIsBlamed) {
  wire::Image image;
  image.set_name("photo");
  image.set_file(Png(1));
  EXPECT_THAT(
      ErrorOf(DecodeInChild(image, {.size = 4096, .tile = 32, .timeout = absl::ZeroDuration()})),
      testing::StartsWith("photo took more than"));
}

}  // namespace
}  // namespace drover::test
