"""Downloads a model of bfloat16 safetensors from the hub into a folder, as float32."""

import json
import sys
from pathlib import Path

import numpy
from huggingface_hub import hf_hub_download
from safetensors import deserialize
from safetensors.numpy import save_file

FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]


def widen(data: bytes, shape: list[int]) -> numpy.ndarray:
    """A bfloat16 is the upper half of a float32."""
    return (numpy.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4").reshape(shape)


def main(repository: str, folder: Path) -> None:
    for name in FILES:
        (folder / name).write_bytes(Path(hf_hub_download(repository, name)).read_bytes())

    tensors = {}
    for name, tensor in deserialize(Path(hf_hub_download(repository, "model.safetensors")).read_bytes()):
        if tensor["dtype"] != "BF16":
            sys.exit(f"{repository}: {name} is {tensor['dtype']}, not BF16")
        tensors[name] = widen(tensor["data"], tensor["shape"])
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})

    config = json.loads((folder / "config.json").read_text())
    config["torch_dtype"] = "float32"
    (folder / "config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
