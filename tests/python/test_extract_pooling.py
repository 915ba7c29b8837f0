"""The pooling that suits a model, tokens by place, patches, folders of images, and what an encoder is given."""

import numpy as np
import pytest
import tiny_models
import torch
import transformers
from PIL import Image
from test_adapters import PIXELS, resnet, with_gpt2_tokens
from test_extract import alone
from torch import nn

from burnprobe import InputError, ModuleAdapter, StudyError, StudyWarning, TransformersAdapter, extract

pytestmark = pytest.mark.filterwarnings("error::burnprobe._errors.StudyWarning")

TEXTS = ["the dogs sat on a mat", "a cat", "cats are near"]


def t5():
    return with_gpt2_tokens(transformers.T5EncoderModel, d_model=16, d_kv=8, d_ff=32, num_layers=2, num_heads=2)


def causal_bert():
    return with_gpt2_tokens(transformers.BertModel, is_decoder=True, **tiny_models.SIZES)


@pytest.mark.parametrize(
    ("build", "items", "pool"),
    [
        (tiny_models.gpt2, TEXTS, "last"),
        (causal_bert, TEXTS, "last"),
        (tiny_models.bert, TEXTS, "mean"),
        (t5, TEXTS, "mean"),
        (tiny_models.vit, PIXELS, "mean"),
    ],
)
def test_the_default_pooling_suits_the_model(build, items, pool):
    adapter = TransformersAdapter(*build())
    np.testing.assert_array_equal(extract(adapter, items)[2], extract(adapter, items, pool=pool)[2])


def test_a_modules_maps_are_pooled_by_their_mean():
    network = nn.Sequential(nn.Conv2d(3, 4, 3))
    expected = network(torch.stack(PIXELS)).mean((2, 3)).detach()
    np.testing.assert_allclose(extract(ModuleAdapter(network, ["0"]), PIXELS)["0"], expected, atol=1e-6)


def test_tokens_by_place_and_a_text_that_is_too_short():
    model, tokenizer = tiny_models.llama()
    with pytest.warns(StudyWarning, match=r"1 of 3 rows have no token.*: 1 "):
        space = extract(TransformersAdapter(model, tokenizer), TEXTS, pool=[-2, 3], layers=[2])
    assert space.layers == ["token_-2/layer_2", "token_3/layer_2"]
    assert space.rows.token.tolist() == ["▁a", "▁a", "▁are"] and np.isnan(space["token_3/layer_2"][1]).all()
    states = alone(model, tokenizer(TEXTS[0])["input_ids"])
    np.testing.assert_allclose([space[layer][0] for layer in space], states[[-2, 3], 2], atol=1e-5)


def test_patches_leave_out_class_and_register_tokens():
    config = transformers.Dinov2WithRegistersConfig(
        image_size=16, patch_size=8, num_register_tokens=2, **tiny_models.SIZES
    )
    model = tiny_models.seeded(transformers.Dinov2WithRegistersModel, config)
    space = extract(model, PIXELS, pool=["patches", "cls"], layers=[2])
    states = torch.stack([alone(model, image)[:, 2] for image in PIXELS])
    np.testing.assert_allclose(space["patches/layer_2"], states[:, 3:].mean(1), atol=1e-5)
    np.testing.assert_allclose(space["first/layer_2"], states[:, 0], atol=1e-5)
    maps = extract(resnet()[0], PIXELS, pool=["patches", "mean"])
    np.testing.assert_array_equal(maps["patches/layer_2"], maps["mean/layer_2"])
    with pytest.raises(StudyError, match="only the images"):
        extract(TransformersAdapter(*tiny_models.bert()), TEXTS, pool="patches")


def test_a_folder_of_images_is_labelled_by_its_folders(tmp_path):
    adapter, names = TransformersAdapter(*tiny_models.vit()), ["test/cat/1.png", "train/cat/0.PNG", "train/dog/0.jpg"]
    for shade, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.new("RGB", (9, 9), (100 * shade, 0, 0)).save(tmp_path / name)
    (tmp_path / "train/.DS_Store").touch()
    space = extract(adapter, tmp_path)
    assert space.rows[["split", "label", "path"]].to_numpy().tolist() == [
        [*name.split("/")[:2], name] for name in names
    ]
    np.testing.assert_array_equal(space[2], extract(adapter, [tmp_path / name for name in names])[2])
    assert extract(adapter, tmp_path / "train").rows.label.tolist() == ["cat", "dog"]
    Image.new("RGB", (9, 9)).save(tmp_path / "train/stray.png")
    with pytest.raises(InputError, match="stray.png: is in no class's folder"):
        extract(adapter, tmp_path / "train")


def test_texts_that_the_tokenizer_does_not_know_are_flagged():
    with pytest.warns(StudyWarning, match="1 of 3 texts are all unknown tokens.*: 1 "):
        rows = extract(TransformersAdapter(*tiny_models.llama()), ["a 猫", "猫 犬", "a"]).rows
    assert rows.all_unknown.tolist() == [False, True, False]


class Autoencoder(nn.Module):
    """As in SAELens, `forward` gives the reconstruction. Its features are the states, if it is not being trained."""

    def encode(self, states):
        return torch.cat([states, states], 1) * (not self.training)

    def forward(self, states):
        return self.encode(states)[:, : states.shape[1]]


def test_an_encoder_gets_the_stream_before_the_final_norm_and_without_bos():
    model, tokenizer = tiny_models.llama()
    adapter, streams = TransformersAdapter(model, tokenizer), []
    with torch.no_grad(), model.model.norm.register_forward_pre_hook(lambda _, args: streams.append(args[0][0])):
        model(**tokenizer(TEXTS[0], return_tensors="pt"))
    expected = streams[0].repeat(1, 2)
    options = {"encoder": {"layer_2": Autoencoder()}}
    space = extract(adapter, TEXTS, pool=["mean", "max", "first"], **options)
    for pool, row in {"mean": expected[1:].mean(0), "max": expected[1:].amax(0), "first": expected[1]}.items():
        np.testing.assert_allclose(space[f"{pool}/layer_2"].toarray()[0], row, atol=1e-5)
    tokens = extract(adapter, TEXTS[:1], unit="token", **options)["layer_2"].toarray()
    np.testing.assert_allclose(tokens, torch.cat([0 * expected[:1], expected[1:]]), atol=1e-5)


def test_a_texts_features_do_not_depend_on_other_texts():
    def batch_top_k(states):
        return states * (states >= states.flatten().topk(2 * len(states)).values[-1])

    adapter = TransformersAdapter(*tiny_models.gpt2())
    together, apart = (
        extract(adapter, TEXTS, pool="mean", encoder={"layer_1": batch_top_k}, batch_size=size) for size in (3, 1)
    )
    np.testing.assert_allclose(together["layer_1"].toarray(), apart["layer_1"].toarray(), atol=1e-5)
