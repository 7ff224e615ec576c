"""Quantizing a random model of the 24B Mistral shape, from host memory to host memory.

    python -m benchmarks.quantize_gpu [--profile int8] [--layers 40] [--device cuda]

Every layer reads the same random tensors. Each is copied to the device, converted and copied back.
"""

import argparse
from time import perf_counter

import torch

from audition.checkpoints.layout import Layout
from audition.quantization.converter import Quantizer
from audition.quantization.shards import convert_in_shards
from audition.serving.hardware import check_device, device_name
from audition.submission.profiles import Profile

MISTRAL_24B = {
    "model_type": "mistral",
    "dtype": "bfloat16",
    "vocab_size": 131072,
    "hidden_size": 5120,
    "intermediate_size": 32768,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
}


class RandomModel:
    is_tied = False

    def __init__(self, config, device):
        self.config, self._slots = config, Layout(config).slots
        self._tensors = {
            shape: torch.randn(shape, dtype=torch.bfloat16, device=device).mul_(0.02).cpu()
            for shape in {slot.shape for slot in self._slots.values()}
        }

    def sizes(self):
        return ((name, slot.size) for name, slot in self._slots.items())

    def slabs(self, name):
        yield self[name]

    def __getitem__(self, name):
        return self._tensors[self._slots[name].shape]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", choices=["int8", "fp8", "int4"], default="int8")
    parser.add_argument("--layers", type=int, default=40)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    check_device(options.device)
    model = RandomModel(MISTRAL_24B | {"num_hidden_layers": options.layers}, options.device)
    started = perf_counter()
    quantizer = Quantizer(model, Profile(options.profile), options.device)
    sizes = convert_in_shards(quantizer, lambda _, tensors: sum(t.nbytes for t in tensors.values()))
    print(
        f"{quantizer.layout.num_parameters:,} parameters to {sum(sizes) / 1e9:.1f} GB of "
        f"{options.profile} in {perf_counter() - started:.1f} s on {device_name(options.device)}"
    )


if __name__ == "__main__":
    main()
