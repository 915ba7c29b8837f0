"""Make the bundled example: templated sentences, and a small language model's state at each one's verb.

    pip install torch transformers safetensors
    python configs/agreement/make.py

The verb is in the past tense and shows no number, so a layer can only have the subject's number from the context,
across a distracting noun whose own number is independent of it.
"""

import csv
import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

MODEL = "distilbert/distilgpt2"
FEATURES = 384  # the first half of the model's, to keep the file small
FOLDER = Path(__file__).parent
NUMBERS = ("singular", "plural")
REPEATS = 3

OPENINGS = (
    "The",
    "Yesterday the",
    "After lunch the",
    "We heard that the",
    "To our surprise the",
    "Nobody noticed when the",
    "Late in the evening the",
)
LINKS = (
    "near the",
    "behind the",
    "beside the",
    "with the",
    "next to the",
    "in front of the",
    "across from the",
    "hired by the",
    "who met the",
    "who had thanked the",
    "that followed the",
    "standing close to the",
)
NOUNS = """
    actor artist athlete author baker banker boy builder captain clerk cook cousin dancer dentist doctor driver editor
    engineer farmer friend girl guard guest hunter judge lawyer manager mechanic miner musician neighbor nurse officer
    painter pilot player poet priest sailor scientist senator singer soldier student surgeon teacher tourist writer
"""
VERBS = """
    abstained acted adapted advanced agreed answered apologized appeared applauded approached argued arose arrived
    ascended ate awoke backed balked bargained bathed beamed begged behaved bellowed blinked blushed boasted bowed
    bragged breathed called came campaigned celebrated changed chanted chatted cheated cheered chuckled clapped climbed
    collapsed commented competed complained complied compromised conceded concentrated confessed consented continued
    cooperated coughed crawled cried cringed crouched cursed danced decided declined departed descended despaired dined
    disagreed disappeared dived dozed drank dreamed dressed drifted drove ducked emerged endured entered erred escaped
    exercised exhaled experimented failed fainted faltered fasted fell fidgeted finished fled flew flinched floated
    flourished focused forgot fought fretted froze frowned fumbled gambled gasped gestured giggled glared gossiped
    graduated grieved grimaced grinned groaned growled grumbled grunted guessed healed helped hesitated hid hiked
    hopped howled hummed hurried improved improvised inhaled inquired insisted interfered interrupted intervened jogged
    joked jumped knelt knocked landed laughed leaped learned left lied limped lingered listened lost marched married
    meditated moaned mourned moved mumbled murmured muttered napped negotiated nodded obeyed objected paced paid
    panicked panted participated paused performed persevered persisted played pleaded pointed posed pouted practiced
    prayed prepared prevailed proceeded prospered protested quarreled ran reacted rebelled recovered reflected refused
    rehearsed rejoiced relaxed relented remained remembered replied resigned resisted responded rested retired
    retreated returned roared rose sailed sang sat scowled screamed shivered shook shopped shouted shrieked shrugged
    shuddered sighed skated slept slipped smiled smirked smoked sneezed sniffed snored snorted sobbed spoke sprinted
    staggered stared started stayed stirred stood stopped stretched struggled studied stumbled succeeded suffered
    surrendered survived swam swayed swore talked testified traveled trembled tried tripped turned understood vanished
    volunteered voted waited walked wandered watched waved wept whispered whistled winced winked woke won wondered
    worked worried wrote yawned yelled yielded
"""


class Row(NamedTuple):
    text: str
    template: str
    verb: str
    subject_number: str
    distractor_number: str
    numbers_match: bool
    distance: int


def inflect(noun: str, number: str) -> str:
    return f"{noun}s" if number == "plural" else noun


def sentences() -> Iterator[Row]:
    """Every template with every pair of numbers, equally often."""
    rng = random.Random(0)
    for opening, link, number, other, _ in itertools.product(OPENINGS, LINKS, NUMBERS, NUMBERS, range(REPEATS)):
        subject, distractor = rng.sample(NOUNS.split(), 2)
        verb = rng.choice(VERBS.split())
        text = f"{opening} {inflect(subject, number)} {link} {inflect(distractor, other)} {verb}"
        yield Row(text, f"{opening} _ {link} _", verb, number, other, number == other, len(link.split()) + 2)


def verb_states(texts: list[str]) -> torch.Tensor:
    """[layers, texts, width]: the state at each text's last sub-word, which ends the verb."""
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).eval()
    tokenizer.pad_token = tokenizer.eos_token
    tokens = tokenizer(texts, padding=True, padding_side="right", return_tensors="pt")
    with torch.inference_mode():
        states = torch.stack(model(**tokens, output_hidden_states=True).hidden_states)
    return states[:, torch.arange(len(texts)), tokens["attention_mask"].sum(1) - 1, :FEATURES]


def main() -> None:
    rows = list(sentences())
    states = verb_states([row.text for row in rows])
    layers = {f"layer_{depth}": layer.half().contiguous() for depth, layer in enumerate(states)}
    save_file(layers, FOLDER / "activations.safetensors", metadata={"model": MODEL})
    with (FOLDER / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([Row._fields, *rows])


if __name__ == "__main__":
    main()
