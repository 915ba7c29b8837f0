"""Tiny seeded models, each with a tokenizer of its family's kind. Nothing is downloaded."""

import string

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WIDTH, DEPTH, MAX_LENGTH = 16, 2, 64
SIZES = {"hidden_size": WIDTH, "num_hidden_layers": DEPTH, "num_attention_heads": 2, "intermediate_size": 32}
# These are one token each. Any other word falls into several.
WORDS = ["the", "a", "cat", "cats", "dog", "dogs", "is", "are", "near", "sat", "on", "mat"]
CHARACTERS = string.ascii_letters + string.digits + string.punctuation


def seeded(model_class, config, seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = model_class(config).eval()
        # Fresh norms are the identity and fresh biases zero, which would hide a state read at the wrong place.
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def gpt2(model_class=transformers.GPT2LMHeadModel, seed=0):
    """Byte-level pairs, with no special token around a text and none for padding."""
    backend = Tokenizer(_pairs(["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet())], space="Ġ"))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|endoftext|>")
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer),
        n_embd=WIDTH,
        n_layer=DEPTH,
        n_head=2,
        n_positions=MAX_LENGTH,
        bos_token_id=0,
        eos_token_id=0,
    )
    return seeded(model_class, config, seed), tokenizer


def llama(model_class=transformers.LlamaForCausalLM, seed=0):
    """SentencePiece's spaces, a token before each text, and a tokenizer that pads and cuts on the left."""
    backend = Tokenizer(_pairs(["<unk>", "<s>", "</s>", "▁", *CHARACTERS], space="▁", unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        unk_token="<unk>",
        bos_token="<s>",
        eos_token="</s>",
        padding_side="left",
        truncation_side="left",
    )
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), num_key_value_heads=1, max_position_embeddings=MAX_LENGTH, **SIZES
    )
    return seeded(model_class, config, seed), tokenizer


def bert(model_class=transformers.BertForMaskedLM, seed=0):
    """Word pieces between [CLS] and [SEP]."""
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    pieces = [*special.values(), *CHARACTERS, *(f"##{character}" for character in CHARACTERS), *WORDS]
    backend = Tokenizer(models.WordPiece(_numbered(pieces), unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)
    config = transformers.BertConfig(vocab_size=len(tokenizer), max_position_embeddings=MAX_LENGTH, **SIZES)
    return seeded(model_class, config, seed), tokenizer


def vit(model_class=transformers.ViTForImageClassification, seed=0):
    """Three classes of 16 × 16 images, with the image processor in the tokenizer's place."""
    config = transformers.ViTConfig(image_size=16, patch_size=8, num_labels=3, **SIZES)
    return seeded(model_class, config, seed), transformers.ViTImageProcessorPil(size={"height": 16, "width": 16})


def _numbered(pieces):
    return {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}


def _pairs(alphabet, space, **options):
    spaced = [space + word for word in WORDS]
    merges = list(dict.fromkeys((word[:end], word[end]) for word in spaced for end in range(1, len(word))))
    return models.BPE(_numbered([*alphabet, *(left + right for left, right in merges)]), merges, **options)
