"""The pretrained transformers that thawrec runs itself, in 8 bits."""

from pathlib import Path
from string import Template
from typing import Any, NamedTuple

HEADS = 12


class Design(NamedTuple):
    option: str
    source: str
    layers: int
    width: int
    epsilon: float  # of its norms

    @property
    def name(self) -> str:
        """Vectors are cached under it, so change it when they change."""
        return f"{self.option}-8bit-2"

    @property
    def layer(self) -> Path:
        return Path(__file__).with_name(f"{self.option}_layer.onnx")

    def compiled(self) -> Any:
        """What `layer` holds."""
        import onnx

        head, source = self.width // HEADS, Template(self.layer.with_name("layer.onnxtxt").read_text())
        derived = {"wide": 4 * self.width, "head": head, "alpha": head**-0.5}
        normal_step = round((self.width - 1) ** 0.5 / 127, 4)
        return onnx.parser.parse_model(source.substitute(self._asdict(), normal_step=normal_step, **derived))


MINILM = Design("minilm", "sentence-transformers/all-MiniLM-L6-v2", 6, 384, 1e-12)
MPNET = Design("mpnet", "sentence-transformers/all-mpnet-base-v2", 12, 768, 1e-5)
DESIGNS = {design.option: design for design in (MINILM, MPNET)}

if __name__ == "__main__":
    for design in DESIGNS.values():
        design.layer.write_bytes(design.compiled().SerializeToString())
