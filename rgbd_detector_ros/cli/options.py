"""Options that several commands share."""

from typing import Annotated

from typer import Option

Model = Annotated[str, Option(help="A shipped model's name, or a weights file.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Engine = Annotated[str, Option(help="auto, openvino (CPU only) or torch.")]
Precision = Annotated[str, Option(help="auto, int8, bf16, fp16 or fp32.")]
Threads = Annotated[int, Option(min=0, help="CPU threads for the network; 0 for all.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of a table.")]
