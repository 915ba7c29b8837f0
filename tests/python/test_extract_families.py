"""Across families of models, attention and the MLP add up to each block's step, or their sites are refused."""

import pytest
import tiny_models
import torch
import transformers
from test_adapters import PIXELS, states_of

from burnprobe import StudyError, TransformersAdapter, extract
from burnprobe._models.resolve import at_site

TEXTS = ["the dogs near the mat are unhappy", "a cat sat"]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
GROUPED = {"num_key_value_heads": 1, "head_dim": 16}
EXPERTS = GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
LOCAL_EXPERTS = GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_value_heads": 4,
    "linear_num_key_heads": 2,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
}
LATENT = {
    "num_key_value_heads": 2,
    "kv_lora_rank": 8,
    "q_lora_rank": 8,
    "qk_rope_head_dim": 4,
    "qk_nope_head_dim": 4,
    "v_head_dim": 6,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "n_group": 1,
    "topk_group": 1,
    "moe_intermediate_size": 8,
    "first_k_dense_replace": 1,
}
GEMMA_4 = GROUPED | {"vocab_size_per_layer_input": 300, "hidden_size_per_layer_input": 0, "global_head_dim": 16}
# The name of each family's model, and what its config needs beside the sizes.
ADDING_UP = {
    "GPT2Model": {},
    "GPTNeoXModel": {},
    "GPTJModel": {"rotary_dim": 4},
    "GPTBigCodeModel": {},
    "OPTModel": {"ffn_dim": 32, "word_embed_proj_dim": 32},
    "BloomModel": {},
    "FalconModel": {},
    "MptModel": {},
    "PhiModel": {},
    "Phi3Model": {},
    "LlamaModel": GROUPED,
    "MistralModel": GROUPED,
    "Qwen2Model": GROUPED,
    "Qwen3Model": GROUPED,
    "SmolLM3Model": GROUPED,
    "StableLmModel": GROUPED,
    "Starcoder2Model": GROUPED,
    "CohereModel": GROUPED,
    "GemmaModel": GROUPED,
    "OlmoModel": {},
    "ModernBertModel": {},
    "T5EncoderModel": {"d_kv": 8, "d_ff": 32},
    "ViTModel": {"image_size": 16, "patch_size": 8},
    # A norm or a scale stands between a branch and the stream.
    "Gemma2Model": GROUPED,
    "Gemma3TextModel": GROUPED,
    "Olmo2Model": {},
    "Olmo3Model": {},
    "Glm4Model": GROUPED,
    "Exaone4Model": GROUPED,
    "GraniteModel": {"residual_multiplier": 0.22},
    "Dinov2Model": {"image_size": 16, "patch_size": 8, "layerscale_value": 0.5},
    # Experts, alone or beside a dense MLP.
    "MixtralModel": LOCAL_EXPERTS,
    "GptOssModel": LOCAL_EXPERTS,
    "Qwen2MoeModel": EXPERTS | {"shared_expert_intermediate_size": 8},
    "Qwen3MoeModel": EXPERTS,
    "DeepseekV3Model": LATENT,
    "Llama4TextModel": LOCAL_EXPERTS | {"intermediate_size_mlp": 32},
    "GraniteMoeSharedModel": LOCAL_EXPERTS | {"shared_intermediate_size": 8, "residual_multiplier": 0.5},
    "Gemma4TextModel": GEMMA_4 | EXPERTS | {"enable_moe_block": True, "top_k_experts": 2},
    # Some blocks mix their tokens in another way.
    "Qwen3_5TextModel": GROUPED | LINEAR,
    "Qwen3NextModel": EXPERTS | LINEAR | {"shared_expert_intermediate_size": 8},
    "Lfm2Model": GROUPED | {"layer_types": ["conv", "full_attention"]},
    "JambaModel": EXPERTS | {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
}
REFUSED = {
    # It adds an embedding of the token in every block.
    "Gemma4TextModel": GEMMA_4 | {"hidden_size_per_layer_input": 4},
    # Its stream is the normalised one.
    "MiniMaxModel": LOCAL_EXPERTS,
}


def adapter_of(name, options, dtype=None):
    _, tokenizer = tiny_models.gpt2()
    model_class = getattr(transformers, name)
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
    model = tiny_models.seeded(model_class, model_class.config_class(**SIZES | tokens | options))
    is_of_texts = model.main_input_name == "input_ids"
    return TransformersAdapter(model, tokenizer if is_of_texts else None, dtype=dtype), TEXTS if is_of_texts else PIXELS


def parts_of(adapter, items):
    """The stream before any final norm, and what attention and the MLP add, at the tokens that are no padding."""
    batch, found = adapter.encode(items), {}

    def keep(layer, state):
        # Falcon goes on to add to its MLP's output in place.
        found[layer] = state.clone()
        return state

    with torch.no_grad():
        for site in ("residual", "attention", "mlp"):
            at_site(adapter, site, ["layer_2"]).forward(batch, keep)
    return {layer: (state if batch.mask is None else state[batch.mask]).float() for layer, state in found.items()}


@pytest.mark.parametrize("name", ADDING_UP)
def test_attention_and_mlp_add_up_to_each_step(name):
    found = parts_of(*adapter_of(name, ADDING_UP[name]))
    for depth in (1, 2):
        attention, mlp = found[f"attention_{depth}"], found[f"mlp_{depth}"]
        step = found[f"layer_{depth}"] - found[f"layer_{depth - 1}"]
        torch.testing.assert_close(attention + mlp, step, atol=1e-4, rtol=1e-4)
        assert min(attention.norm(), mlp.norm()) > 1e-3 * step.norm()


def test_the_sites_of_bert_add_up_between_its_norms():
    adapter, items = adapter_of("BertModel", {})
    found, block = parts_of(adapter, items), adapter.model.encoder.layer[0]
    middle = block.attention.output.LayerNorm(found["layer_0"] + found["attention_1"])
    torch.testing.assert_close(block.output.LayerNorm(middle + found["mlp_1"]), found["layer_1"])


@pytest.mark.parametrize("name", REFUSED)
def test_sites_that_do_not_add_up_are_refused(name):
    adapter, items = adapter_of(name, REFUSED[name])
    for site in ("attention", "mlp"):
        with pytest.raises(StudyError, match=f"site: in block 1 of {name}.* do not add up"):
            extract(adapter, items, site=site)


@pytest.mark.parametrize("name", ["Gemma2Model", "GraniteMoeSharedModel"])
def test_half_precision_finds_the_same_sites(name):
    exact, rounded = (parts_of(*adapter_of(name, ADDING_UP[name], dtype)) for dtype in ("float32", "bfloat16"))
    for layer in ("attention_1", "mlp_1"):
        assert (rounded[layer] - exact[layer]).norm() < 0.1 * exact[layer].norm()


@pytest.mark.parametrize("name", ["Gemma2Model", "GraniteMoeSharedModel", "Llama4TextModel", "BloomModel"])
def test_an_edit_of_the_mlp_moves_the_stream_by_as_much(name):
    adapter, items = adapter_of(name, ADDING_UP[name])
    batch, push = adapter.encode(items), torch.arange(32.0).cos()
    [block] = [part for path, part in adapter.model.named_modules() if path in ("layers.0", "h.0")]
    placed, streams = at_site(adapter, "mlp"), []
    states_of(placed, batch)
    with torch.no_grad(), block.register_forward_hook(lambda *call: streams.append(call[2])):
        states_of(placed, batch)
        states_of(placed, batch, lambda layer, state: state + push * (layer == "mlp_1"))
    plain, edited = (stream[0] if isinstance(stream, tuple) else stream for stream in streams)
    torch.testing.assert_close(edited, plain + push, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "widths"),
    [
        ("Qwen3_5TextModel", {1: [8] * 4, 2: [16] * 2}),
        ("DeepseekV3Model", {1: [6] * 2, 2: [6] * 2}),
        ("JambaModel", {1: [], 2: [16] * 2}),
    ],
)
def test_heads_are_those_of_the_blocks_own_attention(name, widths):
    space = extract(*adapter_of(name, ADDING_UP[name]), site="heads")
    found = {depth: [space[head].shape[1] for head in space if head.startswith(f"head_{depth}_")] for depth in widths}
    assert found == widths


@pytest.mark.parametrize("name", ["Llama4TextModel", "GraniteMoeSharedModel", "Gemma4TextModel"])
def test_a_dense_mlp_beside_experts_does_not_give_its_neurons(name):
    with pytest.raises(StudyError, match="mixture of experts"):
        extract(*adapter_of(name, ADDING_UP[name]), site="neurons")
