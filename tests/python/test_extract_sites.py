"""Sites inside a block, against the modules that each family is known to have; and the features of an encoder."""

import numpy as np
import pytest
import tiny_models
import torch
import transformers
from safetensors.numpy import load_file
from test_adapters import PIXELS, resnet, with_gpt2_tokens
from torch import nn

from burnprobe import ModuleAdapter, StudyError, TransformersAdapter, extract, intervene

TEXTS = ["a cat", "the dogs near the mat are unhappy, mostly", "I", "the cat sat on a mat"]
SIZES = tiny_models.SIZES


def family(model_class, **options):
    return lambda: with_gpt2_tokens(model_class, **options)


# The last projections of attention and of the MLP in the second block.
FAMILIES = {
    "gpt2": (tiny_models.gpt2, "h.1.attn.c_proj", "h.1.mlp.c_proj"),
    "llama": (tiny_models.llama, "layers.1.self_attn.o_proj", "layers.1.mlp.down_proj"),
    "bert": (tiny_models.bert, "layer.1.attention.output.dense", "layer.1.output.dense"),
    "albert": (family(transformers.AlbertModel, embedding_size=8, **SIZES), "attention.dense", "ffn_output"),
    "xlm": (family(transformers.XLMModel, emb_dim=16, n_layers=2, n_heads=2), "attentions.1.out_lin", "ffns.1.lin2"),
    "opt": (
        family(transformers.OPTModel, ffn_dim=32, word_embed_proj_dim=16, **SIZES),
        "1.self_attn.out_proj",
        "1.fc2",
    ),
    "neox": (family(transformers.GPTNeoXModel, **SIZES), "1.attention.dense", "1.mlp.dense_4h_to_h"),
    "bloom": (
        family(transformers.BloomModel, hidden_size=16, n_layer=2, n_head=2),
        "1.self_attention.dense",
        "1.mlp.dense_4h_to_h",
    ),
    "distilbert": (
        family(transformers.DistilBertModel, dim=16, n_layers=2, n_heads=2, hidden_dim=32),
        "1.attention.out_lin",
        "1.ffn.lin2",
    ),
    "t5": (
        family(transformers.T5EncoderModel, d_model=16, d_kv=4, d_ff=32, num_layers=2, num_heads=2),
        "1.layer.0.SelfAttention.o",
        "1.layer.1.DenseReluDense.wo",
    ),
}


def passing(model, ending, **inputs):
    """The last token's input and output, in the last call of the module whose name has this ending."""
    [module] = [module for name, module in model.named_modules() if f".{name}".endswith(f".{ending}")]
    seen = []
    with torch.no_grad(), module.register_forward_hook(lambda _, args, output: seen.append((args[0], output))):
        model(**inputs)
    return [values.reshape(-1, values.shape[-1])[-1] for values in seen[-1]]


@pytest.mark.parametrize("name", FAMILIES)
def test_sites_are_what_the_projections_take_and_give(name):
    build, attention, mlp = FAMILIES[name]
    model, tokenizer = build()
    adapter = TransformersAdapter(model, tokenizer)
    found = {
        site: extract(adapter, TEXTS, site=site, pool="last", layers=[-1])
        for site in ["attention", "mlp", "neurons", "heads"]
    }
    assert found["heads"].layers == ["head_2_0", "head_2_1"]
    for row, text in enumerate(TEXTS):
        ids = torch.tensor([tokenizer(text)["input_ids"]])
        expected = [*passing(model, attention, input_ids=ids), *passing(model, mlp, input_ids=ids)]
        for site, values in zip(["heads", "attention", "neurons", "mlp"], expected, strict=True):
            own = np.concatenate([found[site][layer][row] for layer in found[site]])
            np.testing.assert_allclose(own, values, atol=1e-4, err_msg=site)
    assert extract(adapter, TEXTS).layers == ["layer_0", "layer_1", "layer_2"]


def test_attention_and_mlp_add_up_to_the_residual():
    adapter = TransformersAdapter(*tiny_models.llama())
    stream, attention, mlp = (extract(adapter, TEXTS, site=site) for site in ["residual", "attention", "mlp"])
    np.testing.assert_allclose(
        stream["layer_0"] + attention["attention_1"] + mlp["mlp_1"], stream["layer_1"], atol=1e-5
    )
    assert extract(TransformersAdapter(*tiny_models.vit()), PIXELS, site="neurons")["neurons_2"].shape == (3, 32)


