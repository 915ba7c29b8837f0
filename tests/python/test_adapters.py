import pickle

import pytest
import tiny_models
import torch
import transformers
from torch import nn

from burnprobe import Batch, ModuleAdapter, TransformersAdapter
from burnprobe._errors import DeviceError, InputError, StudyError, StudyWarning
from burnprobe._models.resolve import as_adapter

TEXTS = ["the cats near a dog [MASK] on the mat", "a [MASK]", "Unheard-of [MASK], twice [MASK]!"]
PIXELS = list(torch.randn(3, 3, 16, 16, generator=torch.Generator().manual_seed(0)))
LAYERS = ["layer_0", "layer_1", "layer_2"]


def with_gpt2_tokens(model_class, **options):
    _, tokenizer = tiny_models.gpt2()
    config = model_class.config_class(vocab_size=len(tokenizer), pad_token_id=0, **options)
    return tiny_models.seeded(model_class, config), tokenizer


def resnet():
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 12], depths=[1, 1], num_labels=3)
    return tiny_models.seeded(transformers.ResNetForImageClassification, config), None


SIZES = tiny_models.SIZES
FAMILIES = {
    "gpt2": tiny_models.gpt2,
    "llama": tiny_models.llama,
    "bert": tiny_models.bert,
    "vit": tiny_models.vit,
    "resnet": resnet,
    # Its head reads a pooler inside the base model.
    "bert classifier": lambda: tiny_models.bert(transformers.BertForSequenceClassification),
    # One module serves as every layer.
    "albert": lambda: with_gpt2_tokens(transformers.AlbertForSequenceClassification, embedding_size=8, **SIZES),
    # Its states are masked in place after the module that makes them.
    "xlm": lambda: with_gpt2_tokens(transformers.XLMForSequenceClassification, emb_dim=16, n_layers=2, n_heads=2),
    # No module gives the embedding, and the first to take it is not a block.
    "granite": lambda: with_gpt2_tokens(transformers.GraniteForCausalLM, embedding_multiplier=3.0, **SIZES),
}


def states_of(adapter, batch, edit=lambda layer, state: state):
    states = {}

    def visit(layer, state):
        states[layer] = edit(layer, state)
        return states[layer]

    return states, adapter.forward(batch, visit)


def hooks_of(model):
    return [hook for part in model.modules() for hook in (*part._forward_hooks, *part._forward_pre_hooks)]


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    model, tokenizer = FAMILIES[request.param]()
    return TransformersAdapter(model, tokenizer), PIXELS if model.main_input_name == "pixel_values" else TEXTS


def test_states_and_logits_are_those_of_each_item_alone(family):
    adapter, items = family
    states, output = states_of(adapter, adapter.encode(items))
    model = pickle.loads(pickle.dumps(adapter.model))
    assert list(states) == LAYERS
    for row, item in enumerate(items):
        inputs = torch.tensor([adapter.tokenizer(item)["input_ids"]]) if isinstance(item, str) else item[None]
        alone = model(inputs, output_hidden_states=True)
        for state, expected in zip(states.values(), alone.hidden_states, strict=True):
            expected = expected[0] if expected.ndim == 3 else expected[0].flatten(1).T
            torch.testing.assert_close(state[row, : len(expected)], expected)
        logits = alone.logits[0]
        if logits.ndim == 2:
            logits = logits[-1 if model.can_generate() else inputs[0].tolist().index(adapter.tokenizer.mask_token_id)]
        torch.testing.assert_close(output.logits[row], logits)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_state_that_is_put_in_decides_all_that_follows(family, layer):
    adapter, items = family
    batch = adapter.encode(items[:1])
    name = next(iter(batch.inputs))
    other = Batch(inputs=batch.inputs | {name: batch.inputs[name].clone()}, tokens=batch.tokens)
    other.inputs[name][0, :2] = 7
    donor, wanted = states_of(adapter, other)
    _, plain = states_of(adapter, batch)
    _, patched = states_of(adapter, batch, lambda at, state: donor[at] if at == layer else state)
    torch.testing.assert_close(patched.logits, wanted.logits)
    assert (patched.logits - plain.logits).abs().max() > 1e-4


