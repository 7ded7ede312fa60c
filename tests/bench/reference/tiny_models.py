"""Writes small Qwen, Mistral and RoBERTa models with random weights, for imports.py.

The tokenizers are real: Qwen's comes from the package `dashscope`, and Mistral's from
`mistral-common`.
"""

import argparse
import importlib.metadata
import json
import pathlib
import shutil
import tempfile
from typing import Any

import torch
import transformers
from tokenizers import Regex, normalizers, pre_tokenizers, processors
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer

SIZES = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.1,
}
DECODER = SIZES | {"num_key_value_heads": 2, "max_position_embeddings": 4096}
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
INST = (
    "<s>{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }}[/INST]"
    "{% else %}{{ m.content }}</s>{% endif %}{% endfor %}"
)


def packaged(package: str, path: str) -> str:
    return str(importlib.metadata.distribution(package).locate_file(path))


def qwen_tokenizer() -> Any:
    converter = TikTokenConverter(packaged("dashscope", "dashscope/resources/qwen.tiktoken"))
    vocab, merges = converter.extract_vocab_merges_from_model(converter.vocab_file)
    tokenizer = transformers.Qwen2Tokenizer(vocab=vocab, merges=merges, chat_template=CHATML)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.eos_token = "<|im_end|>"
    return tokenizer


def mistral_tokenizer() -> Any:
    name = "mistral_common/data/mistral_instruct_tokenizer_240323.model.v3"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(packaged("mistral-common", name), folder + "/tokenizer.model")
        return transformers.LlamaTokenizer.from_pretrained(
            folder, legacy=False, add_bos_token=True, chat_template=INST
        )


def xlm_tokenizer(*steps: Any) -> Any:
    """XLM-R's tokenizer, with the handling of spaces that later conversions have."""
    tokenizer = transformers.TokenizersBackend.from_pretrained("FacebookAI/xlm-roberta-base")
    backend = tokenizer.backend_tokenizer
    backend.normalizer = normalizers.Sequence([backend.normalizer, *steps])
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    return tokenizer


def save(folder: pathlib.Path, kind: str, tokenizer: Any, **settings: Any) -> None:
    torch.manual_seed(0)
    model_class = getattr(transformers, kind)
    model = model_class(model_class.config_class(vocab_size=len(tokenizer) + 7, **settings))
    # Biases start as 0 and norms as 1, which would hide a missing or misplaced one.
    for values in model.parameters():
        if values.dim() == 1:
            values.data += 0.3 * torch.randn_like(values)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def add_pooling(folder: pathlib.Path, mode: str) -> None:
    modules = [
        {"name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
        {"name": "1", "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_" + mode: True}))


def save_decoders(out: pathlib.Path) -> None:
    qwen = qwen_tokenizer()
    rope = {"rope_type": "default", "rope_theta": 1e6}
    save(out / "qwen2", "Qwen2ForCausalLM", qwen, tie_word_embeddings=True, **DECODER)
    save(out / "qwen3", "Qwen3ForCausalLM", qwen, head_dim=64, rope_parameters=rope, **DECODER)
    end = "<|endoftext|>"
    qwen.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="$A " + end, special_tokens=[(end, qwen.convert_tokens_to_ids(end))]
    )
    save(out / "qwen3-embedder", "Qwen3Model", qwen, head_dim=64, **DECODER)
    add_pooling(out / "qwen3-embedder", "lasttoken")
    save(out / "mistral", "MistralForCausalLM", mistral_tokenizer(), sliding_window=700, **DECODER)
    tekken = convert_tekken_tokenizer(
        packaged("mistral-common", "mistral_common/data/tekken_240911.json"), INST
    )
    save(out / "tekken", "MistralForCausalLM", tekken, head_dim=64, sliding_window=None, **DECODER)


def save_encoders(out: pathlib.Path) -> None:
    sizes = SIZES | {"max_position_embeddings": 514}
    roberta = transformers.AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
    save(out / "roberta", "RobertaForSequenceClassification", roberta, num_labels=1, **sizes)
    spaces = Regex(" {2,}")
    collapse = xlm_tokenizer(normalizers.Replace(spaces, " "))
    save(out / "xlm-collapse", "XLMRobertaModel", collapse, **sizes)
    add_pooling(out / "xlm-collapse", "cls_token")
    trim = xlm_tokenizer(normalizers.Strip(left=False), normalizers.Replace(spaces, "▁"))
    save(out / "xlm-trim", "XLMRobertaForSequenceClassification", trim, num_labels=1, **sizes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    arguments = parser.parse_args()
    save_decoders(arguments.folder)
    save_encoders(arguments.folder)