def test_blocks_that_are_not_recognised_point_to_the_module_adapter():
    experts = {"num_local_experts": 2, "num_experts_per_tok": 1, "num_key_value_heads": 1}
    mixture = TransformersAdapter(*with_gpt2_tokens(transformers.MixtralModel, **experts, **SIZES))
    assert extract(mixture, TEXTS, site="mlp").layers == ["mlp_1", "mlp_2"]
    for model, items in [
        (TransformersAdapter(*resnet()), PIXELS),
        (ModuleAdapter(nn.Sequential(nn.Linear(16, 2)), ["0"]), PIXELS),
        (mixture, TEXTS),
    ]:
        with pytest.raises(StudyError, match="site: .*ModuleAdapter"):
            extract(model, items, site="neurons")
    with pytest.raises(StudyError, match="site: unknown value 'neuron'"):
        extract(mixture, TEXTS, site="neuron")


@pytest.mark.parametrize(("site", "layer"), [("neurons", "neurons_2"), ("heads", "head_1_1")])
def test_an_edit_at_a_site_is_that_of_a_hook_on_its_projection(site, layer):
    model, tokenizer = tiny_models.gpt2()
    adapter, random = TransformersAdapter(model, tokenizer), np.random.default_rng(0)
    texts = [" ".join(random.choice(tiny_models.WORDS, 3)) for _ in range(60)]
    space = extract(adapter, texts, site=site)
    probe = space.linear_probe(["cat" in text for text in texts], layer, controls={"permutations": 0})
    effects = intervene(adapter, texts[:6], probe, behaviour=lambda output: output.logits[:, 5], doses=[1], controls=2)

    unit = probe.direction[0] / np.linalg.norm(probe.direction)
    step = torch.tensor(unit * (space[layer][:6] @ unit).std(), dtype=torch.float32)
    blocks = model.transformer.h
    module, step = (
        (blocks[1].mlp.c_proj, step) if site == "neurons" else (blocks[0].attn.c_proj, torch.cat([0 * step, step]))
    )

    def logit():
        return np.mean(
            [model(torch.tensor([tokenizer(text)["input_ids"]])).logits[0, -1, 5].item() for text in texts[:6]]
        )

    natural = logit()
    with module.register_forward_pre_hook(lambda _, args: torch.cat([args[0][:, :-1], args[0][:, -1:] + step], 1)):
        assert effects.dose_response.change[1.0] == pytest.approx(logit() - natural, abs=1e-5)


class Autoencoder(nn.Module):
    """Its features may be negative, so that a maximum must count the zeros."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(16, 50, generator=torch.Generator().manual_seed(0)).double())

    def encode(self, states):
        features = states @ self.weight
        return features * (features.abs() >= features.abs().topk(5).values[:, -1:])


def dense(folder, layer):
    saved = load_file(folder / "activations.safetensors")
    values = np.zeros(saved[f"{layer}.shape"])
    np.add.at(values, tuple(saved[f"{layer}.indices"]), saved[f"{layer}.values"])
    return values


def test_tokens_are_encoded_before_they_are_pooled(tmp_path):
    adapter, encode = TransformersAdapter(*tiny_models.gpt2()), Autoencoder().encode
    tokens = extract(adapter, TEXTS, unit="token")
    features = encode(torch.tensor(tokens["layer_1"]).double()).detach().numpy()
    by_text = [features[tokens.rows.sequence == text] for text in range(len(TEXTS))]
    pools = {"mean": np.mean, "max": np.max, "last": lambda rows, _: rows[-1], "first": lambda rows, _: rows[0]}
    options = {"encoder": {"layer_1": encode}, "batch_size": 3, "out": tmp_path, "overwrite": True}

    space = extract(adapter, TEXTS, pool=list(pools), **options)
    assert space.layers == [f"{pool}/layer_1" for pool in pools]
    for name, pool in pools.items():
        np.testing.assert_allclose(dense(tmp_path, f"{name}/layer_1"), [pool(rows, 0) for rows in by_text], atol=1e-4)

    space = extract(adapter, TEXTS, unit="token", layers=[2], **options)
    np.testing.assert_allclose(space["layer_1"].toarray(), features, atol=1e-4)
    np.testing.assert_allclose(space["layer_2"], tokens["layer_2"], atol=1e-5)

    words = extract(adapter, [["a", "cat"], ["dogs", "", "sat"]], unit="word", **options)
    assert np.isnan(dense(tmp_path, "layer_1")).any(1).tolist() == (~words.rows.has_token).tolist()


def test_an_encoder_that_does_not_fit_is_refused():
    adapter = TransformersAdapter(*tiny_models.gpt2())
    for encoder, message in [
        (Autoencoder().encode, "encoder: expected a dict"),
        ({"layer_7": torch.relu}, "no layer named 'layer_7'"),
        ({"layer_1": lambda states: states.topk(2)}, "that of 'layer_1' gives a topk"),
        ({"layer_1": nn.Linear(3, 4)}, "the encoder of 'layer_1' failed"),
    ]:
        with pytest.raises(StudyError, match=message):
            extract(adapter, TEXTS, encoder=encoder)