@pytest.mark.parametrize("layer", LAYERS)
def test_gradients_reach_what_is_added(family, layer):
    adapter, items = family
    push = torch.zeros((), requires_grad=True)

    def logit(push):
        def edit(at, state):
            return state + push * torch.arange(state.shape[-1]).cos() if at == layer else state

        return states_of(adapter, adapter.encode(items), edit)[1].logits[:, 1].sum()

    (slope,) = torch.autograd.grad(logit(push), push)
    assert slope.item() == pytest.approx((logit(1e-3) - logit(-1e-3)).item() / 2e-3, rel=0.05, abs=1e-3)
    assert slope.abs() > 1e-4


def test_the_model_is_left_as_it_was_even_after_a_fault():
    model, tokenizer = tiny_models.gpt2()
    adapter = TransformersAdapter(model.train(), tokenizer)
    batch = adapter.encode(TEXTS)
    with torch.inference_mode():
        assert torch.equal(states_of(adapter, batch)[1].logits, states_of(adapter, batch)[1].logits)
    with pytest.raises(ZeroDivisionError):
        adapter.forward(batch, lambda layer, state: 1 / 0)
    assert not hooks_of(model)
    assert all(part.training for part in model.modules())
    assert tokenizer.pad_token is None


@pytest.mark.parametrize("build", [tiny_models.gpt2, tiny_models.bert])
def test_the_head_sees_one_token_unless_all_are_asked_for(build):
    one, every = (TransformersAdapter(*build(), all_logits=flag) for flag in (False, True))
    batch = one.encode(TEXTS)
    one, every = states_of(one, batch)[1], states_of(every, batch)[1]
    assert (one.raw.logits.shape[1], every.raw.logits.shape[1]) == (1, batch.mask.shape[1])
    torch.testing.assert_close(one.logits, every.logits)


def test_logits_that_do_not_exist_are_not_made_up():
    masked = TransformersAdapter(*tiny_models.bert())
    assert states_of(masked, masked.encode(["a cat", "a [MASK]"]))[1].logits.isnan().all(1).tolist() == [True, False]
    bare = TransformersAdapter(*tiny_models.llama(transformers.LlamaModel))
    assert states_of(bare, bare.encode(TEXTS))[1].logits is None


def test_an_encoder_decoder_gives_its_encoder():
    options = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    model, tokenizer = with_gpt2_tokens(transformers.T5ForConditionalGeneration, **options)
    adapter = TransformersAdapter(model, tokenizer)
    states, output = states_of(adapter, adapter.encode(TEXTS))
    expected = model.encoder(**tokenizer(TEXTS[1], return_tensors="pt")).last_hidden_state[0]
    torch.testing.assert_close(states["layer_2"][1, : len(expected)], expected)
    assert output.logits is None


def test_a_model_that_sees_its_padding_must_run_unbatched():
    adapter = TransformersAdapter(*with_gpt2_tokens(transformers.ConvBertModel, embedding_size=16, **SIZES))
    states_of(adapter, adapter.encode(TEXTS[:1]))
    with pytest.raises(StudyError, match="set batch_size to 1"):
        states_of(adapter, adapter.encode(TEXTS))


def test_a_folder_loads_with_its_head_and_in_32_bits(tmp_path):
    model, tokenizer = tiny_models.llama()
    model.bfloat16().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="tokenizer"):
        as_adapter(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    loaded = TransformersAdapter(tmp_path, device="cpu").model
    assert (type(loaded), loaded.dtype) == (transformers.LlamaForCausalLM, torch.float32)
    assert TransformersAdapter(tmp_path, dtype="bfloat16").model.dtype == torch.bfloat16
    model.config.num_hidden_layers += 1
    model.config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="lacks these weights.*layers.2"):
        as_adapter(tmp_path)


