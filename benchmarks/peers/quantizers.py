"""The other quantizers, run as their own manuals show.

python quantizers.py {llm-compressor,quanto} SOURCE DEST {int8,int4} GROUP_SIZE
python quantizers.py widen-quanto ARTIFACT DEST
"""

import sys


def llm_compressor(source, destination, profile, group_size):
    from compressed_tensors.quantization import preset_name_to_scheme
    from llmcompressor import model_free_ptq

    scheme = preset_name_to_scheme("W8A8" if profile == "int8" else "W4A16", ["Linear"])
    if profile == "int4":
        scheme.weights.group_size = int(group_size)
    ignore = ["lm_head", "model.embed_tokens"]
    model_free_ptq(source, destination, scheme, ignore=ignore, max_workers=2, device="cpu")


def quanto(source, destination, profile, _group_size):
    """Weights only: its int8 activations need calibration. It picks its own group size."""
    from optimum.quanto import QuantizedModelForCausalLM
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(source)
    quantized = QuantizedModelForCausalLM.quantize(model, weights=f"q{profile}", exclude="lm_head")
    quantized.save_pretrained(destination)


def widen_quanto(artifact, destination):
    """As an ordinary model with the same rounded weights, which any transformers can run."""
    from optimum.quanto import QLinear, QuantizedModelForCausalLM
    from transformers import AutoModelForCausalLM

    quantized = QuantizedModelForCausalLM.from_pretrained(artifact)
    weights = quantized.state_dict()
    for name, module in quantized.named_modules():
        if isinstance(module, QLinear):
            weights[f"{name}.weight"] = module.qweight.dequantize()
    model = AutoModelForCausalLM.from_config(quantized.config)
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    model.save_pretrained(destination)


if __name__ == "__main__":
    tool, *arguments = sys.argv[1:]
    tools = {"llm-compressor": llm_compressor, "quanto": quanto, "widen-quanto": widen_quanto}
    tools[tool](*arguments)
