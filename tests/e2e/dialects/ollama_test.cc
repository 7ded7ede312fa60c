// What only Ollama's API has.
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

class Ollama : public Served {
 protected:
  Json Generate(Json body) {
    body["stream"] = false;
    return Http().Post("/api/generate", body).json();
  }
  // How long until the model is unloaded, or nothing if it is not loaded.
  std::optional<absl::Duration> Remaining(const std::string& name) {
    Json list = Http().Get("/api/ps").json();
    for (Json& model : list["models"]) {
      absl::Time time;
      if (model["name"] == name + ":latest" &&
          absl::ParseTime(absl::RFC3339_full, model["expires_at"].get<std::string>(), &time,
                          nullptr))
        return time - absl::Now();
    }
    return std::nullopt;
  }
};

TEST_F(Ollama, KeepAliveLoadsAndUnloadsOnlyOnDemandModels) {
  const std::string file = Says({"ok"}).Write(dir / "pinned.gguf");
  Launch(DeviceConfig() + ModelConfig(file) +
         ModelConfig(file, "name = 'lazy'\non_demand = true\nidle_unload = '1h'"));
  daemon().WaitUntilHealthy();
  EXPECT_EQ(Remaining("lazy"), std::nullopt);
  EXPECT_EQ(Generate({{"model", "lazy:latest"}, {"keep_alive", "3h"}})["done_reason"], "load");
  EXPECT_GT(Remaining("lazy"), absl::Hours(2));
  EXPECT_LE(Remaining("lazy"), absl::Hours(3));
  Generate({{"model", "lazy"}, {"prompt", "hi"}, {"keep_alive", -1}});
  Generate({{"model", "lazy"}, {"prompt", "hi"}});
  EXPECT_GT(Remaining("lazy"), absl::Hours(100'000));
  EXPECT_EQ(Generate({{"model", "lazy"}, {"keep_alive", 0}})["done_reason"], "unload");
  WaitUntil("it is unloaded", [&] { return !Remaining("lazy"); });

  EXPECT_EQ(Generate({{"model", "lazy"}, {"prompt", "hi"}, {"keep_alive", 0}})["response"], "ok");
  WaitUntil("it is unloaded again", [&] { return !Remaining("lazy"); });
  Generate({{"model", "lazy"}, {"prompt", "hi"}});
  EXPECT_GT(Remaining("lazy"), absl::Minutes(30));
  EXPECT_THAT(Generate({{"model", "lazy"}, {"keep_alive", "soon"}})["error"],
              HasSubstr("keep_alive"));

  EXPECT_EQ(Generate({{"model", "pinned"}, {"keep_alive", 0}})["done_reason"], "load");
  EXPECT_EQ(
      Generate({{"model", "pinned"}, {"prompt", "hi"}, {"keep_alive", 0}})["drover"]["ignored"],
      Json({"keep_alive"}));
  EXPECT_GT(Remaining("pinned"), absl::Hours(100'000));
}

TEST_F(Ollama, ShowKnowsAModelThatWasNeverLoaded) {
  Serve(Says({"ok"}), "", "on_demand = true\ncontext = 512");
  WaitUntil("its file has been read", [&] {
    return Must(client().ListModels()).models(0).state() == v1::MODEL_STATE_UNLOADED;
  });
  Json shown = Http().Post("/api/show", {{"name", "M:Latest"}}).json();
  EXPECT_EQ(shown["capabilities"], Json({"completion", "tools"}));
  EXPECT_EQ(shown["model_info"]["llama.context_length"], 512);
  EXPECT_EQ(shown["template"], kChatMl);
  Json listed = Http().Get("/api/tags").json()["models"][0];
  EXPECT_EQ(listed["name"], "m:latest");
  EXPECT_EQ(listed["size"], std::filesystem::file_size(dir / "m.gguf"));
  EXPECT_EQ(listed["details"]["family"], "llama");
  EXPECT_EQ(Http().Post("/api/show", {{"model", ":latest"}}).status, 404);
  EXPECT_TRUE(Must(client().ListLoadedModels()).models().empty());
  EXPECT_EQ(Http().Post("/api/pull", {{"model", "m"}}).json()["status"], "success");
  EXPECT_THAT(Http().Post("/api/create", {{"model", "m"}}).json()["error"], HasSubstr("config"));
  EXPECT_EQ(Http().Get("/api/other").json()["code"], "route_not_found");
  EXPECT_EQ(Http().Get("/").status, 200);
}

TEST_F(Ollama, AContextIsContinuedWithItsOwnIds) {
  Serve(Says({"ok"}), FaultyProgram());
  Json first = Generate({{"prompt", "one"}, {"system", "S"}});
  EXPECT_EQ(first["context"].size(),
            first["prompt_eval_count"].get<int>() + first["eval_count"].get<int>());
  EXPECT_EQ(
      Http().Post("/api/generate", {{"prompt", "one"}, {"system", "S"}}).lines().back()["context"],
      first["context"]);
  TakePrompts();
  Generate({{"prompt", "two"}, {"context", first["context"]}});
  EXPECT_EQ(TakePrompts(),
            "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\none<|im_end|>\n<|im_start|>"
            "assistant\nok<|im_end|>\n"
            "<|im_start|>user\ntwo<|im_end|>\n<|im_start|>assistant\n\n");
}

TEST_F(Ollama, AUnionTypeInOllamasFormIsEnforced) {
  Serve(Says({"ok"}), FaultyProgram());
  const Json body = Json::parse(R"({"messages": [{"role": "user", "content": "hi"}], "tools": [
      {"type": "", "function": {"name": "f", "parameters": {"properties": {"x": {"type": "integer, string"}}}}}]})");
  EXPECT_FALSE(Http().Post("/api/chat", body).lines().back()["drover"].contains("ignored"));
  EXPECT_THAT(TakePrompts(), HasSubstr(R"(["integer", "string"])"));
}

TEST_F(Ollama, AnOptionThatCannotBeAppliedIsRefusedOrReported) {
  Serve(Says({"ok"}));
  Json reply =
      Generate(Json::parse(R"({"prompt": "hi", "truncate": true, "format": "", "think": true,
      "options": {"num_ctx": 9999, "num_gpu": 1, "mirostat": 0, "num_predict": -3, "seed": 7}})"));
  EXPECT_EQ(reply["drover"]["ignored"],
            Json({"thinking", "options.num_ctx", "options.num_gpu", "truncate"}));
  EXPECT_EQ(reply["drover"]["seed"], 7);
  EXPECT_GE(reply["total_duration"], reply["prompt_eval_duration"]);
  const Json cases = Json::parse(R"([
    [{"options": {"mirostat": 2}}, "options.mirostat is not served"],
    [{"options": {"typical_p": 0.5}}, "options.typical_p is not served"],
    [{"context": [1, 9999]}, "context has the token id"], [{"options": 3}, "options must be an object"],
    [{"suffix": "x"}, "suffix"], [{"template": "x"}, "template"], [{"images": ["AAAA"]}, "an image"],
    [{"raw": true, "system": "x"}, "raw"], [{"format": "xml"}, "format"], [{"think": "very"}, "think"]
  ])");
  for (const Json& row : cases) {
    Json body = {{"prompt", "hi"}};
    body.update(row[0]);
    EXPECT_THAT(Generate(body)["error"], HasSubstr(row[1]));
  }
}

}  // namespace
}  // namespace drover::test