def test_a_head_that_did_not_load_leaves_the_layers_usable(tmp_path):
    model, tokenizer = tiny_models.llama(transformers.LlamaModel)
    model.save_pretrained(tmp_path)
    model.config.architectures = ["LlamaForCausalLM"]
    model.config.save_pretrained(tmp_path)
    with pytest.warns(StudyWarning, match="predictions are random: lm_head.weight"):
        TransformersAdapter(tmp_path, tokenizer)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: as_adapter(nn.Linear(1, 1)), StudyError, "ModuleAdapter"),
        (lambda: as_adapter(3), StudyError, "model is a int"),
        (lambda: as_adapter("./no/such/model"), InputError, "not a folder"),
        (lambda: as_adapter(tiny_models.gpt2()[0]), StudyError, "no name to find its tokenizer"),
        (lambda: TransformersAdapter(*tiny_models.bert(), max_length=2), StudyError, "from 3 to 64"),
        (lambda: TransformersAdapter(*tiny_models.bert(), max_length=65), StudyError, "from 3 to 64"),
        (lambda: TransformersAdapter(*tiny_models.bert(), dtype="int8"), StudyError, "dtype"),
        (lambda: TransformersAdapter(*tiny_models.bert(), device="gpu"), DeviceError, "'gpu'"),
        (lambda: TransformersAdapter(*tiny_models.bert()).encode([7]), InputError, "not 7"),
        (lambda: TransformersAdapter(*tiny_models.vit()).encode(["a cat"]), InputError, "a cat: .* takes images"),
        (lambda: TransformersAdapter(*tiny_models.vit()).encode([PIXELS[0].byte()]), InputError, "expected floats"),
    ],
)
def test_what_cannot_work_says_why(make, error, message):
    with pytest.raises(error, match=message):
        make()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.relu = nn.Conv2d(3, 4, 3, stride=4), nn.ReLU(inplace=True)
        self.gru, self.head, self.spare = nn.GRU(4, 5, batch_first=True), nn.Linear(5, 2), nn.Linear(1, 1)
        self.gain = nn.Parameter(torch.full((5,), 9.0))

    def forward(self, pixels):
        tokens, _ = self.gru(self.relu(self.conv(pixels)).flatten(2).transpose(1, 2))
        return self.head(self.relu(tokens[:, -1] * self.gain))


@pytest.fixture
def network():
    torch.manual_seed(0)
    return Network()


def test_a_module_gives_maps_tuples_and_vectors(network):
    adapter = ModuleAdapter(network, ["conv", "gru", "head"])
    batch = adapter.encode([image.double().numpy() for image in PIXELS])
    states, output = states_of(adapter, batch)
    maps = network.conv(torch.stack(PIXELS)).permute(0, 2, 3, 1).reshape(3, 16, 4)
    torch.testing.assert_close(states["conv"], maps)
    torch.testing.assert_close(states["gru"], network.gru(maps.relu())[0])
    torch.testing.assert_close(output.logits, network(torch.stack(PIXELS)))
    _, silenced = states_of(adapter, batch, lambda layer, state: state * (layer != "gru"))
    torch.testing.assert_close(silenced.logits, network.head.bias.expand(3, 2))
    assert not hooks_of(network)


@pytest.mark.parametrize(
    ("layer", "message"), [("convv", "did you mean 'conv'"), ("relu", "ran 2 times"), ("spare", "never called")]
)
def test_a_layer_must_exist_and_run_once(network, layer, message):
    with pytest.raises(StudyError, match=message):
        adapter = ModuleAdapter(network, [layer], encode=lambda items: {"pixels": torch.stack(items)})
        states_of(adapter, adapter.encode(PIXELS))


@pytest.mark.parametrize("kind", ["module", "transformers"])
def test_untrained_weights_are_fresh_and_seeded_and_disturb_nothing(network, kind):
    adapter = ModuleAdapter(network, ["gru"]) if kind == "module" else TransformersAdapter(*tiny_models.llama())
    before = [weight.clone() for weight in adapter.model.parameters()]
    generator = torch.get_rng_state()
    first, again, other = (list(adapter.untrained(seed).model.parameters()) for seed in (1, 1, 2))
    assert torch.equal(generator, torch.get_rng_state())
    assert all(map(torch.equal, before, adapter.model.parameters()))
    assert all(map(torch.equal, first, again))
    assert not all(map(torch.equal, first, other))
    assert not any(map(torch.equal, first, before))
